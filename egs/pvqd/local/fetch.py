"""Locate PVQD's files: in a directory, in the publisher's zip archive, or by downloading them."""

import os
import shutil
import zipfile
from pathlib import Path

from tqdm import tqdm

from voiceqa.data.download import RemoteFile, download, fetch_json
from voiceqa.errors import VoiceqaError
from voiceqa.files import file_sha256

DOWNLOAD_DIRECTORY = Path("downloads")
DATASET = "9dz247gnyb"
VERSION = 4
ACCEPT_HEADER = "application/vnd.mendeley-public-dataset.1+json, application/json"
MANUAL_DOWNLOAD_ADVICE = (
    f"To fetch it by hand, open https://data.mendeley.com/datasets/{DATASET}/{VERSION}, "
    "choose Download All, and run again with PVQD=/path/to/that.zip"
)


def locate_corpus(source: str) -> Path:
    """Return the corpus's directory, after downloading or extracting it if `source` needs that."""
    path = Path(source)
    if path == DOWNLOAD_DIRECTORY:
        return _download_corpus()
    if path.is_dir():
        return path
    if not path.exists():
        raise VoiceqaError(
            f"PVQD is set to {source}, which does not exist. {MANUAL_DOWNLOAD_ADVICE}"
        )
    return _extract_archive(path)


def _extract_archive(archive: Path) -> Path:
    directory = DOWNLOAD_DIRECTORY / f"zip-{file_sha256(archive)[:12]}"
    if not directory.exists():
        partial_directory = directory.with_suffix(".part")
        shutil.rmtree(partial_directory, ignore_errors=True)
        try:
            with zipfile.ZipFile(archive) as zip_file:
                for member in tqdm(zip_file.infolist(), "Unpacking", unit="file"):
                    zip_file.extract(member, partial_directory)
        except zipfile.BadZipFile as error:
            raise VoiceqaError(
                f"{archive} is not a complete zip file ({error}). {MANUAL_DOWNLOAD_ADVICE}"
            ) from error
        partial_directory.rename(directory)
    return directory


def _download_corpus() -> Path:
    directory = DOWNLOAD_DIRECTORY / "pvqd"
    if not directory.exists():
        partial_directory = directory.with_suffix(".part")
        try:
            for file in tqdm(_list_files(partial_directory), "Downloading PVQD", unit="file"):
                download(file)
        except (OSError, ValueError, KeyError, TypeError, VoiceqaError) as error:
            raise VoiceqaError(
                f"the download of PVQD failed ({error}). Run again to resume it. "
                f"{MANUAL_DOWNLOAD_ADVICE}"
            ) from error
        partial_directory.rename(directory)
    return directory


def _list_files(output_directory: Path) -> list[RemoteFile]:
    """List the individual files: the publisher has a checksum for each, but not for the zip."""
    server = os.environ.get("PVQD_SERVER", "https://data.mendeley.com")
    api = f"{server}/public-api/datasets/{DATASET}"
    files = []
    for remote_directory in fetch_json(f"{api}/folders/{VERSION}", ACCEPT_HEADER):
        query = f"folder_id={remote_directory['id']}&version={VERSION}&$start=0&$limit=1000"
        for entry in fetch_json(f"{api}/files?{query}", ACCEPT_HEADER):
            details = entry["content_details"]
            path = output_directory / Path(entry["filename"]).name
            files.append(
                RemoteFile(details["download_url"], path, details["size"], details["sha256_hash"])
            )
    if not files:
        raise VoiceqaError("the publisher lists no files")
    return files
