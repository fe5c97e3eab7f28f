"""The default model's controls: three utterances each from speechocean762's training speakers."""

import os
import tarfile
from collections import defaultdict
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from voiceqa.data.controls import unrated_speakers
from voiceqa.data.datadir import Corpus, DataDir
from voiceqa.data.kaldi_text import read_pairs
from voiceqa.downloading import DownloadError, stream_bytes
from voiceqa.errors import VoiceqaError

CORPUS = Corpus(
    name="speechocean762",
    scales={},
    note="Mandarin-speaking adults and children reading English: Zhang et al., Interspeech 2021, "
    "OpenSLR resource 101, CC BY 4.0.",
)
DOWNLOAD_DIRECTORY = Path("downloads")
UTTERANCES_PER_SPEAKER = 3  # the first by id
# The speakers behind the published results, so that a full and a partial copy give one model.
SPEAKERS = """
0001 0005 0006 0026 0036 0048 0053 0054 0056 0070 0075 0103 0104 0131 0135 0145 0482 0560 0575 0594
0739 0813 0960 1012 1027 1029 1033 1042 1044 1064 1092 1197 1203 1260 1309 1336 1362 1372 1407 1418
1419 1435 1439 1447 2022 2034 2036 2059 2061 2089 2129 2168 2170 2179 2208 2236 2242 2244 2251 2282
2380 2402 2427 2430 2450 2621 2799 2981 3002 3020 3021 3023 3046 3049 3068 3083 3088 3208 3423 3636
3837 4005 5195 5218 5401 5408 5414 5418 5424 5551 6010 6048 6121 6401 6504 6912 7001 7551 8002 8057
8585 9034 9070 9556 9600 9604 9606 9607 9609 9611 9613 9614 9615 9616 9619 9624 9625 9630 9634 9639
9643 9645 9646 9649
"""


def prepare(source: str) -> DataDir:
    """Read the controls from the directory `source`, or download them if it is `downloads`."""
    root = _download_corpus() if Path(source) == DOWNLOAD_DIRECTORY else Path(source)
    if not (root / "train/wav.scp").exists():
        raise VoiceqaError(f"SPEECHOCEAN762 is set to {source}, which holds no train/wav.scp")
    paths = read_pairs(root / "train/wav.scp")
    selected_speakers = SPEAKERS.split()
    files: dict[str, list[Path]] = defaultdict(list)
    for utterance, speaker in sorted(read_pairs(root / "train/utt2spk").items()):
        if speaker in selected_speakers and len(files[speaker]) < UTTERANCES_PER_SPEAKER:
            files[speaker].append(root / paths[utterance])
    ages = pd.Series(read_pairs(root / "train/spk2age")).astype(float)
    return unrated_speakers(CORPUS, files, ages.to_frame("age"))


def _download_corpus() -> Path:
    directory = DOWNLOAD_DIRECTORY / "speechocean762"
    archive = DOWNLOAD_DIRECTORY / "speechocean762.tar.gz"
    if directory.exists():
        return directory
    server = os.environ.get("OPENSLR_SERVER", "https://www.openslr.org")
    partial_directory = directory.with_suffix(".part")
    partial_directory.mkdir(parents=True, exist_ok=True)
    try:
        if not archive.exists():
            with (partial_directory / archive.name).open("ab") as file:
                blocks = stream_bytes(f"{server}/resources/101/{archive.name}", file.tell())
                with tqdm(desc="Downloading speechocean762", unit="B", unit_scale=True) as progress:
                    for block in blocks:
                        progress.update(file.write(block))
            (partial_directory / archive.name).rename(archive)
        with tarfile.open(archive) as tar_file:
            tar_file.extractall(partial_directory, filter="data")
    except (DownloadError, tarfile.TarError, EOFError) as error:
        archive.unlink(missing_ok=True)
        raise VoiceqaError(
            f"the download of speechocean762 failed ({error}). Run again to resume it, or fetch "
            "it from https://www.openslr.org/101/ and set SPEECHOCEAN762 to the unpacked folder"
        ) from error
    (partial_directory / directory.name).rename(directory)
    archive.unlink()
    return directory
