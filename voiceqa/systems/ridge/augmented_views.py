"""The views of each visit: clean, augmented or cropped for training, or a test condition."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

from numpy.random import Generator

from voiceqa.augmentation import test_conditions
from voiceqa.augmentation.noise_corpus import read_audio_corpus
from voiceqa.augmentation.pipeline import Augmenter
from voiceqa.config.ridge import PooledFeaturesConfig
from voiceqa.segmentation.types import AnnotatedAudio

# Augmentations, and crops, per control. More add little: the patients' cover the same effects.
MAX_CONTROL_VIEWS = 2
_MIN_RETEST_CACHE_VERSION = 3  # an older cache has only one view in a measured room


@dataclass(frozen=True)
class AugmentedView:
    name: str  # also seeds the augmentation, and names the cache directory
    view_type: str  # `clean`, `augmentation`, `crop`, `distortion` or `test`
    apply: Callable[[AnnotatedAudio, Generator], AnnotatedAudio]
    key: str = ""  # the hash of the user's impulse responses and noises, if the view uses any

    @property
    def directory_name(self) -> str:
        return f"{self.name}-{self.key}" if self.key else self.name


def list_views(config: PooledFeaturesConfig, *, are_controls: bool) -> list[AugmentedView]:
    """List the views of a patient's or a control's visit, starting with the clean view."""
    clean = AugmentedView(test_conditions.CLEAN_CONDITION, "clean", lambda audio, _: audio)
    return [
        clean,
        *_list_training_views(config, are_controls=are_controls),
        *_list_test_views(config, are_controls=are_controls),
    ]


def _list_training_views(
    config: PooledFeaturesConfig, *, are_controls: bool
) -> list[AugmentedView]:
    @cache
    def load_augmenter() -> Augmenter:  # lazily, since only stage 3 may read these directories
        return Augmenter(read_audio_corpus(config.rooms), read_audio_corpus(config.noises))

    def augment(
        method: Callable[..., AnnotatedAudio], recording: AnnotatedAudio, rng: Generator
    ) -> AnnotatedAudio:
        return method(load_augmenter(), recording, rng)

    augmentation_count = config.copies
    crop_count = math.ceil(config.copies / 2) if config.excerpts is None else config.excerpts
    distortion_count = config.distortions
    if are_controls:
        augmentation_count = min(augmentation_count, MAX_CONTROL_VIEWS)
        crop_count = min(crop_count, MAX_CONTROL_VIEWS)
        distortion_count = 0
    view_types = [
        ("copy", "augmentation", augmentation_count, Augmenter.augment_recording),
        ("excerpt", "crop", crop_count, Augmenter.sample_crop),
        ("distortion", "distortion", distortion_count, Augmenter.sample_distortion),
    ]
    return [
        AugmentedView(
            f"{name}{index}", view_type, partial(augment, method), config.augmentation_key
        )
        for name, view_type, count, method in view_types
        for index in range(1, count + 1)
    ]


def _list_test_views(config: PooledFeaturesConfig, *, are_controls: bool) -> list[AugmentedView]:
    def apply_test_rir(position: int, recording: AnnotatedAudio, _: Generator) -> AnnotatedAudio:
        rirs = read_audio_corpus(config.test_rooms)
        waveform = test_conditions.apply_measured_rir(rirs, recording.waveform, position)
        return AnnotatedAudio(waveform, recording.segments)

    conditions = test_conditions.DYSPHONIA_CONDITIONS
    if not are_controls:
        conditions = (
            test_conditions.SINGLE_TASK_CONDITIONS
            | test_conditions.SHORT_CROP_CONDITIONS
            | test_conditions.SPLIT_HALF_CONDITIONS
            | test_conditions.get_simulated_conditions(config)
        )
    views = [AugmentedView(name, "test", condition.apply) for name, condition in conditions.items()]
    if config.test_rooms_key and not are_controls:
        names = [test_conditions.MEASURED_RIR_CONDITION]
        if (config.cache_version or 0) >= _MIN_RETEST_CACHE_VERSION:
            names.append(test_conditions.SECOND_MEASURED_RIR_CONDITION)
        views += [
            AugmentedView(name, "test", partial(apply_test_rir, position), config.test_rooms_key)
            for position, name in enumerate(names)
        ]
    return views
