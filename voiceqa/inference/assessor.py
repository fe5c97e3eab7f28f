"""The public Python interface: load a model once, then rate recordings."""

import os
from collections.abc import Iterable, Iterator, Sized

from voiceqa.data.segment_io import SegmentsArgument
from voiceqa.data.task_labels import parse_task_option
from voiceqa.errors import VoiceqaError
from voiceqa.inference.inputs import FilePath, VisitArgument, load_user_segments, make_visit_input
from voiceqa.inference.pipeline import InferenceOptions, InferencePipeline
from voiceqa.inference.results import Assessment, Change, Comparison, Rating
from voiceqa.systems.predictor import FloatArray

__all__ = ["Assessment", "Assessor", "Change", "Comparison", "Rating", "VoiceqaError"]


class Assessor:
    """Rates recordings with one model.

    Audio that can't be rated raises nothing: its result has the reason as its `status`. That
    includes an unexpected exception in the work on one visit.

    Args:
        model: "bundled", the directory of a packed model, or `hf://LAB/NAME`.
        allow_code: Whether a model may run the Python code that is packed with it.

    Raises:
        VoiceqaError: The model can't be opened.
    """

    def __init__(self, model: FilePath = "bundled", *, allow_code: bool = False) -> None:
        self.pipeline = InferencePipeline(model, allow_code=allow_code)
        self.metadata = self.pipeline.metadata

    def assess(
        self,
        audio: VisitArgument,
        sample_rate: float | None = None,
        *,
        channel: int | None = None,
        segments: SegmentsArgument = None,
        task: str | None = None,
        acoustics: bool = False,
    ) -> Assessment:
        """Rate one visit.

        Args:
            audio: A file, or an array of shape [samples], [samples, channels] or [channels,
                samples]. A directory, or a list of files and arrays, is rated as one visit.
            sample_rate: In Hz. Required for arrays.
            channel: The 1-based channel, or None to select the one with the voice.
            segments: Replaces the automatic segmentation: the CSV file that `voiceqa segment`
                writes, a TextGrid, or a list of (task, start, end) in seconds.
            task: What every recording without `segments` holds: "speech", or a vowel such as "a".
                None selects automatic task detection.
            acoustics: Whether to add Praat's acoustic measures.

        Raises:
            VoiceqaError: An argument is invalid, or the model's encoders can't be loaded.
        """
        visit = make_visit_input(audio)
        annotations = load_user_segments(segments, [visit])
        options = InferenceOptions(
            sample_rate, channel, annotations, task=parse_task_option(task), acoustics=acoustics
        )
        return self.pipeline.run_inference(visit, options).assessment

    def assess_each(
        self,
        visits: Iterable[VisitArgument],
        sample_rate: float | None = None,
        *,
        channel: int | None = None,
        segments: SegmentsArgument = None,
        task: str | None = None,
        acoustics: bool = False,
    ) -> Iterator[Assessment]:
        """Rate each of `visits` as `assess` does, in parallel, and yield the results in order."""
        if isinstance(visits, str | os.PathLike):  # a str would be iterated by character
            raise VoiceqaError(f"visits must be a list of visits, got the single path {visits!r}")
        if segments is not None:
            visits = list(visits)  # they are iterated twice
        options = InferenceOptions(
            sample_rate,
            channel,
            load_user_segments(segments, map(make_visit_input, visits)),
            task=parse_task_option(task),
            acoustics=acoustics,
            is_batch=not isinstance(visits, Sized) or len(visits) > 1,
        )
        yield from self.pipeline.assess_visits(map(make_visit_input, visits), options)

    def compare(
        self,
        before: VisitArgument,
        after: VisitArgument,
        sample_rate: float | None = None,
        *,
        channel: int | None = None,
        segments: SegmentsArgument = None,
        task: str | None = None,
        acoustics: bool = False,
    ) -> Comparison:
        """Rate two visits on the tasks that both have. The arguments are as in `assess`."""
        visits = make_visit_input(before), make_visit_input(after)
        annotations = load_user_segments(segments, visits)
        options = InferenceOptions(
            sample_rate, channel, annotations, task=parse_task_option(task), acoustics=acoustics
        )
        comparison, _ = self.pipeline.run_paired_inference(*visits, options)
        return comparison

    def embed(
        self,
        audio: VisitArgument,
        sample_rate: float | None = None,
        *,
        channel: int | None = None,
        segments: SegmentsArgument = None,
        task: str | None = None,
    ) -> FloatArray:
        """Compute a visit's embedding. The arguments are as in `assess`.

        Returns:
            Shape [features], a size that depends on the model alone.

        Raises:
            VoiceqaError: The audio can't be rated. The message gives the reason.
        """
        visit = make_visit_input(audio)
        annotations = load_user_segments(segments, [visit])
        options = InferenceOptions(sample_rate, channel, annotations, task=parse_task_option(task))
        return self.pipeline.compute_embedding(visit, options)
