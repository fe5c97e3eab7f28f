"""Apply the file sharing rules of Windows and CIFS on any system, through an audit hook.

As a script, it runs voiceqa under them: `platform_rules.py RULES VOICEQA_PATH ARGUMENT...`.
"""

import errno
import mimetypes
import os
import stat
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

RULE_SETS = ("windows", "cifs")
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR
_active_rules = []
_locked_descriptors = {}  # descriptor: inode


@contextmanager
def apply_rules(rules, root):
    """Apply `rules` to the files under `root`.

    Under both rule sets, an open file or its directory can't be renamed, replaced or deleted.
    windows: a file can't be opened for writing while another descriptor may write to it.
    cifs: `flock` is mandatory, and `chmod` fails on a directory.
    """
    _active_rules.append((rules, root.resolve()))
    try:
        yield
    finally:
        _active_rules.pop()


@contextmanager
def open_in_excel(path, *, deny_read=False):
    """Mark `path` as open in another process. The marker is named like Excel's owner file."""
    marker_path = _get_marker_path(Path(path))
    marker_path.write_bytes(b"deny read" * deny_read)
    try:
        yield
    finally:
        marker_path.unlink()


def _get_marker_path(path):
    return path.with_name(f"~${path.name}")


def _list_descriptors(path):
    """List this process's descriptors of the file `path`. Windows enforces these rules itself."""
    descriptors = []
    if sys.platform != "win32" and path.is_file():
        for name in os.listdir("/dev/fd"):  # noqa: PTH208
            with suppress(OSError):
                if os.path.samestat(os.fstat(int(name)), path.stat()):
                    descriptors.append(int(name))
    return descriptors


def _is_writable(descriptor):
    import fcntl

    return fcntl.fcntl(descriptor, fcntl.F_GETFL) & _WRITE_FLAGS


def _is_open_denied(rules, path, flags):
    is_write = flags & _WRITE_FLAGS
    marker_path = _get_marker_path(path)
    if marker_path.exists() and (is_write or marker_path.stat().st_size):
        return True
    descriptors = _list_descriptors(path)
    if rules == "windows":
        return is_write and any(map(_is_writable, descriptors))
    return any(_locked_descriptors.get(fd) == path.stat().st_ino for fd in descriptors)


def _is_in_use(path):
    paths = list(path.rglob("*")) if path.is_dir() else [path]
    return any(_get_marker_path(file).exists() or _list_descriptors(file) for file in paths)


def _check_event(event, arguments):
    if not _active_rules:
        return
    rules, root = _active_rules[-1]
    if event == "fcntl.flock":
        _locked_descriptors[arguments[0]] = os.fstat(arguments[0]).st_ino
    if event not in ("open", "os.rename", "os.remove", "os.chmod"):
        return
    for name in arguments[: 2 if event == "os.rename" else 1]:
        if isinstance(name, int):
            continue
        path = Path(os.fsdecode(name)).resolve()
        if not path.is_relative_to(root) or len(path.name) > 250:  # no room for a marker's name
            continue
        if event == "os.chmod":
            if rules == "cifs" and stat.S_ISDIR(path.stat().st_mode):
                raise OSError(errno.EPERM, os.strerror(errno.EPERM), name)
        elif event == "open":
            if _is_open_denied(rules, path, arguments[2]):
                raise OSError(errno.EACCES, os.strerror(errno.EACCES), name)
        elif _is_in_use(path):
            code = errno.EBUSY if rules == "cifs" else errno.EACCES
            raise OSError(code, os.strerror(code), name)


sys.addaudithook(_check_event)

if __name__ == "__main__":
    from voiceqa.cli.main import main

    for suffix in (".css", ".html", ".js"):
        mimetypes.add_type("text/plain", suffix)  # as Windows' registry may
    rule_set, _, command, directory, *options = sys.argv[1:]
    with apply_rules(rule_set, Path(directory)):
        sys.exit(main([command, directory, *options]))
