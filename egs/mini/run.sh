#!/usr/bin/env bash
# Every stage on synthetic voices, in minutes and with no corpus. It tests the set-up, not accuracy.
set -euo pipefail

recipe=$(dirname "$0")
exec "$recipe/../TEMPLATE/driver.sh" "$recipe" MINI conf/tiny.yaml "$@"
