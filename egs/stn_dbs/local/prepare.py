"""Stage 1 for STN-DBS: a directory of vowel files for each case, and one table of ratings."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from voiceqa.audio.io import AUDIO_SUFFIXES
from voiceqa.config.corpus import CellsConfig
from voiceqa.data.composing import vowel_in_name
from voiceqa.data.datadir import RATING_COLUMNS, Corpus, DataDir, Utterance
from voiceqa.data.kaldi_text import kaldi_id
from voiceqa.data.scales import GRBAS
from voiceqa.data.tables.column_inference import add_rating_columns
from voiceqa.data.tables.column_roles import RATER_PATTERN, ROLE_PATTERNS, match_header
from voiceqa.data.tables.identity import find_conflicts
from voiceqa.data.tables.recording_index import RecordingEntry, RecordingIndex
from voiceqa.data.tables.records import Record, collect_errors, read_records
from voiceqa.data.tables.role_inference import infer_roles
from voiceqa.data.tables.scale_inference import infer_scales
from voiceqa.data.tables.schema import SchemaOverrides, TableSchema
from voiceqa.data.tables.schema_inference import find_corpus_sheets
from voiceqa.errors import VoiceqaError, raise_problems
from voiceqa.files import read_text
from voiceqa.text import normalise, normalise_id

log = logging.getLogger("voiceqa.stn_dbs")

LAYOUT_HELP = """\
STN-DBS is private, so it can't be downloaded. Set STN_DBS, in db.sh or the environment,
to a folder that holds
  <case>/a_1.wav, a_2.wav, ..., i.wav, u.wav, e.wav, o.wav   for each case
  ratings.csv (or .xlsx)   with the columns `case`, `grade` and, optionally, `patient`
docs/stn_dbs.md has the details, and two ways to try the recipe without the corpus."""


def prepare(source: str) -> DataDir:
    """Read the corpus in the directory `source`."""
    root = Path(source)
    if not (source and root.is_dir()):
        raise VoiceqaError(f"{source} is not a folder. {LAYOUT_HELP}" if source else LAYOUT_HELP)
    cases = _find_cases(root)
    ratings, patients = _read_ratings(_find_table(root), cases)
    if unrated := sorted(case.name for case in cases.values() if case not in patients):
        log.info("Left out, with no rating: %s", ", ".join(unrated))

    utterances_by_case = {
        case: list(_find_utterances(case, patient)) for case, patient in patients.items()
    }
    empty_cases = [f"case {case.name}" for case in patients if not utterances_by_case[case]]
    raise_problems("no vowel file, such as a_1.wav or i.wav, was found for", empty_cases)
    note_path = root / "NOTE.txt"
    corpus = Corpus(
        name=root.resolve().name if note_path.exists() else "STN-DBS",
        scales={"grade": GRBAS["grade"]},
        note=read_text(note_path).strip() if note_path.exists() else "",
    )
    visits = pd.DataFrame({"visit": [case.name for case in patients], "site": "all"})
    utterances = [utterance for group in utterances_by_case.values() for utterance in group]
    return DataDir(corpus, utterances, visits, ratings)


def _find_table(root: Path) -> Path:
    tables = [
        path
        for path in sorted(root.iterdir())
        if path.name.lower() in ("ratings.csv", "ratings.xlsx")
    ]
    if len(tables) != 1:
        description = "both ratings.csv and ratings.xlsx; keep one" if tables else "no ratings.csv"
        raise VoiceqaError(f"{root} holds {description}. {LAYOUT_HELP}")
    return tables[0]


def _find_cases(root: Path) -> dict[str, Path]:
    """Return each case's directory, by its normalised name."""
    paths = [path for path in root.iterdir() if path.is_dir() and not path.name.startswith(".")]
    name_counts = Counter(normalise(path.name) for path in paths)
    duplicates = [name for name, count in name_counts.items() if count > 1]
    raise_problems("these case names match more than one directory", duplicates)
    return {normalise(path.name): path for path in paths}


def _read_ratings(path: Path, cases: dict[str, Path]) -> tuple[pd.DataFrame, dict[Path, str]]:
    """Return the ratings table, and the patient of each rated case by the case's directory."""
    index = RecordingIndex(RecordingEntry(case.name, case) for case in cases.values())
    schema = _infer_schema(path, index)
    scales = infer_scales([schema])
    schema.log_columns(scales)
    errors: list[str] = []
    table = schema.to_table_config()
    rating_columns = list(schema.cells.items())
    records = read_records(table, schema.sheet.rows, rating_columns, scales, errors)
    errors += [
        f"{conflict}; give different people distinct ids" for conflict in find_conflicts(records)
    ]
    ratings = []
    patients: dict[Path, str] = {}
    trial_counts: Counter[tuple[Path, str]] = Counter()  # by case and rater
    for row_index, record in enumerate(records, 1):
        errors += record.rating_errors
        for key, grade in record.ratings:
            with collect_errors(errors, f"{record.location}: "):
                case, patient = _resolve_case(record, index)
                if patients.setdefault(case, patient) != patient:
                    raise VoiceqaError(f"case {case.name} has another patient above")
                is_named = record.get_cell("rater") or len(rating_columns) > 1
                rater = key.rater if is_named else f"row{row_index}"
                trial_counts[case, rater] += 1
                ratings.append((case.name, "grade", rater, trial_counts[case, rater], grade))
    raise_problems("the ratings can't be used", errors if errors or ratings else ["no grades"])
    return pd.DataFrame(ratings, columns=RATING_COLUMNS), patients


def _infer_schema(path: Path, index: RecordingIndex) -> TableSchema:
    """Infer the table's schema, in which each case is a visit whatever the other columns say."""
    columns = {"file": "case"} | dict.fromkeys(("visit", "task", "scale", "trial", "age"), "")
    overrides = SchemaOverrides(columns, scales={"grade": GRBAS["grade"]})
    try:
        sheet, *_ = find_corpus_sheets([path], index, overrides)
        schema = infer_roles(sheet, index, overrides)
    except VoiceqaError as error:  # this recipe has no --column
        raise VoiceqaError(re.sub("select one, .*", "remove one of them", str(error))) from error
    if not match_header(schema.roles.get("patient", ""), ROLE_PATTERNS["patient"]):
        schema.roles.pop("patient", None)
        log.info("With no `patient` column, each case counts as a patient of its own.")
    add_rating_columns(schema, overrides)
    if "grade" in sheet.columns:  # any similar column, such as `grade pre`, is not used
        schema.cells = {"grade": CellsConfig(scale="grade")}
    if "grade" not in schema.values_by_scale:
        raise VoiceqaError(f"{path} has no column `grade`")
    # Ignoring `Subject key` would cause data leakage, and ignoring a rater would change the labels.
    for role, words in (
        ("patient", "patient|subject|speaker|participant"),
        ("rater", RATER_PATTERN),
    ):
        similar_columns = [column for column in schema.unused_columns if re.search(words, column)]
        if similar_columns and role not in schema.roles:
            raise VoiceqaError(
                f"it is unclear whether the column '{similar_columns[0]}' identifies the {role}; "
                f"give the ratings table a column named `{role}`"
            )
    return schema


def _resolve_case(record: Record, index: RecordingIndex) -> tuple[Path, str]:
    """Return a record's case directory and patient id."""
    if not record.files:
        raise VoiceqaError("the case is empty; fill it in on every row")
    name = normalise_id(record.files[0])
    cases = [e.path for e in index.find_entries(record.files[0]) if normalise_id(e.name) == name]
    if len(cases) != 1:
        raise VoiceqaError(f"there is no folder for case '{record.files[0]}'")
    if record.table.columns.patient and not record.patient:
        raise VoiceqaError("the patient is empty")
    return cases[0], kaldi_id(normalise_id(record.patient or cases[0].name))


def _find_utterances(case: Path, patient: str) -> Iterator[Utterance]:
    for path in sorted(case.iterdir()):
        if path.suffix.lower() not in AUDIO_SUFFIXES or path.name.startswith("."):
            continue
        if not (vowel := vowel_in_name(path)):
            log.info("Left out, as its name is not that of a vowel: %s", path)
            continue
        name = f"{patient}-{kaldi_id(case.name)}-{re.sub('[ _-]', '', normalise(path.stem))}"
        yield Utterance(name, name, path, patient, visit=case.name, task=vowel)
