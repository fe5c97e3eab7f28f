"""Download files from the Hugging Face Hub: packed models and encoder checkpoints.

`huggingface_hub` is imported inside the functions, so that inference with a warm cache never
loads it.
"""

import logging
from collections.abc import Sequence
from pathlib import Path

from voiceqa.errors import VoiceqaError

# A model name without this prefix is a local path, so that a typo never causes a network request.
HUB_PREFIX = "hf://"


def find_cached_file(repository: str, file_name: str, revision: str | None) -> Path | None:
    """Return the file's path in the local Hugging Face cache, or None. Makes no request."""
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(repository, file_name, revision=revision)
    return Path(path) if isinstance(path, str) else None


def download_file(repository: str, file_name: str, revision: str | None) -> Path:
    """Download a file, and return its path in the cache's snapshot directory for the commit."""
    from huggingface_hub import hf_hub_download

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # it logs every retry
    return Path(hf_hub_download(repository, file_name, revision=revision))


def download_first_available(repository: str, file_names: Sequence[str], commit: str) -> Path:
    """Download the first of `file_names` that the repository has at `commit`."""
    from huggingface_hub.errors import EntryNotFoundError, RemoteEntryNotFoundError

    errors = []
    for file_name in file_names:
        try:
            return download_file(repository, file_name, commit)
        except RemoteEntryNotFoundError:
            continue
        except EntryNotFoundError as error:  # a network error, or a mirror's 403 or plain 404
            errors.append(error)
    raise errors[0] if errors else OSError(f"the repository has none of {', '.join(file_names)}")


def download_model(name: str, file_names: Sequence[str]) -> Path:
    """Return the snapshot directory with `file_names` of the model `hf://OWNER/NAME[@REVISION]`."""
    from voiceqa.downloading import describe_download_error

    repository, _, revision = name.removeprefix(HUB_PREFIX).partition("@")
    try:
        for file_name in file_names:
            # The cache takes precedence, so that ratings don't change in the middle of a study.
            path = find_cached_file(repository, file_name, revision or None)
            path = path or download_file(repository, file_name, revision or None)
            directory = path.parents[file_name.count("/")]
            revision = directory.name  # pins the remaining files to the same commit
    except Exception as error:  # huggingface_hub propagates the errors of its dependencies
        raise VoiceqaError(
            f"can't fetch the model {name} ({describe_download_error(error)})"
        ) from error
    return directory
