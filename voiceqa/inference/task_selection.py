"""Select each recording's task: as the user declares it, from its file name, or by detection."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from voiceqa.data.task_labels import detect_task_names, should_use_named_vowel
from voiceqa.errors import UnusableAudio
from voiceqa.inference.inputs import DecodedInput
from voiceqa.segmentation.pipeline import SegmentationInput, segment_visit
from voiceqa.segmentation.types import SPEECH, UNKNOWN_TASK, SegmentationResult
from voiceqa.text import describe_tasks


def segment_with_tasks(
    inputs: Iterable[DecodedInput],
    default_task: str,
    named_vowels: Mapping[str, str],
    infer_task: Callable[[str], str] = lambda _: UNKNOWN_TASK,
) -> SegmentationResult:
    """Segment a visit, with a note for each recording whose task overrides the detected one.

    The precedence is: the user's segments, the recording's own task, `default_task`, `infer_task`,
    and `named_vowels`.

    Args:
        inputs: The visit's recordings. They are consumed one at a time.
        default_task: The task of the recordings that declare none, or `UNKNOWN_TASK`.
        named_vowels: The result of `find_named_vowels`.
        infer_task: Maps a display name to the task that the model's naming convention implies.
    """
    named_notes = []
    mismatched_tasks = []

    def assign_tasks() -> Iterator[SegmentationInput]:
        for recording, source in inputs:
            task = default_task if recording.task == UNKNOWN_TASK else recording.task
            note = ""
            if source.user_segments is not None:
                task = UNKNOWN_TASK
            elif task != UNKNOWN_TASK:
                detected = detect_task_names(source.channel)
                note = _describe_contradiction(task, detected)
                if detected and task not in detected:
                    mismatched_tasks.append(task)
            else:
                task = infer_task(source.name)
                vowel = named_vowels.get(recording.path)
                if task == UNKNOWN_TASK and vowel and should_use_named_vowel(source.channel, vowel):
                    task = vowel
                    note = f"treated as {describe_tasks([vowel])} because of its file name"
            named_notes.append((source.name, note))
            yield replace(source, task=task)

    result = segment_visit(assign_tasks())
    notes = [
        f"{name}: {note}" if len(named_notes) > 1 else note for name, note in named_notes if note
    ]
    # If the declared task left nothing to rate, advice to record again would mislead.
    has_segments = any(recording.segments for recording in result.recordings)
    if mismatched_tasks and not has_segments:
        result = replace(result, rejection=UnusableAudio(f"{'; '.join(notes)}; check the task"))
    return replace(result, notes=[*notes, *result.notes])


def _describe_contradiction(task: str, detected: list[str]) -> str:
    """Return a note if the `detected` tasks include others than the declared `task`."""
    other_tasks = [name for name in detected if name != task]
    # Segmentation itself notes a vowel that it excludes from declared speech.
    if not other_tasks or (task == SPEECH and SPEECH in detected):
        return ""
    relation = "also holds" if task in detected else "detected as"
    return f"declared as {describe_tasks([task])}, but {relation} {describe_tasks(other_tasks)}"
