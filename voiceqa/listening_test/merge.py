"""`voiceqa listening-test merge`: write the table of ratings and the page of agreement."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from voiceqa import __version__
from voiceqa.errors import VoiceqaError
from voiceqa.inference.inputs import expand_globs
from voiceqa.listening_test.agreement import compute_scale_agreement
from voiceqa.listening_test.answers import (
    RaterProgress,
    Response,
    compute_progress,
    read_responses,
)
from voiceqa.listening_test.models import KEY_FILENAME, Key, read_record
from voiceqa.listening_test.pages import render_page
from voiceqa.listening_test.scales import format_scale_header
from voiceqa.reports.output_files import require_replaceable, write_output_with_checksum
from voiceqa.reports.text import format_csv_row
from voiceqa.text import get_excel_bom, replace_control_characters

_COMMAND = "listening-test merge"


def merge_answers(
    test_directory: Path, names: Sequence[str], table_path: Path, *, overwrite: bool
) -> None:
    """Write the ratings to `table_path`, and the agreement to an HTML file of the same stem.

    Args:
        test_directory: The output directory of `create`.
        names: Answers files, or directories of them.
        table_path: A CSV file.
        overwrite: Whether to replace files other than this command's unedited output.
    """
    if not (test_directory / KEY_FILENAME).is_file():
        raise VoiceqaError(
            f"{test_directory} holds no {KEY_FILENAME}; name the directory that `create` wrote"
        )
    key = read_record(Key, test_directory / KEY_FILENAME)
    if table_path.suffix.lower() != ".csv":
        raise VoiceqaError(f"--output must be a .csv file, got {table_path}")
    for rater in key.playlists:
        if table_path.resolve().is_relative_to((test_directory / rater).resolve()):
            raise VoiceqaError(f"{table_path} would unblind rater {rater}; write it elsewhere")
    page_path = table_path.with_suffix(".html")
    for path in (table_path, page_path):
        require_replaceable(path, _COMMAND, overwrite=overwrite)

    responses = read_responses(key, _list_answers_files(names))
    progress = compute_progress(key, responses)
    page = _render_agreement_page(key, responses, progress)
    table_path = write_output_with_checksum(table_path, _format_table(key, responses), _COMMAND)
    page_path = write_output_with_checksum(page_path, page, _COMMAND)
    for rater_progress in progress:
        print(f"{rater_progress.rater}: {rater_progress.describe()}")
    arguments = shlex.join(["--audio", key.audio_directory, "--ratings", str(table_path)])
    print(f"Wrote {table_path} and {page_path}. To train a model on these ratings:")
    print(f"  voiceqa new-recipe my_study {arguments}")


def _list_answers_files(names: Sequence[str]) -> list[Path]:
    paths = []
    for path in map(Path, expand_globs(names)):
        paths += sorted(path.glob("[!.]*.json")) if path.is_dir() else [path]
    return paths


def _format_table(key: Key, responses: Sequence[Response]) -> str:
    """Format a row for each recording, rater and trial. A column without values is omitted."""
    rows = []
    for response in sorted(responses, key=lambda response: response.presentation.item_index):
        item = key.items[response.presentation.item_index]
        answer = response.answer
        if not (answer.valid_ratings or answer.is_unratable or answer.comment):
            continue
        ratings = {name: _simplify_number(value) for name, value in answer.valid_ratings.items()}
        rows += [
            {
                "file": file,
                "patient": item.patient,
                "visit": item.visit,
                "sex": item.sex,
                "task": task,
                "rater": response.rater,
                "trial": response.presentation.trial,
                **{format_scale_header(scale): ratings.get(scale.name) for scale in key.scales},
                "unratable": "yes" if answer.is_unratable else None,
                "comment": _format_comment(answer.comment),
            }
            for file, task in item.tasks_by_file.items()
        ]
    if not rows:
        raise VoiceqaError("the answers files hold no ratings yet")
    columns = [column for column in rows[0] if any(row[column] not in ("", None) for row in rows)]
    text = format_csv_row(columns)
    text += "".join(format_csv_row([row[column] for column in columns]) for row in rows)
    return get_excel_bom(text) + text


def _simplify_number(value: float) -> float:
    return int(value) if value.is_integer() else value


def _format_comment(comment: str) -> str:
    return replace_control_characters(" ".join(comment.split()))


def _render_agreement_page(
    key: Key, responses: Sequence[Response], progress: Sequence[RaterProgress]
) -> str:
    return render_page(
        "agreement.html",
        key=key,
        progress=progress,
        agreements=[compute_scale_agreement(scale, responses) for scale in key.scales],
        commented=[
            response
            for response in responses
            if response.answer.comment or response.answer.is_unratable
        ],
        format_comment=_format_comment,
        version=__version__,
    )
