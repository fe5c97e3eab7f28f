"""Random layouts of one known study give its visits in order, or an error."""

import csv
import random
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from table_helpers import get_files, read_table

from voiceqa.errors import VoiceqaError

DATE_FORMATS = (
    *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m.%d.%Y", "%d/%m/%y", "%m/%d/%y"),
    *("%y/%m/%d", "%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%Y%m%d", "%d/%m/%Y %H:%M"),
)
ORDERED_NAMES = (("pre", "post", "follow-up"), ("T0", "T1", "T2"), ("baseline", "week 6", "1 year"))


def write_random_study(rng):
    """Write a table in a random layout, and return the expected result of `get_files`."""
    names = rng.choice([*ORDERED_NAMES, ("red", "green", "blue"), None])
    has_dates = names not in ORDERED_NAMES or rng.random() < 0.7
    is_wide = names and rng.random() < 0.25
    date_format = rng.choice(DATE_FORMATS)
    date_header = rng.choice(["date", "Date recorded", "Aufnahmedatum", "when", "Visit date"])
    visit_header = rng.choice(["visit", "Session", "phase", "Timepoint"])
    if not names and rng.random() < 0.3:
        date_header = visit_header
    patient_header = rng.choice(["patient", "Subject ID", "id"])
    expected = {}
    rows = []
    for patient in rng.sample(["P1", "P2", "007", "Zoë"], rng.randint(1, 4)):
        date = datetime(2025, 1, 1, 9) + timedelta(days=rng.randrange(500))
        row = {patient_header: patient, "date of birth": f"{datetime(1970, 5, 6):{date_format}}"}
        visit_rows = []
        for index in range(3):
            date += timedelta(days=rng.randint(1, 90))
            file = f"r{rng.randrange(10**9):x}"
            Path(f"{file}.wav").touch()
            expected.setdefault(patient, []).append(file)
            cells = {"file": file} | ({date_header: f"{date:{date_format}}"} if has_dates else {})
            if is_wide:
                row |= {f"{column} {names[index]}": cell for column, cell in cells.items()}
            else:
                visit_rows.append(row | cells | ({visit_header: names[index]} if names else {}))
        rows += visit_rows or [row]
    rng.shuffle(rows)
    with Path("study.csv").open("w", encoding="utf-8", newline="") as file:
        file.write(rng.choice(["", "Voice study\n\n"]))
        columns = rng.sample(list(rows[0]), len(rows[0]))
        writer = csv.DictWriter(file, columns, delimiter=rng.choice(",;\t"))
        writer.writeheader()
        writer.writerows(rows)
    return expected


@pytest.mark.slow
def test_every_layout_gives_the_same_visits_in_order_or_an_error(tmp_path):
    """The sign of each change follows from the order of a patient's visits."""
    error_count = 0
    for seed in range(200):
        directory = tmp_path / str(seed)
        directory.mkdir()
        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.chdir(directory)
            expected = write_random_study(random.Random(seed))
            try:
                actual = get_files(read_table(""))
            except VoiceqaError as error:
                assert "--date_format" in str(error), (seed, Path("study.csv").read_text("utf-8"))
                error_count += 1
            else:
                assert actual == expected, (seed, Path("study.csv").read_text("utf-8"))
    assert error_count < 20
