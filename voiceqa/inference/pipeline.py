"""The inference pipeline: decode, segment, select chunks, predict and measure.

The `Assessor`, the commands and the web service all rate through it. A step that fails on one visit
raises `UnusableAudio`, which `run_inference` and `run_paired_inference` turn into a `status`.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path

import numpy as np

from voiceqa.acoustics.analysis import run_acoustic_analysis
from voiceqa.acoustics.measures import AcousticResult, read_acoustic_input, require_praat
from voiceqa.data.segment_io import SegmentAnnotations
from voiceqa.errors import UnusableAudio
from voiceqa.inference.error_isolation import isolate_errors
from voiceqa.inference.inputs import (
    FilePath,
    VisitInput,
    estimate_visit_seconds,
    list_task_repetitions,
    read_segmentation_inputs,
)
from voiceqa.inference.results import (
    STATUS_OK,
    Assessment,
    Comparison,
    Rating,
    compare_assessments,
    format_grbas,
    round_result,
)
from voiceqa.inference.task_selection import segment_with_tasks
from voiceqa.parallel import get_thread_count, limit_blas_threads
from voiceqa.segmentation.chunking import ChunksByTask, sum_chunk_seconds
from voiceqa.segmentation.types import SPEECH, UNKNOWN_TASK, SegmentationResult
from voiceqa.systems.conformal import compute_variation
from voiceqa.systems.model_package import open_model_package
from voiceqa.systems.predictor import FloatArray, Prediction
from voiceqa.systems.registry import open_predictor
from voiceqa.text import describe_tasks

MAX_CONCURRENT_VISIT_SECONDS = 120  # longer visits are rated one at a time, to bound the memory


@dataclass(frozen=True)
class InferenceOptions:
    """How visits are read and measured. `Assessor.assess` documents the fields."""

    sample_rate: float | None = None
    channel: int | None = None
    segments: SegmentAnnotations = field(default_factory=SegmentAnnotations)
    _: KW_ONLY
    task: str = UNKNOWN_TASK
    named_vowels: Mapping[str, str] = field(default_factory=dict)  # by path; only in a study
    acoustics: bool = False
    is_batch: bool = False  # only a batch repays the start-up of Praat's worker processes

    def __post_init__(self) -> None:
        if self.acoustics:
            require_praat()


@dataclass(frozen=True)
class InferenceResult:
    assessment: Assessment
    segmentation: SegmentationResult | None  # None if the visit wasn't rated


@dataclass(frozen=True)
class _ChunkedVisit:
    """A visit that is ready for the model."""

    visit: VisitInput
    segmentation: SegmentationResult
    chunks: ChunksByTask


class InferencePipeline:
    """A loaded model and the steps that rate with it. The arguments are those of `Assessor`."""

    def __init__(self, model: FilePath = "bundled", *, allow_code: bool = False) -> None:
        location = model if isinstance(model, str) else Path(model)
        package = open_model_package(location, allow_code=allow_code)
        self.metadata = package.metadata
        self.predictor = open_predictor(package)

    def run_inference(self, visit: VisitInput, options: InferenceOptions) -> InferenceResult:
        """Rate one visit."""
        try:
            chunked = self._prepare_visit(visit, options)
            return InferenceResult(self._assess(chunked, options, "rated"), chunked.segmentation)
        except UnusableAudio as error:
            return InferenceResult(Assessment(visit.name, str(error)), None)

    def assess_visits(
        self, visits: Iterable[VisitInput], options: InferenceOptions
    ) -> Iterator[Assessment]:
        """Rate `visits` in parallel, and yield the assessments in order."""
        return self.map_visits(
            lambda visit: self.run_inference(visit, options).assessment, visits, options.sample_rate
        )

    def run_paired_inference(
        self, before: VisitInput, after: VisitInput, options: InferenceOptions
    ) -> tuple[Comparison, list[Assessment]]:
        """Rate two visits on their shared tasks.

        Returns:
            The comparison, and the two assessments behind it, or none if it failed.
        """
        try:
            chunked_visits = {}
            for label, visit in (("before", before), ("after", after)):
                with _label_errors(label):
                    chunked_visits[label] = self._prepare_visit(visit, options)
            after_chunks = chunked_visits["after"].chunks
            tasks = [task for task in chunked_visits["before"].chunks if task in after_chunks]
            if not tasks:
                raise UnusableAudio("the two have no task in common; record the same tasks")
            assessments = []
            for label, chunked in chunked_visits.items():
                shared = replace(chunked, chunks={task: chunked.chunks[task] for task in tasks})
                with _label_errors(label):
                    assessments.append(self._assess(shared, options, "compared"))
        except UnusableAudio as error:
            return Comparison(before.name, after.name, str(error)), []
        return compare_assessments(*assessments), assessments

    def compute_embedding(self, visit: VisitInput, options: InferenceOptions) -> FloatArray:
        """Return a visit's features, of shape [features]. Raises `UnusableAudio`."""
        chunks = self._prepare_visit(visit, options).chunks
        with limit_blas_threads(), isolate_errors():
            return self.predictor.embed(chunks)

    def map_visits[T](
        self,
        function: Callable[[VisitInput], T],
        visits: Iterable[VisitInput],
        sample_rate: float | None = None,
    ) -> Iterator[T]:
        """Call `function` on each of `visits` in a thread pool, and yield the results in order."""
        thread_count = get_thread_count() if self.predictor.is_thread_safe else 1
        with ThreadPoolExecutor(thread_count) as pool:
            pending: deque[Future[T]] = deque()
            for visit in visits:
                seconds = estimate_visit_seconds(visit, sample_rate)
                is_concurrent = seconds <= MAX_CONCURRENT_VISIT_SECONDS
                while len(pending) > (thread_count if is_concurrent else 0):
                    yield pending.popleft().result()
                if is_concurrent:
                    pending.append(pool.submit(function, visit))
                else:
                    yield function(visit)
            yield from (future.result() for future in pending)

    def segment_visit(self, visit: VisitInput, options: InferenceOptions) -> SegmentationResult:
        """Decode and segment a visit, even one that can't be rated.

        Raises:
            UnusableAudio: The visit can't be read.
        """
        inputs = read_segmentation_inputs(
            visit, options.sample_rate, options.channel, options.segments
        )
        with limit_blas_threads(), isolate_errors():
            return segment_with_tasks(
                inputs, options.task, options.named_vowels, self.predictor.infer_task
            )

    def select_chunks(self, segmentation: SegmentationResult) -> ChunksByTask:
        """Select the chunks that the model rates. Raises `UnusableAudio` if there are none."""
        with limit_blas_threads(), isolate_errors():
            return self.predictor.select_chunks(segmentation.recordings)

    def predict_chunks(self, chunks: ChunksByTask, segmentation: SegmentationResult) -> Prediction:
        """Run the model on some or all of the chunks of `segmentation`."""
        assert segmentation.snr_db is not None
        with limit_blas_threads(), isolate_errors():
            return self.predictor.predict(chunks, segmentation.snr_db)

    def _prepare_visit(self, visit: VisitInput, options: InferenceOptions) -> _ChunkedVisit:
        segmentation = self.segment_visit(visit, options)
        segmentation.raise_if_rejected()
        return _ChunkedVisit(visit, segmentation, self.select_chunks(segmentation))

    @isolate_errors()
    def _assess(self, chunked: _ChunkedVisit, options: InferenceOptions, action: str) -> Assessment:
        """`action` is "rated" or "compared", for the notes on unused tasks."""
        segmentation, chunks = chunked.segmentation, chunked.chunks
        tasks = _list_tasks(chunks)
        prediction = self.predict_chunks(chunks, segmentation)
        if prediction.rejection_reason:
            raise UnusableAudio(prediction.rejection_reason)
        acoustics = _measure_acoustics(chunked, options)
        assessment = Assessment(
            chunked.visit.name,
            STATUS_OK,
            tasks,
            speech_seconds=round(sum_chunk_seconds(chunks.get(SPEECH, [])), 1),
            vowel_seconds=round(sum_chunk_seconds(chunks.get("vowel", [])), 1),
            snr_db=round(segmentation.snr_db or 0, 1),
            notes=(
                *segmentation.notes,
                *_describe_unused_tasks(segmentation, tasks, action),
                *_describe_reverberation(prediction),
            ),
            model=self.metadata.label,
            variation=self._compute_variation(prediction),
            acoustics=acoustics.values,
            acoustic_notes=acoustics.missing_reasons,
            reverberation_db=_round_estimate(prediction.reverberation_db, 1),
            bandwidth_hz=None
            if prediction.bandwidth_hz is None
            else round(prediction.bandwidth_hz),
            clipped_fraction=_round_estimate(prediction.clipped_fraction, 2),
        )
        return self._add_prediction(assessment, prediction)

    def _compute_variation(self, prediction: Prediction) -> dict[str, float]:
        by_output = self.metadata.variation.get(prediction.input_type, {})
        if not by_output:
            return {}
        outputs = self.metadata.outputs
        variation: FloatArray = np.array([by_output[name] for name in outputs])
        variation = prediction.repeatability_scale * variation
        if prediction.shift is not None:
            variation = compute_variation(variation, prediction.shift)
        return dict(zip(outputs, map(round_result, variation), strict=True))

    def _add_prediction(self, assessment: Assessment, prediction: Prediction) -> Assessment:
        model = self.metadata
        if prediction.predicted_class is not None:
            probabilities = map(round_result, prediction.values)
            return replace(
                assessment,
                predicted_class=model.classes[prediction.predicted_class],
                probabilities=dict(zip(model.classes, probabilities, strict=True)),
            )
        assert prediction.bounds is not None
        rows = zip(model.scales, prediction.values, *prediction.bounds, strict=True)
        ratings = {scale: Rating(*map(round_result, values)) for scale, *values in rows}
        return replace(assessment, ratings=ratings, grbas=format_grbas(ratings, model))


def _describe_reverberation(prediction: Prediction) -> list[str]:
    """Return a note if the estimate is where it saturates, and so may understate the room."""
    if prediction.reverberation_db is None or prediction.reverberation_db < 0:
        return []
    return [
        "strong reverberation makes the ratings and measures unreliable; "
        "record nearer the microphone"
    ]


def _round_estimate(estimate: float | None, decimals: int) -> float | None:
    return None if estimate is None else round(estimate, decimals)


@contextmanager
def _label_errors(label: str) -> Iterator[None]:
    try:
        yield
    except UnusableAudio as error:
        raise UnusableAudio(f"{label}: {error}") from error


def _measure_acoustics(chunked: _ChunkedVisit, options: InferenceOptions) -> AcousticResult:
    if not options.acoustics:
        return AcousticResult({})
    repetitions = list_task_repetitions(chunked.visit, options.sample_rate, chunked.segmentation)
    return run_acoustic_analysis(
        read_acoustic_input(repetitions), use_subprocess=options.is_batch and get_thread_count() > 1
    )


def _list_tasks(chunks: ChunksByTask) -> tuple[str, ...]:
    """Return the distinct tasks of `chunks`, in order of first occurrence."""
    tasks = (task for group in chunks.values() for chunk in group for task in chunk.tasks)
    return tuple(dict.fromkeys(tasks))


def _describe_unused_tasks(
    segmentation: SegmentationResult, rated_tasks: tuple[str, ...], action: str
) -> list[str]:
    # A model of whole recordings, or of concatenated vowels, uses segments of any task.
    if "recording" in rated_tasks or (len(rated_tasks) > 3 and SPEECH not in rated_tasks):
        return []
    seconds_by_task: dict[str, float] = defaultdict(float)
    for recording in segmentation.recordings:
        for segment in recording.segments:
            if segment.task not in rated_tasks:
                seconds_by_task[segment.task] += segment.seconds
    return [
        f"left out {seconds:.1f} s of {describe_tasks([task])}, which can't be {action}"
        for task, seconds in seconds_by_task.items()
    ]
