#!/usr/bin/env bash
# Print the path of an interpreter of the version in .python-version.
# Usage: find_python.sh [INTERPRETER]   (with an argument, no other interpreter is tried)
set -euo pipefail

version=$(<"$(dirname "$0")/../.python-version")

list_candidates() {
    # Every match on PATH, because the first may be a pyenv shim that fails.
    type -ap "python$version" python3 || true
    uv python find --system "$version" 2>/dev/null || true
}

# The real path lies outside any virtual environment, which `make` may be about to clear.
probe="import os, sys
assert '%d.%d' % sys.version_info[:2] == '$version'
print(os.path.realpath(sys.executable))"

while read -r candidate; do
    if "$candidate" -c "$probe" </dev/null 2>/dev/null; then
        exit 0
    fi
done <<<"${1:-$(list_candidates)}"

echo "error: voiceqa needs Python $version${1:+, and $1 is not that version}: install it from" \
    "python.org, or with \`pip install uv && uv python install $version\`." >&2
exit 1
