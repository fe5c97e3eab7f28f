"""Attach the site, age, sex and other details in a corpus's tables to its visits."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import reduce

from voiceqa.data.kaldi_text import kaldi_id
from voiceqa.data.spreadsheets import is_missing_value, parse_number
from voiceqa.data.tables.identity import UNKNOWN_PERSON
from voiceqa.data.tables.records import Record, collect_errors
from voiceqa.data.tables.visits import RatedVisit
from voiceqa.text import normalise, normalise_id

MAX_AGE = 130
MAX_AGE_SPAN = 10  # in years, between the rows of one patient

type Metadata = dict[str, object]


def add_metadata(
    visits: Collection[RatedVisit], metadata_records: Iterable[Record], errors: list[str]
) -> None:
    """Fill in `visits` from their own records, and then from those of tables without ratings."""
    visit_by_entry = {entry: visit for visit in visits for entry in visit.recordings}
    metadata: dict[object, Metadata] = defaultdict(dict)  # by recording, or else by patient
    for record in metadata_records:
        entries = record.recordings
        owners = {entry: visit_by_entry[entry] for entry in entries if entry in visit_by_entry}
        patients = {entry.top_directory: visit.patient for entry, visit in owners.items()}
        if len(set(patients.values())) > 1:
            errors.append(
                f"{record.location}: '{record.first_file}' could be the patient in "
                f"{' or in '.join(sorted(patients))}; give the table a column `group` with each "
                "row's directory"
            )
        elif record.get_cell("patient") and not (record.patient or entries):
            errors.append(f"{record.location}: {UNKNOWN_PERSON}")
        values = _parse_metadata(record, errors)
        keys: list[object] = [*entries] or [normalise_id(kaldi_id(record.patient))]
        ages = [source.get("age") for source in (metadata[keys[0]], values)]
        known_ages = [age for age in ages if isinstance(age, float)]
        if known_ages and max(known_ages) - min(known_ages) > MAX_AGE_SPAN:
            errors.append(
                f"{record.location}: an earlier row gives this id the age {ages[0]:g}, not "
                f"{ages[1]:g}; give different people distinct ids, or remove one row"
            )
        for key in keys:
            metadata[key] = _merge_metadata(values, metadata[key])
        for visit in owners.values():
            visit.declare_tasks(record)
    for visit in visits:
        sources = [_parse_metadata(record, errors) for record in visit.records]
        sources += [metadata[key] for key in (*visit.recordings, normalise_id(visit.patient))]
        visit.metadata = reduce(_merge_metadata, sources)


def _parse_metadata(record: Record, errors: list[str]) -> Metadata:
    """Return a record's site and `details`. An invalid age appends a message to `errors`."""
    site = record.get_cell("site")
    metadata: Metadata = {"site": site.upper()} if site else {}
    for name, column in record.table.details.items():
        cell = normalise(record.row.cells[column])
        number = parse_number(cell)
        if name == "age":
            with collect_errors(errors):
                metadata[name] = record.row.rating(column, 0, MAX_AGE)
        elif is_missing_value(cell):
            metadata[name] = None
        else:
            metadata[name] = cell.upper() if number is None else number
    return metadata


def _merge_metadata(first: Metadata, second: Metadata) -> Metadata:
    """Fill in the missing values of `first` from `second`."""
    return second | {
        name: value for name, value in first.items() if value is not None or name not in second
    }
