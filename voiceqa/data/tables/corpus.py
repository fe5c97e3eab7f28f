"""Read a corpus's rated visits from its tables and directories, and validate them."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from voiceqa.audio.io import check_audio_header
from voiceqa.config.corpus import CorpusConfig, RatingTableConfig
from voiceqa.data.kaldi_text import kaldi_id
from voiceqa.data.sources import resolve_recipe_path
from voiceqa.data.spreadsheets import Row, read_rows
from voiceqa.data.tables.column_roles import BIRTH_WORDS, are_conditions, match_header
from voiceqa.data.tables.identity import (
    separate_directory_classes,
    separate_patients,
    unify_spellings,
)
from voiceqa.data.tables.metadata import add_metadata
from voiceqa.data.tables.ratings import find_truncated_notations
from voiceqa.data.tables.recording_index import (
    RecordingEntry,
    RecordingIndex,
    RecordingNotFoundError,
    describe_likely_typos,
    split_file_names,
)
from voiceqa.data.tables.records import RatingKey, Record, collect_errors, read_records
from voiceqa.data.tables.sheets import drop_footer_rows
from voiceqa.data.tables.visits import RatedVisit, group_into_visits
from voiceqa.errors import VoiceqaError, list_problems, raise_problems
from voiceqa.text import normalise

log = logging.getLogger(__name__)

_SKIP_ADVICE = (
    "To leave out the rows that have no recording, add --skip_missing_audio to new-recipe, or set "
    "skip_missing_audio in conf/corpus.yaml"
)


def collect_rated_visits(
    config: CorpusConfig, index: RecordingIndex, table_rows: Sequence[list[Row]] = ()
) -> dict[str, RatedVisit]:
    """Return the visits that have a rating, sorted by name.

    `table_rows` holds the rows of each of `config.tables`, if they have been read already.

    Raises:
        VoiceqaError: If any row or audio header is invalid. The message lists all the errors.
    """
    errors: list[str] = []
    missing: dict[str, str] = {}  # a message for each name without a recording
    records, metadata_records = _read_tables(config, index, table_rows, errors)
    _match_recordings([*records, *metadata_records], index)
    patient_by_entry = _index_patients([*records, *metadata_records])
    unify_spellings([record for record in records if record.ratings], errors)

    rated = []
    for record in records:
        # With a visit column, a recording may share the ratings of another row.
        if record.ratings or (record.table.columns.visit and record.files):
            with collect_errors(errors, f"{record.location}: "):
                _resolve_recordings(record, index, missing)
                record.patient = _resolve_patient(record, index, patient_by_entry)
                rated.append(record)
    labels_by_scale = {
        name: [normalise(label) for label in scale.classes or ()]
        for name, scale in config.scales.items()
        if scale.from_folders
    }
    if labels_by_scale:
        class_labels = set().union(*labels_by_scale.values())
        rated += _make_directory_records(index, class_labels, rated, patient_by_entry)
        separate_directory_classes([*rated, *metadata_records], config.shared_ids)
    separate_patients([*rated, *metadata_records], config.shared_ids)
    for record in rated:
        _assign_stored_names(record)

    visits = group_into_visits(rated, RatedVisit, errors)
    _validate_visits(visits, errors)
    for name, labels in labels_by_scale.items():
        _add_directory_classes(visits, name, labels, errors)
    add_metadata(visits, metadata_records, errors)
    visits = [visit for visit in visits if visit.ratings]
    _report_problems(config, index, visits, errors, missing)
    return {visit.visit: visit for visit in sorted(visits, key=lambda visit: visit.visit)}


def make_utterance_id(patient: str, entry: RecordingEntry) -> str:
    """Return a recording's utterance id in the data directory."""
    return f"{patient}-{kaldi_id(entry.stem)}"


def _read_tables(
    config: CorpusConfig, index: RecordingIndex, table_rows: Sequence[list[Row]], errors: list[str]
) -> tuple[list[Record], list[Record]]:
    """Return the records of the tables with ratings, and those of the tables without."""
    records: list[Record] = []
    metadata_records: list[Record] = []
    table_rows = table_rows or [_read_rows(config, table, index) for table in config.tables]
    for table, rows in zip(config.tables, table_rows, strict=True):
        rating_columns = config.get_rating_columns(table)
        for column, cells_config in rating_columns:
            errors += find_truncated_notations(rows, column, cells_config.notation)
        for record in read_records(table, rows, rating_columns, config.scales, errors):
            errors += record.rating_errors
            record.files = [config.renamed.get(normalise(cell), cell) for cell in record.files]
            (records if rating_columns else metadata_records).append(record)
    return records, metadata_records


def _read_rows(config: CorpusConfig, table: RatingTableConfig, index: RecordingIndex) -> list[Row]:
    assert table.ratings
    columns = [*table.columns.model_dump().values(), *table.details.values(), *table.files]
    for column, cells_config in config.get_rating_columns(table):
        columns += [column, cells_config.file]
    required = [column for column in dict.fromkeys(columns) if column]
    path = resolve_recipe_path(table.ratings)
    rows = read_rows(path, required, table.sheet, table.header_rows, config.encoding)
    file_column = table.columns.file
    return drop_footer_rows(rows, file_column, index.find_entries) if file_column else rows


def _match_recordings(records: Sequence[Record], index: RecordingIndex) -> None:
    """Set each record's `recordings` to all that its names may refer to.

    An id in two directories refers to that of the other rows of its table and class.
    """

    def find_entries(record: Record) -> list[RecordingEntry]:
        matches = (index.find_entries(cell, record.directories) for cell in record.files)
        return [entry for entries in matches for entry in entries]

    records_by_group = defaultdict(list)
    for record in records:
        labels = [
            value
            for name, value in (record.traits | record.states).items()
            if not match_header(name, f"(.+ )?(sex|\\w*name|{BIRTH_WORDS})( .+)?")
        ]
        records_by_group[record.row.path, record.row.sheet, *labels].append(record)
    directory_by_record: dict[Record, str] = {}
    for group in records_by_group.values():
        matches = [{entry.top_directory for entry in find_entries(record)} for record in group]
        directories = set().union(*(match for match in matches if len(match) == 1))
        if len(directories) == 1:
            directory_by_record |= dict.fromkeys(group, normalise(directories.pop()))
    directories = set(directory_by_record.values())
    if len(directories) > 1 and not are_conditions(directories):
        for record, directory in directory_by_record.items():
            record.directories.add(directory)
    for record in records:
        record.recordings = find_entries(record)


def _has_patient_cell(record: Record) -> bool:
    """Return whether a row names its patient other than by the id of its recordings."""
    return record.get_cell("patient") not in ("", normalise(record.first_file))


def _index_patients(records: Iterable[Record]) -> dict[RecordingEntry, str]:
    """Look up each recording's patient in all tables. A dedicated column has priority."""
    patient_by_entry: dict[RecordingEntry, str] = {}
    for record in sorted(records, key=lambda r: (not _has_patient_cell(r), -len(r.recordings))):
        if record.patient:
            for entry in record.recordings:
                patient_by_entry.setdefault(entry, normalise(record.patient))
    return patient_by_entry


def _resolve_recordings(record: Record, index: RecordingIndex, missing: dict[str, str]) -> None:
    """Narrow a record's `recordings` to those of its visit, and make its `files` canonical."""
    columns = record.table.columns
    for role, is_empty in (
        ("recording's name", not record.files),
        ("patient", columns.patient and not record.patient),
        ("visit", columns.visit and not record.visit),
    ):
        if is_empty:
            raise VoiceqaError(f"the {role} is empty; fill it in on every row")
    cells = record.files
    record.files = []
    record.recordings = []
    for cell in cells:
        is_list = index.find_entries(cell) and not index.find_candidates(cell)
        for name in split_file_names(cell) if is_list else [cell]:
            try:
                name, entries = index.resolve_name(name, record.visit, record.directories)
                record.recordings += entries
            except RecordingNotFoundError as error:
                missing.setdefault(name, f"{record.location}: {error}")
                name = normalise(name)
            record.files.append(name)


def _resolve_patient(
    record: Record, index: RecordingIndex, patient_by_entry: dict[RecordingEntry, str]
) -> str:
    """Return a record's patient: from a table, from utt2spk, or else its recordings' name."""
    patient = normalise(record.patient)
    if record.recordings and not _has_patient_cell(record):
        entry = record.recordings[0]
        patient = patient_by_entry.get(entry) or patient or entry.speaker
    if not patient and record.visit:  # all the visits of a row, or of an id, are one patient's
        patient = normalise(record.first_file)
        with suppress(VoiceqaError):
            patient, _ = index.resolve_name(record.first_file, "", record.directories)
    return patient or " + ".join(record.files)


def _make_directory_records(
    index: RecordingIndex,
    class_labels: set[str],
    rated: Iterable[Record],
    patient_by_entry: dict[RecordingEntry, str],
) -> list[Record]:
    """Return a record, named after its id, for each file of a class that no table rates."""
    rated_entries = {entry for record in rated for entry in record.recordings}
    return [
        Record(
            location=entry.name,
            patient=patient_by_entry.get(entry) or normalise(entry.inferred_id),
            files=[f"{entry.top_directory}/{entry.inferred_id}"],
            recordings=[entry],
        )
        for entry in index.entries
        if normalise(entry.top_directory) in class_labels and entry not in rated_entries
    ]


def _assign_stored_names(record: Record) -> None:
    """Set a record's `patient` and `visit` as they are read back from utt2spk and utt2visit."""
    record.patient = record.patient and kaldi_id(record.patient)
    name = " + ".join(record.files)
    if record.visit:
        name = f"{record.patient} {normalise(record.visit)}"
    record.visit = " ".join(name.split())


def _validate_visits(visits: Iterable[RatedVisit], errors: list[str]) -> None:
    """Check that names and ratings are unique, and that the audio headers are valid."""
    patient_by_name: dict[str, str] = {}
    first_by_utterance_id: dict[str, tuple[RecordingEntry, Record]] = {}
    for visit in visits:
        if (patient := patient_by_name.setdefault(visit.visit, visit.patient)) != visit.patient:
            errors.append(
                f"{visit.records[0].location}: '{visit.visit}' is listed for the patients "
                f"{patient} and {visit.patient}"
            )
        errors += _find_repeated_ratings(visit)
        record_by_entry = {
            entry: record for record in reversed(visit.records) for entry in record.recordings
        }
        for entry in visit.recordings:
            record = record_by_entry[entry]
            utterance_id = make_utterance_id(visit.patient, entry)
            other, other_record = first_by_utterance_id.setdefault(utterance_id, (entry, record))
            with collect_errors(errors, f"{record.location}: "):
                if other != entry:
                    raise VoiceqaError(
                        f"{entry.name} would get the same id as {other.name} of "
                        f"{other_record.location}; rename one of them"
                    )
                if not entry.needs_extraction:
                    check_audio_header(entry.path)


def _find_repeated_ratings(visit: RatedVisit) -> list[str]:
    """Describe each record that rates the same files again, or that contradicts another."""
    errors = []
    earlier_by_key: dict[RatingKey, list[Record]] = defaultdict(list)
    for record in visit.records:
        for key, value in record.ratings:
            earlier = earlier_by_key[key]
            if duplicates := [other for other in earlier if other.files == record.files]:
                errors.append(
                    f"{record.location}: {_describe_duplicate(record, duplicates[0].row)}"
                )
                break
            if visit.ratings[key] != value:
                errors.append(
                    f"{record.location}: row {earlier[0].row.number} gives the same visit another "
                    f"{key.scale}; if each recording has its own ratings, add --column visit="
                )
                break
            earlier.append(record)
    return errors


def _describe_duplicate(record: Record, other: Row) -> str:
    """Return the error message for a rating that both `record` and the row `other` give."""
    row = record.row
    name = record.files[0]
    if other is row:
        return "two of its columns give the same rating; select one with --scale"
    if (other.path, other.sheet) != (row.path, row.sheet):
        return f"'{name}' is also rated in {other.place}; keep one, or name their raters"
    used_columns = {*record.table.cells, *dict(record.table.columns).values()}
    differing_columns = [
        column
        for column, cell in row.cells.items()
        if cell != other.cells[column] and column not in used_columns
        if not match_header(column, "timestamp|date|row|index|no")
    ]
    advice = "to use both, distinguish them in a rater or trial column, by more than letter case"
    if differing_columns:
        advice = (
            f"if '{differing_columns[0]}' distinguishes them, give its role with --column "
            f"'ROLE={differing_columns[0]}', where ROLE is rater, trial, visit or scale"
        )
    return f"'{name}' is a duplicate of row {other.number}; {advice}"


def _add_directory_classes(
    visits: Iterable[RatedVisit], scale: str, labels: list[str], errors: list[str]
) -> None:
    for visit in visits:
        classes = {normalise(entry.top_directory) for entry in visit.recordings} & set(labels)
        if len(classes) > 1:
            errors.append(f"'{visit.visit}' has recordings in the directories of two classes")
        elif classes:
            visit.ratings[RatingKey(scale, "1", "")] = labels.index(classes.pop())


def _report_problems(
    config: CorpusConfig,
    index: RecordingIndex,
    visits: Sequence[RatedVisit],
    errors: list[str],
    missing: dict[str, str],
) -> None:
    """Raise `VoiceqaError` for `errors` and `missing`, or else log what is left out."""
    rated_entries = {entry for visit in visits for entry in visit.recordings}
    unrated_entries = [entry for entry in index.entries if entry not in rated_entries]
    typos = describe_likely_typos(list(missing), unrated_entries)
    if missing and not config.skip_missing_audio:
        listing = list_problems("the corpus can't be used", [*typos, *errors, *missing.values()])
        raise VoiceqaError(f"{listing}\n{_SKIP_ADVICE} ({len(missing)} names have none).")
    rated = {key.scale for visit in visits if visit.recordings for key in visit.ratings}
    unrated = [f"no recording has a {name} rating" for name in config.scales.keys() - rated]
    raise_problems("the corpus can't be used", errors or sorted(unrated))
    if unrated_entries:
        names = ", ".join(entry.name for entry in unrated_entries[:20])
        log.info("Left out, with no rating (%d): %s", len(unrated_entries), names)
    for typo in typos:
        log.warning("%s", typo)
