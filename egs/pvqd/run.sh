#!/usr/bin/env bash
# The Perceptual Voice Qualities Database: GRBAS and CAPE-V from speech and from /a/.
#   ./run.sh             the paper's model on cached features
#   ./run.sh --table 2   one of the paper's tables
#   ./run.sh --help      every option
set -euo pipefail

recipe=$(dirname "$0")
exec "$recipe/../TEMPLATE/driver.sh" "$recipe" PVQD conf/proposal.yaml "$@"
