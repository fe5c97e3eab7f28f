"""Stage 1 for PVQD: match its irregularly named recordings with its spreadsheets."""

import logging
import re
from collections import defaultdict
from pathlib import Path

import pandas as pd
from fetch import MANUAL_DOWNLOAD_ADVICE, locate_corpus

from voiceqa.audio.discovery import walk_directory
from voiceqa.audio.io import AUDIO_SUFFIXES
from voiceqa.data.datadir import RATING_COLUMNS, Corpus, DataDir, Utterance
from voiceqa.data.scales import CAPEV, GRBAS
from voiceqa.data.spreadsheets import Row, read_rows
from voiceqa.errors import VoiceqaError, raise_problems
from voiceqa.text import normalise

log = logging.getLogger("voiceqa.pvqd")

CORPUS = Corpus(
    name="PVQD",
    scales=GRBAS | CAPEV,
    note="Recordings and clinicians' ratings: P. R. Walden, Perceptual Voice Qualities Database, "
    "doi:10.17632/9dz247gnyb.4, CC BY 4.0.",
)
# Ids that are mistyped in the spreadsheets.
ID_CORRECTIONS = {"ST1001": "SJ1001", "ST2004": "SJ2004"}


def prepare(source: str) -> DataDir:
    """Read PVQD from `source`: a directory, a zip archive, or `downloads` to download it."""
    root = locate_corpus(source)
    files = sorted(path for path in walk_directory(root) if not path.name.startswith((".", "~$")))
    paths_by_name = {path.name.lower(): path for path in files}
    if "ratings_both_scales.xlsx" not in paths_by_name:
        raise VoiceqaError(f"{root} holds no Ratings_both_scales.xlsx. {MANUAL_DOWNLOAD_ADVICE}")
    ratings = read_ratings(paths_by_name["ratings_both_scales.xlsx"])
    audio = find_audio(files)

    rated = set(ratings["visit"])
    if unrated := sorted(set(audio) - rated):
        log.info("Left out, with no rating (%d): %s", len(unrated), " ".join(unrated))
    visit_ids = sorted(rated & set(audio))
    if not visit_ids:
        raise VoiceqaError(
            f"{root} holds no WAV or FLAC file of a rated patient. {MANUAL_DOWNLOAD_ADVICE}"
        )

    # The id's letters identify the clinic that sent the recording.
    sites = [visit.rstrip("0123456789") for visit in visit_ids]
    visits = pd.DataFrame({"visit": visit_ids, "site": sites})
    if demographics := paths_by_name.get("demographics.xlsx"):
        visits = visits.merge(read_demographics(demographics), how="left")
    else:
        visits["complaint"] = None
    recordings = [
        Utterance(visit, visit, audio[visit], patient=visit, visit=visit) for visit in visit_ids
    ]
    return DataDir(CORPUS, recordings, visits, ratings)


def parse_patient_id(name: str) -> str:
    """Return the leading id of a name such as `BL01 ENSS`, `SJ1004._ENSS` or `sj4009_ENSS`."""
    match = re.match(r"[A-Z]+ ?\d+", name.strip().upper())
    patient_id = match[0].replace(" ", "") if match else name
    return ID_CORRECTIONS.get(patient_id, patient_id)


def find_audio(files: list[Path]) -> dict[str, Path]:
    """Return each patient's recording, by id."""
    paths_by_id = defaultdict(list)
    for path in files:
        if path.suffix.lower() in AUDIO_SUFFIXES:
            paths_by_id[parse_patient_id(path.stem)].append(path)
    # A WAV file and a FLAC file with the same stem are one recording.
    conflicts = [
        " and ".join(map(str, paths))
        for paths in paths_by_id.values()
        if len({path.stem for path in paths}) > 1
    ]
    raise_problems("these files share an id", conflicts)
    return {patient_id: paths[0] for patient_id, paths in paths_by_id.items()}


def read_ratings(path: Path) -> pd.DataFrame:
    """Read both sheets of the ratings workbook into a table with `RATING_COLUMNS`."""
    ratings = []
    for sheet in ("GRBAS", "CAPE-V"):
        for row in read_rows(path, ["file", "characteristics"], sheet):
            scale = normalise(row.cells["characteristics"])
            scale = scale.removeprefix("grbas ").replace("cape-v ", "capev_")
            CORPUS.require_scales([scale])
            for column in row.cells:
                # "Rater 1" is a slot, not the same person from one recording to the next.
                if match := re.fullmatch(r"rater (\d) time (\d)", column):
                    value = row.rating(column, *CORPUS.scales[scale])
                    visit = parse_patient_id(row.cells["file"])
                    ratings.append((visit, scale, match[1], int(match[2]), value))
    return pd.DataFrame(ratings, columns=RATING_COLUMNS).dropna()


def read_demographics(path: Path) -> pd.DataFrame:
    """Read each participant's sex, age and voice complaint."""
    records = []
    for row in read_rows(path, ["participant id", "gender", "age"]):
        if participant := row.cells["participant id"]:  # the summary rows at the end have none
            sex = row.cells["gender"][:1].upper()
            age = row.rating("age", 0, 120)
            records.append((parse_patient_id(participant), sex, age, parse_complaint(row)))
    table = pd.DataFrame(records, columns=["visit", "sex", "age", "complaint"])
    return table.drop_duplicates("visit")


def parse_complaint(row: Row) -> str | None:
    """Parse the diagnosis column: `N` for no voice complaint, and `Y` or a diagnosis for one."""
    diagnosis = normalise(row.cells.get("diagnosis", ""))
    if not diagnosis:
        return None
    return "absent" if diagnosis == "n" else "present"
