"""The options that `voiceqa assess`, `compare` and `embed` share, and what follows from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from voiceqa.acoustics.measures import has_praat
from voiceqa.data.task_labels import parse_task_option
from voiceqa.errors import VoiceqaError
from voiceqa.inference.inputs import VisitInput, load_user_segments
from voiceqa.inference.pipeline import InferenceOptions, InferencePipeline
from voiceqa.reports.output_files import is_same_path, require_not_input, require_replaceable


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """Each field has the name and the meaning of a command-line option."""

    model: str = "bundled"
    allow_code: bool = False
    channel: int | None = None
    segments: str | None = None
    task: str | None = None
    acoustics: bool = False
    output: Path | None = None
    format: str | None = None
    report: Path | None = None
    no_audio: bool = False
    overwrite: bool = False

    def __post_init__(self) -> None:
        parse_task_option(self.task)  # an invalid task fails before the model is loaded

    def resolve_output_format(self) -> str:
        """Return `table`, `csv`, `json` or `xlsx`, from `format` or else the suffix of `output`."""
        suffix = self.output.suffix.lower()[1:] if self.output else ""
        if suffix in ("html", "htm"):
            raise VoiceqaError("--output writes no HTML; `voiceqa assess --report` writes a page")
        if suffix == "xlsx" and self.format:
            raise VoiceqaError(f"--format {self.format} conflicts with an .xlsx --output; omit it")
        return self.format or (suffix if suffix in ("csv", "json", "xlsx") else "table")

    def check_outputs(
        self, command: str, visits: Sequence[VisitInput], page_paths: Sequence[Path] | None = None
    ) -> None:
        """Raise `VoiceqaError` before the run if an output can't be written, or would lose a file.

        `page_paths` are the files to check instead of `report`, if that is a directory.
        """
        is_workbook = self.resolve_output_format() == "xlsx" and command == "assess"
        if self.output and self.report and is_same_path(self.output, self.report):
            raise VoiceqaError("--report and --output name the same file")
        for path in (self.output, self.report):
            require_not_input(path, visits, self.segments)
        require_replaceable(self.output, command, overwrite=self.overwrite, is_workbook=is_workbook)
        for path in page_paths or (self.report,):
            require_replaceable(path, command, overwrite=self.overwrite)

    def load_pipeline(self) -> InferencePipeline:
        return InferencePipeline(self.model, allow_code=self.allow_code)

    def make_inference_options(self, visits: Sequence[VisitInput]) -> InferenceOptions:
        """Read the segments of `visits`. A report gets acoustic measures if Praat is installed."""
        return InferenceOptions(
            channel=self.channel,
            segments=load_user_segments(self.segments, visits),
            task=parse_task_option(self.task),
            acoustics=self.acoustics or bool(self.report and has_praat()),
            is_batch=len(visits) > 1,
        )
