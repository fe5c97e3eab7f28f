"""Convert pip's installation report to a constraints file. `make constraints` runs this."""

import json
import sys
from pathlib import Path

HEADER = "# The versions that `make -C tools` installs. To refresh: make -C tools constraints"


def main() -> None:
    report_path, constraints_path = map(Path, sys.argv[1:])
    packages = json.loads(report_path.read_bytes())["install"]
    # A local version label, as in 2.16.0+cpu, exists on one platform and one index only.
    pins = [
        f"{package['metadata']['name'].lower()}=={package['metadata']['version'].split('+')[0]}"
        for package in packages
        if not package["is_direct"]
    ]
    constraints_path.write_text("\n".join([HEADER, *sorted(pins), ""]), encoding="utf-8")


if __name__ == "__main__":
    main()
