"""The exceptions that have their own HTTP status code."""

import errno
from pathlib import PurePath

from voiceqa.errors import VoiceqaError
from voiceqa.files import is_sharing_violation


class NotFoundError(VoiceqaError):
    """The requested patient, visit or recording does not exist."""


class ConflictError(VoiceqaError):
    """An update expects another value than the stored one."""


class ModelNotReadyError(VoiceqaError):
    """The model is still loading, or failed to load."""


class FileInUseError(VoiceqaError):
    """Another process has a file open, or it is write-protected."""


class StorageError(VoiceqaError):
    """The clinic directory can't be written."""


def convert_os_error(error: OSError) -> VoiceqaError:
    """Return the error that the page displays for a write that failed and changed nothing."""
    if is_sharing_violation(error):
        # A rename has two paths, of which one is a temporary file.
        paths = [PurePath(path) for path in (error.filename, error.filename2) if path]
        names = [path.name for path in paths if not path.name.startswith(".")]
        return FileInUseError(
            f"a file{f' ({names[0]})' if names else ''} is in use or write-protected, so nothing "
            "was changed. Close it in other programs, and try again"
        )
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        reason = "the disk is full"
    else:
        reason = f"the folder can't be written ({error.strerror})"
    return StorageError(f"{reason}, so this was not saved. All that was saved before is safe")
