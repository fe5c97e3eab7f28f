"""Compare the cost of a save on the local page at 100 and at 1,000 patients.

Each patient has two visits with two recordings each. Usage: python tools/benchmark_clinic.py
"""

import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from voiceqa.web.models import Patient, Preferences, Recording, Visit, generate_id
from voiceqa.web.repository import ClinicRepository, open_repository
from voiceqa.web.storage import write_record

PATIENT_COUNTS = (100, 1000)
REPETITION_COUNT = 30


def write_clinic(directory: Path, patient_count: int) -> Visit:
    """Write a clinic with empty audio files, which a save doesn't read. Return its last visit."""
    write_record(directory / "clinic.json", Preferences())
    for index in range(patient_count):
        patient = Patient(id=generate_id(), name=f"Patient {index}")
        write_record(directory / "patients" / patient.id / "patient.json", patient)
        for month in (1, 2):
            visit = Visit(
                id=generate_id(),
                patient=patient.id,
                created=month,
                name=f"Visit {month}",
                date=f"2026-0{month}-01",
                recordings=tuple(
                    Recording(id=generate_id(), name=name, suffix=".wav") for name in ("a", "text")
                ),
                own_ratings={"grade": 1},
            )
            visit_directory = directory / "patients" / patient.id / visit.id
            write_record(visit_directory / "visit.json", visit)
            for recording in visit.recordings:
                (visit_directory / recording.filename).touch()
    return visit


def save_notes(repository: ClinicRepository, visit: Visit) -> None:
    notes = repository.get_visit(visit.id).notes
    repository.update_visit(visit.id, {"notes": generate_id(), "expected": {"notes": notes}})


def rename_patient(repository: ClinicRepository, visit: Visit) -> None:
    name = repository.get_patient(visit.patient).name
    repository.update_patient(visit.patient, {"name": generate_id(), "expected": {"name": name}})


def measure_milliseconds(function: Callable[[], None]) -> tuple[float, float]:
    """Return the elapsed time and the CPU time of a call."""
    start = time.perf_counter()
    cpu_start = time.thread_time()
    function()
    return 1000 * (time.perf_counter() - start), 1000 * (time.thread_time() - cpu_start)


def main() -> None:
    durations: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    with ExitStack() as stack:
        clinics = {}
        for count in PATIENT_COUNTS:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            visit = write_clinic(directory, count)
            clinics[count] = stack.enter_context(open_repository(directory)), visit
        for _ in range(REPETITION_COUNT):  # interleaved, so that other load affects both alike
            for count, (repository, visit) in clinics.items():
                for label, function in (
                    ("save a visit's notes", partial(save_notes, repository, visit)),
                    ("rename a patient", partial(rename_patient, repository, visit)),
                    ("write the tables, in the background", repository.tables.write),
                ):
                    elapsed_ms, cpu_ms = measure_milliseconds(function)
                    durations[f"{label} (elapsed)"][count].append(elapsed_ms)
                    durations[f"{label} (CPU)"][count].append(cpu_ms)
    for label, durations_by_count in durations.items():
        small, large = (statistics.median(durations_by_count[count]) for count in PATIENT_COUNTS)
        print(f"{label}: {small:.1f} ms and {large:.1f} ms, ratio {large / small:.2f}")


if __name__ == "__main__":
    main()
