#!/usr/bin/env bash
# Rebuild the bundled model from public data, as exp/default_recording/model.
# It downloads what db.sh doesn't name. Any options go to run.sh.
set -euo pipefail

recipe=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=egs/pvqd/db.sh
TRAINING_ROOMS=$(. "$recipe/db.sh" && echo "$TRAINING_ROOMS")
if [ -z "$TRAINING_ROOMS" ]; then
    TRAINING_ROOMS=$recipe/downloads/training_rooms
    (
        cd "$recipe"
        # shellcheck source=egs/pvqd/path.sh
        . ./path.sh
        "$(dirname "$(realpath "$(command -v voiceqa)")")/python" local/training_rooms.py "$TRAINING_ROOMS"
    )
fi
export TRAINING_ROOMS
exec "$recipe/run.sh" --conf conf/default.yaml "$@"
