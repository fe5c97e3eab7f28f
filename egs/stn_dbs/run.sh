#!/usr/bin/env bash
# Three-class Grade from five vowels. The corpus is private: docs/stn_dbs.md gives its layout.
#   STN_DBS=/path/to/corpus ./run.sh --table 5
set -euo pipefail

recipe=$(dirname "$0")
exec "$recipe/../TEMPLATE/driver.sh" "$recipe" STN_DBS conf/scdw_ce.yaml "$@"
