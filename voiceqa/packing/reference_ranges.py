"""Reference ranges of ratings and acoustic measures, which reports show beside a patient's."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from voiceqa import __version__
from voiceqa.acoustics.analysis import run_acoustic_analysis
from voiceqa.acoustics.measures import (
    MEASURES,
    AcousticInput,
    LazySegment,
    has_praat,
    read_acoustic_input,
)
from voiceqa.audio.io import read_channels, read_time_ranges
from voiceqa.config.data import ReferenceConfig
from voiceqa.data.datadir import Utterance, group_by_visit, read_datadir
from voiceqa.data.feature_cache import ArkCache, Matrix
from voiceqa.data.tables.column_roles import parse_sex
from voiceqa.data.waveforms import compute_visit_key
from voiceqa.files import hash_values
from voiceqa.parallel import get_thread_count
from voiceqa.scoring.results import ExperimentResult
from voiceqa.segmentation.channel_selection import select_channel
from voiceqa.systems.model_package import ReferenceRanges
from voiceqa.text import normalise

log = logging.getLogger(__name__)

MIN_SPEAKERS = 15  # per range, whether pooled or for one sex
QUANTILES = (0.05, 0.95)
SEX_DIFFERENCE_P_VALUE = 0.01


def compute_reference_ranges(
    result: ExperimentResult, reference: ReferenceConfig, dumpdir: Path
) -> ReferenceRanges | None:
    """Compute the 5% to 95% range of the reference speakers' held-out predictions and measures.

    Returns None if fewer than `MIN_SPEAKERS` visits match `reference`.
    """
    tasks = read_datadir(result.datadir / "tasks", made_by_stage=2)
    visits = tasks.visits.set_index("visit")
    cells = visits[reference.column].map(lambda cell: normalise(str(cell)).removesuffix(".0"))
    visits = visits[cells == normalise(reference.value)]
    if len(visits) < MIN_SPEAKERS:
        log.warning(
            "No reference ranges: %d visits of %s, and at least %d are required",
            len(visits),
            reference.title,
            MIN_SPEAKERS,
        )
        return None
    table = (
        result.visit_predictions.groupby("visit")[[*result.config.outputs]]
        .mean()
        .reindex(visits.index)
    )
    if has_praat():
        utterances = group_by_visit(tasks.utterances)
        measures = _compute_measures({name: utterances[name] for name in visits.index}, dumpdir)
        # The reference speakers were not asked for their maximum phonation time.
        table = table.combine_first(measures.drop(columns="longest_phonation"))
    sexes = visits["sex"].map(lambda cell: parse_sex(str(cell))) if "sex" in visits else None
    ranges = {name: _compute_ranges(values.dropna(), sexes) for name, values in table.items()}
    speakers = {
        utterance.patient for utterance in tasks.utterances if utterance.visit in visits.index
    }
    return ReferenceRanges(
        title=reference.title,
        speakers=len(speakers),
        ranges={name: by_group for name, by_group in ranges.items() if by_group},
    )


def _compute_measures(visits: dict[str, list[Utterance]], dumpdir: Path) -> pd.DataFrame:
    """Return a table of visits by measures. Cached, since a recipe's experiments share it."""
    settings = {"voiceqa": __version__, "measures": [*MEASURES]}
    cache = ArkCache(
        dumpdir / f"measures-{hash_values(settings)}" / "visits", settings, compress=False
    )
    missing_visits = [
        visit for visit in visits.values() if compute_visit_key(visit) not in cache.locations
    ]

    def measure_visit(visit: list[Utterance]) -> Matrix:
        analysis = run_acoustic_analysis(_read_visit(visit), use_subprocess=True)
        return np.array([*analysis.values.values()], np.float32)

    if missing_visits:
        with ThreadPoolExecutor(get_thread_count()) as executor:
            vectors = executor.map(measure_visit, missing_visits)
            cache.write_shard(
                dict(zip(map(compute_visit_key, missing_visits), vectors, strict=True))
            )
    rows = [cache.read(compute_visit_key(visit)) for visit in visits.values()]
    return pd.DataFrame(rows, [*visits], [*MEASURES], dtype=float)


def _read_visit(utterances: Sequence[Utterance]) -> AcousticInput:
    segments = []
    for path, requested_channel in dict.fromkeys(
        (utterance.path, utterance.channel) for utterance in utterances
    ):
        channel = select_channel(read_channels(path), requested_channel).recording.channel
        read = partial(read_time_ranges, path, channel)
        channel_utterances = [
            utterance
            for utterance in utterances
            if (utterance.path, utterance.channel) == (path, requested_channel)
        ]
        segments += [
            LazySegment(utterance.task, utterance.span, read)
            for utterance in channel_utterances
            if utterance.span
        ]
    return read_acoustic_input(segments)


def _compute_ranges(values: pd.Series, sexes: pd.Series | None) -> dict[str, tuple[float, float]]:
    """Compute one range per sex if a Mann-Whitney U test separates them, or else one for `all`."""
    from scipy.stats import mannwhitneyu

    groups = {"all": values}
    if sexes is not None:
        women, men = (values[sexes[values.index] == sex] for sex in "FM")
        has_enough_speakers = min(len(women), len(men)) >= MIN_SPEAKERS
        if has_enough_speakers and mannwhitneyu(women, men).pvalue < SEX_DIFFERENCE_P_VALUE:
            groups = {"F": women, "M": men}
    return {
        name: tuple(group_values.quantile(QUANTILES).round(3))
        for name, group_values in groups.items()
        if len(group_values) >= MIN_SPEAKERS
    }
