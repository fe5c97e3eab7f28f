"""Segment and rate a clinic's visits, through the audio cache and the stored ratings."""

import logging
from collections.abc import Iterable, Sequence
from functools import partial
from threading import Event, Lock, Thread
from typing import IO

from voiceqa.data.segment_io import SegmentAnnotations
from voiceqa.inference.inputs import AudioInput, VisitInput, make_visit_input
from voiceqa.inference.longitudinal import VisitResult, compare_with_first_visit
from voiceqa.inference.pipeline import InferenceOptions, InferencePipeline, InferenceResult
from voiceqa.inference.results import Assessment
from voiceqa.reports.study.summary import CompareVisits
from voiceqa.segmentation.types import SegmentationResult, SegmentedRecording
from voiceqa.web.audio_cache import AudioCache
from voiceqa.web.csv_export import make_study_row
from voiceqa.web.errors import ModelNotReadyError
from voiceqa.web.models import Recording, Visit
from voiceqa.web.rating_store import RatingStore
from voiceqa.web.repository import ClinicRepository
from voiceqa.web.storage import receive_upload

log = logging.getLogger(__name__)

LOADING_MESSAGE = "The model is being prepared. The first time, that downloads 71 MB."
LOAD_WAIT_SECONDS = 3  # enough to load a model whose files are already downloaded


class _CachingPipeline(InferencePipeline):
    """A pipeline that takes its decoded and segmented audio from an `AudioCache`."""

    def __init__(self, audio_cache: AudioCache, model: str, *, allow_code: bool) -> None:
        super().__init__(model, allow_code=allow_code)
        self._audio_cache = audio_cache

    def segment_visit(self, visit: VisitInput, options: InferenceOptions) -> SegmentationResult:
        return self._audio_cache.segment_visit(visit, options.segments, self.predictor.infer_task)


class AssessmentService:
    """Runs inference on a repository's visits.

    The model is loaded in a background thread, so that the user can record in the meantime. Until
    it is loaded, every method that needs it raises `ModelNotReadyError`.
    """

    def __init__(self, repository: ClinicRepository, model: str, *, allow_code: bool) -> None:
        self.repository = repository
        self.load_error = ""
        self._ratings = RatingStore(repository)
        self._model = model
        self._allow_code = allow_code
        self._pipeline: InferencePipeline | None = None
        self._load_lock = Lock()
        self._load_finished = Event()
        self.start_model_loading()

    def start_model_loading(self) -> None:
        """Start loading the model, unless it is loaded or being loaded."""
        if self._pipeline is None and self._load_lock.acquire(blocking=False):
            self.load_error = ""
            self._load_finished.clear()
            Thread(target=self._load_model, daemon=True).start()

    def _load_model(self) -> None:
        try:
            self._pipeline = _CachingPipeline(
                self.repository.audio_cache, self._model, allow_code=self._allow_code
            )
        except Exception as error:  # of any type, or the page would poll indefinitely
            self.load_error = f"Nothing can be rated, because {error}."
            log.warning("%s", self.load_error)
        finally:
            self._load_finished.set()
            self._load_lock.release()

    @property
    def status_message(self) -> str:
        """The reason why the model is unavailable, or "" once it is loaded."""
        return "" if self._pipeline else self.load_error or LOADING_MESSAGE

    @property
    def pipeline(self) -> InferencePipeline:
        self._load_finished.wait(LOAD_WAIT_SECONDS)
        if self._pipeline is None:
            raise ModelNotReadyError(self.status_message)
        return self._pipeline

    def segment_visit(self, visit: Visit) -> dict[str, SegmentedRecording]:
        """Segment the included recordings jointly, as for rating, and return them by id.

        Raises:
            UnusableAudio: If any of them can't be read.
        """
        recordings = visit.included_recordings
        result = self._segment(self._make_input(visit, recordings), self._make_options([visit]))
        recording_ids = [recording.id for recording in recordings]
        return dict(zip(recording_ids, result.recordings, strict=True))

    def segment_recording(self, visit: Visit, recording: Recording) -> SegmentedRecording:
        """Segment one recording in isolation, ignoring the user's segments.

        Raises:
            UnusableAudio: If it can't be read.
        """
        visit_input = self._make_input(visit, [recording])
        return self._segment(visit_input, InferenceOptions()).recordings[0]

    def segment_take(self, stream: IO[bytes], task: str) -> SegmentedRecording:
        """Segment an uploaded WAV file that holds `task`, without storing it."""
        with receive_upload(stream, self.repository.temp_directory, ".wav") as upload_path:
            visit_input = make_visit_input(AudioInput(upload_path, "the take", task))
            return self._segment(visit_input, InferenceOptions()).recordings[0]

    def run_inference(self, visit: Visit, *, acoustics: bool) -> InferenceResult:
        """Rate a visit again, for a report, which needs the segmented audio too."""
        return self.pipeline.run_inference(
            self._make_input(visit, visit.included_recordings),
            self._make_options([visit], acoustics=acoustics),
        )

    def get_or_compute_assessments(
        self, visits: Sequence[Visit], *, acoustics: bool = False, force: bool = False
    ) -> list[Assessment]:
        """Return one assessment per visit: the stored one, if it still matches the audio.

        That includes one by another model, so that an upgrade changes no rating unasked.

        Args:
            visits: The visits to assess.
            acoustics: Whether the loaded model's assessments must have acoustic measures.
            force: Whether to replace the assessments of other models.
        """
        model_label = self.pipeline.metadata.label
        assessments: dict[str, Assessment] = {}
        pending = []
        for visit in visits:
            stored = self._ratings.read_assessment(visit, model_label)
            if stored and stored.model != model_label:
                is_usable = not force
            else:
                is_usable = bool(stored and stored.acoustics) or not acoustics
            if stored and is_usable:
                assessments[visit.id] = stored
            else:  # hashed first, in case that a file is replaced while it is rated
                pending.append((visit, self._ratings.hash_audio(visit)))
        computed = self.pipeline.assess_visits(
            [self._make_input(visit, visit.included_recordings) for visit, _ in pending],
            self._make_options([visit for visit, _ in pending], acoustics=acoustics),
        )
        for (visit, audio_hashes), assessment in zip(pending, computed, strict=True):
            assessments[visit.id] = assessment
            if assessment.ok:
                self._ratings.write_assessment(visit, audio_hashes, assessment)
        return [assessments[visit.id] for visit in visits]

    def compute_longitudinal_results(
        self, visits_by_patient: Sequence[Sequence[Visit]], *, acoustics: bool
    ) -> list[list[VisitResult]]:
        """Return a result for each visit, with the change from the patient's first rated one."""
        all_visits = [visit for visits in visits_by_patient for visit in visits]
        assessments = self.get_or_compute_assessments(all_visits, acoustics=acoustics)
        results = {
            visit.id: VisitResult(
                self.repository.get_patient(visit.patient).name,
                visit.name,
                self.get_visit_metadata(visit),
                self._make_input(visit, visit.included_recordings),
                assessment,
            )
            for visit, assessment in zip(all_visits, assessments, strict=True)
        }
        return [
            self.make_comparer(visits)([results[visit.id] for visit in visits])
            for visits in visits_by_patient
        ]

    def make_comparer(self, visits: Sequence[Visit]) -> CompareVisits:
        """Return `compare_with_first_visit` for results of `visits`, with their segments."""
        return partial(compare_with_first_visit, self.pipeline, options=self._make_options(visits))

    def get_visit_metadata(self, visit: Visit) -> dict[str, str]:
        """Return a visit's row of the study table, which the reports take."""
        return make_study_row(self.repository.get_patient(visit.patient), visit)

    def _segment(self, visit_input: VisitInput, options: InferenceOptions) -> SegmentationResult:
        """Segment with the model's convention for file names, or without it if it isn't loaded."""
        try:
            return self.pipeline.segment_visit(visit_input, options)
        except ModelNotReadyError:
            return self.repository.audio_cache.segment_visit(visit_input, options.segments)

    def _make_input(self, visit: Visit, recordings: Iterable[Recording]) -> VisitInput:
        """Use the uploaded files' names as display names, because the stored names are ids."""
        return make_visit_input(
            [
                AudioInput(
                    self.repository.get_recording_path(visit, recording),
                    recording.name,
                    recording.task,
                )
                for recording in recordings
            ]
        )

    def _make_options(
        self, visits: Sequence[Visit], *, acoustics: bool = False
    ) -> InferenceOptions:
        segments_by_path = {
            str(self.repository.get_recording_path(visit, recording)): list(recording.segments)
            for visit in visits
            for recording in visit.recordings
            if recording.segments
        }
        return InferenceOptions(
            segments=SegmentAnnotations(segments_by_path),
            acoustics=acoustics,
            is_batch=len(visits) > 1,
        )
