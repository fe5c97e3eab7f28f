"""The command line: one module for each command, with `add_arguments` and `run`.

`run` imports the implementation, so that `--help` loads no slow library.
"""
