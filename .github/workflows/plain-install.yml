name: Plain install

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 5 * * 1" # weekly, because a library's new release can break an unchanged commit

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - name: Install with the newest libraries
        run: python -m pip install ".[praat]"
      - name: Rate a directory and write a report
        run: python tools/check_install.py
      - name: Install the test dependencies
        run: |
          python -m pip install --group plain-tests
          playwright install --with-deps chromium
      - name: Run the tests of the run time
        run: pytest --plain_install
