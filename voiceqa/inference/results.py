"""The result types of the `Assessor`. Their field names are the keys of the JSON output."""

import math
from dataclasses import dataclass, field

from voiceqa.data.scales import GRBAS
from voiceqa.systems.model_package import ModelMetadata

STATUS_OK = "ok"


@dataclass(frozen=True)
class Rating:
    """A predicted rating with its 90% prediction interval, in the units of its scale."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Assessment:
    """The result for one visit. Unless it is `ok`, only `file` and `status` are set."""

    file: str  # as given; empty for an array
    status: str  # "ok", or why nothing was rated and what to do
    tasks: tuple[str, ...] = ()  # those that were rated: "speech", and vowels such as "a"
    ratings: dict[str, Rating] = field(default_factory=dict)  # by scale
    grbas: str = ""  # such as "G2 R1 B2 A1 S0"
    # A classification model sets these two instead of `ratings`.
    predicted_class: str = ""
    probabilities: dict[str, float] = field(default_factory=dict)
    speech_seconds: float | None = None  # that were rated, without the longer pauses
    vowel_seconds: float | None = None
    snr_db: float | None = None  # the estimated signal-to-noise ratio
    notes: tuple[str, ...] = ()  # on the audio that was excluded, and on strong reverberation
    model: str = ""  # its name, and a prefix of its weights' hash
    # By scale: two takes of this duration, in conditions as adverse as these, differ by no more in
    # 90% of voices.
    variation: dict[str, float] = field(default_factory=dict)
    # If requested: each acoustic measure, or None with the reason in `acoustic_notes`.
    acoustics: dict[str, float | None] = field(default_factory=dict)
    acoustic_notes: dict[str, str] = field(default_factory=dict)
    # Estimates of the recording conditions. Each is None if the model doesn't estimate it.
    reverberation_db: float | None = None  # relative to the direct sound; -20 is a dry recording
    bandwidth_hz: int | None = None  # up to 8000, since the model reads no higher frequency
    clipped_fraction: float | None = None  # of the voice's samples, even if smoothed afterwards

    @property
    def ok(self) -> bool:
        return self.status == STATUS_OK

    @property
    def outputs(self) -> dict[str, float]:
        """Each scale's rating, or each class's probability as `p_<class>`."""
        probabilities = {f"p_{name}": value for name, value in self.probabilities.items()}
        return {scale: rating.value for scale, rating in self.ratings.items()} | probabilities


@dataclass(frozen=True)
class Change:
    """One output at two visits."""

    before: float
    after: float
    change: float  # after - before
    # Two takes from one session, in the two recordings' estimated conditions, differ by no more in
    # 90% of voices. Between days they differ more, so it is a lower bound. None if the model's
    # corpus had too few pairs of repetitions.
    variation: float | None


@dataclass(frozen=True)
class Comparison:
    """The result for two visits. Unless it is `ok`, only the names and `status` are set."""

    before: str
    after: str
    status: str
    tasks: tuple[str, ...] = ()  # those that both visits have
    changes: dict[str, Change] = field(default_factory=dict)  # by scale, or by `p_<class>`
    notes: tuple[str, ...] = ()  # those of both assessments
    model: str = ""
    acoustics: dict[str, Change] = field(default_factory=dict)  # those that both visits have

    @property
    def ok(self) -> bool:
        return self.status == STATUS_OK


def compare_assessments(before: Assessment, after: Assessment) -> Comparison:
    """Compute the changes between two visits that one model rated on the same task types."""
    changes = {}
    for name, value in before.outputs.items():
        variation = None
        if name in before.variation and name in after.variation:
            # Each is the variation of a pair of equal duration, and they add as variances.
            combined = math.hypot(before.variation[name], after.variation[name]) / math.sqrt(2)
            variation = round_result(combined)
        changes[name] = _make_change(value, after.outputs[name], variation)
    acoustics = {}
    for name, before_value in before.acoustics.items():
        after_value = after.acoustics.get(name)
        if before_value is not None and after_value is not None:
            acoustics[name] = _make_change(before_value, after_value, None)
    tasks = tuple(task for task in before.tasks if task in after.tasks)
    notes = (
        *(f"before: {note}" for note in before.notes),
        *(f"after: {note}" for note in after.notes),
    )
    return Comparison(
        before.file, after.file, STATUS_OK, tasks, changes, notes, before.model, acoustics
    )


def _make_change(before: float, after: float, variation: float | None) -> Change:
    return Change(before, after, round_result(after - before), variation)


def round_result(value: float) -> float:
    """Round `value` to the three decimals that are reported."""
    return round(float(value), 3) + 0.0  # adding 0.0 turns -0.0 into 0.0


def format_grbas(ratings: dict[str, Rating], model: ModelMetadata) -> str:
    """Format `ratings` in clinical notation, as in "G2 R1 B2 A1 S0".

    Each is rounded half up from the one decimal that is displayed, so that 0.5 never appears as 0.
    """
    return " ".join(
        f"{scale[0].upper()}{min(3, max(0, int(round(ratings[scale].value, 1) + 0.5)))}"
        for scale in GRBAS
        if model.ranges.get(scale) == GRBAS[scale]
    )
