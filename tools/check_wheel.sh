#!/usr/bin/env bash
# Build the wheel, install it with the newest libraries into an empty environment outside the
# checkout, and run check_install.py there. Usage: check_wheel.sh [INTERPRETER]
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
python=$("$root/tools/find_python.sh" "${1:-}")
temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT
cd "$temp_directory"

"$python" -m venv venv
rm -rf "$root/build" # setuptools would pack deleted modules that an earlier build left there
venv/bin/python -m pip wheel --quiet --no-deps "$root"
venv/bin/python -m pip install --quiet "$(echo voiceqa-*.whl)[praat]"
# With an empty cache directory, the check includes the first download.
env -u PYTHONPATH XDG_CACHE_HOME="$PWD/cache" venv/bin/python "$root/tools/check_install.py"
