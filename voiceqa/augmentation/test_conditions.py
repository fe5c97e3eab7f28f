"""Test conditions: recording conditions under which held-out visits are rated again."""

import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import soxr
from numpy.random import Generator

from voiceqa.audio.io import SAMPLE_RATE, Waveform
from voiceqa.audio.synthesis import babble, random_voice
from voiceqa.augmentation import cropping, dysphonia
from voiceqa.augmentation.codecs import AAC, MP3, OPUS
from voiceqa.augmentation.effects import add_noise, clip_waveform, convolve, simulate_sample_rate
from voiceqa.augmentation.noise_corpus import trim_rir
from voiceqa.config.ridge import PooledFeaturesConfig
from voiceqa.segmentation.types import AnnotatedAudio

CLEAN_CONDITION = "clean"  # the unmodified recording
SOUND_METRES_PER_SECOND = 343


def add_babble_noise(snr_db: float, waveform: Waveform, rng: Generator) -> Waveform:
    """Add six synthetic talkers and mains hum at `snr_db`."""
    talkers = [babble(random_voice(0.5, rng), 4, rng) for _ in range(6)]
    mixture = np.sum([np.resize(talker, len(waveform)) for talker in talkers], axis=0)
    hum = np.sin(2 * np.pi * 100 * np.arange(len(waveform)) / SAMPLE_RATE) ** 3
    return add_noise(waveform, mixture + 0.5 * mixture.std() * hum, snr_db)


def apply_shoebox_reverb(waveform: Waveform, rng: Generator) -> Waveform:
    """Add reverb with an RT60 of 0.5 s by the image-source method, at a distance of 0.5 m."""
    rt60 = 0.5
    distance = 0.5
    room_size = rng.uniform([3.5, 3, 2.5], [6, 5, 3.2])
    mouth = rng.uniform(1, room_size - 1)
    azimuth = rng.uniform(0, 2 * np.pi)
    microphone = mouth + distance * np.array([np.cos(azimuth), np.sin(azimuth), 0])

    max_path_metres = rt60 * SOUND_METRES_PER_SECOND
    offsets = []
    for length, source, receiver in zip(room_size, mouth, microphone, strict=True):
        image = np.arange(-int(max_path_metres / length), int(max_path_metres / length) + 1)
        offsets.append(image * length + np.where(image % 2, length - source, source) - receiver)
    x, y, z = np.ix_(*offsets)
    path_metres = np.sqrt(x**2 + y**2 + z**2).ravel()
    path_metres = path_metres[path_metres < max_path_metres]
    # The absorption is spread evenly along each path, which makes the RT60 exact.
    amplitudes = 1e-3 ** (path_metres / max_path_metres) / path_metres
    amplitudes *= np.where(
        path_metres > path_metres.min(), rng.choice([-1, 1], len(path_metres)), 1
    )
    delays = ((path_metres - path_metres.min()) / SOUND_METRES_PER_SECOND * SAMPLE_RATE).astype(int)
    return convolve(waveform, np.bincount(delays, amplitudes).astype(float))


def simulate_phone_microphone(waveform: Waveform, rng: Generator) -> Waveform:
    """Apply a bass cut at 200 Hz, a 6 dB resonance near 3.5 kHz, and soft overload."""
    s = 1j * np.fft.rfftfreq(2048, 1 / SAMPLE_RATE)
    resonance_hz = rng.uniform(3000, 4000)
    bass_cut = s**2 / (s**2 + np.sqrt(2) * 200 * s + 200**2)
    resonance = (s**2 + resonance_hz * s + resonance_hz**2) / (
        s**2 + resonance_hz * s / 2 + resonance_hz**2
    )
    filtered = convolve(waveform, np.fft.irfft(bass_cut * resonance))
    return np.tanh(filtered / (np.abs(filtered).max() or 1))


def apply_measured_rir(rirs: Sequence[Waveform], waveform: Waveform, position: int) -> Waveform:
    """Convolve with the RIR at `position` in a random order of `rirs` that `waveform` seeds."""
    order = np.random.default_rng(zlib.crc32(waveform.tobytes())).permutation(len(rirs))
    return convolve(waveform, trim_rir(rirs[int(order[position % len(rirs)])]))


def apply_hall_reverb(waveform: Waveform, rng: Generator) -> Waveform:
    """Add a diffuse tail with an RT60 of 2.5 s, 15 dB above the direct sound."""
    times = np.arange(2 * SAMPLE_RATE) / SAMPLE_RATE
    rir = rng.normal(size=len(times)) * 1e-3 ** (times / 2.5)
    rir[0] = np.linalg.norm(rir) * 10 ** (-15 / 20)
    return convolve(waveform, rir)


def apply_smoothed_clipping(waveform: Waveform, rng: Generator) -> Waveform:
    """Clip 30% of the voice's samples, then hide the flat peaks by a bass cut and AAC."""
    s = 1j * np.fft.rfftfreq(2048, 1 / SAMPLE_RATE)
    return AAC.apply(convolve(clip_waveform(waveform, 0.3), np.fft.irfft(s / (s + 150))), 64_000)


def halve_sample_rate(recording: AnnotatedAudio, rng: Generator) -> AnnotatedAudio:
    """Read the samples as if the file's header gave half their rate."""
    waveform = soxr.resample(recording.waveform, SAMPLE_RATE / 2, SAMPLE_RATE)
    return AnnotatedAudio(waveform, [segment.perturb_speed(0.5) for segment in recording.segments])


def apply_ffmpeg_filter(name: str, options: str, waveform: Waveform, rng: Generator) -> Waveform:
    """Run one of FFmpeg's filters, at a peak level of -6 dB."""
    import av.filter

    graph = av.filter.Graph()
    source = graph.add_abuffer(sample_rate=SAMPLE_RATE, format="flt", layout="mono")
    to_floats = graph.add("aformat", "flt")
    graph.link_nodes(source, graph.add(name, options), to_floats, graph.add("abuffersink"))
    scaled = 0.5 * waveform / (np.abs(waveform).max() or 1)
    frame = av.AudioFrame.from_ndarray(scaled[None], "flt", "mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    graph.push(frame)
    graph.push(None)
    blocks = []
    with suppress(av.EOFError):
        while isinstance(block := graph.pull(), av.AudioFrame):
            blocks.append(np.asarray(block.to_ndarray()[0], np.float32))
    return np.concatenate(blocks)


def simulate_denoiser(waveform: Waveform, rng: Generator) -> Waveform:
    """Add hiss at 25 dB, and remove it with FFmpeg's spectral denoiser."""
    noisy = add_noise(waveform, rng.normal(size=len(waveform)), 25)
    return apply_ffmpeg_filter("afftdn", "nr=20:nf=-40", noisy, rng)


def add_silence(recording: AnnotatedAudio, rng: Generator) -> AnnotatedAudio:
    """Add 1 to 3 s of digital silence at each end."""
    padding = rng.integers(SAMPLE_RATE, 3 * SAMPLE_RATE, 2)
    segments = [segment.shift(padding[0] / SAMPLE_RATE) for segment in recording.segments]
    return AnnotatedAudio(np.pad(recording.waveform, padding), segments)


@dataclass(frozen=True)
class Condition:
    title: str
    apply: Callable[[AnnotatedAudio, Generator], AnnotatedAudio]


def make_condition(title: str, effect: Callable[[Waveform, Generator], Waveform]) -> Condition:
    """Make a condition from an `effect` on the waveform that leaves the segments valid."""
    return Condition(
        title, lambda audio, rng: AnnotatedAudio(effect(audio.waveform, rng), audio.segments)
    )


SINGLE_TASK_CONDITIONS = {
    "speech_alone": Condition("Speech alone", cropping.crop_to_speech),
    "a_alone": Condition("The vowel alone", cropping.crop_to_vowels),
}
SHORT_CROP_CONDITIONS = {
    "one_sentence": Condition("One sentence", cropping.crop_to_sentence),
    "one_second": Condition("The vowel's middle second", cropping.crop_to_vowel_centre),
}
# For split-half reliability, the closest that one visit comes to a test and a retest.
SPLIT_HALF_CONDITIONS = {
    "first_half": Condition("The first half", partial(cropping.crop_to_half, is_second_half=False)),
    "second_half": Condition(
        "The second half", partial(cropping.crop_to_half, is_second_half=True)
    ),
}
MEASURED_RIR_CONDITION = "measured_rooms"
MEASURED_RIR_TITLE = "Measured rooms"
SECOND_MEASURED_RIR_CONDITION = "second_measured_rooms"  # the same take in another of the rooms
# Except for 8 kHz and Opus, the training augmentations simulate these by other methods.
ROBUSTNESS_CONDITIONS = {
    "noise": make_condition("Talkers and hum at 25 dB SNR", partial(add_babble_noise, 25)),
    "loud_noise": make_condition("The same at 15 dB SNR", partial(add_babble_noise, 15)),
    "room": make_condition("A simulated room with RT60 0.5 s", apply_shoebox_reverb),
    "phone": make_condition("A phone's microphone", simulate_phone_microphone),
    "gain_control": make_condition(
        "Gain control", partial(apply_ffmpeg_filter, "dynaudnorm", "f=50:g=3")
    ),
    "denoiser": make_condition("Hiss at 25 dB SNR, then a denoiser", simulate_denoiser),
    "codec": make_condition("Opus at 24 kbit/s", lambda waveform, _: OPUS.apply(waveform, 24_000)),
    "8khz": make_condition(
        "8 kHz sampling", lambda waveform, _: simulate_sample_rate(waveform, 8000)
    ),
    "gain": make_condition("20 dB less gain", lambda waveform, _: waveform * np.float32(0.1)),
    "silence": Condition("Silence added at both ends", add_silence),
    "trimmed": Condition("The vowels' ends trimmed", cropping.trim_vowels),
}
# Degradations of the types that the model estimates. It must reject each, or widen its variation.
DISTORTION_CONDITIONS = {
    "mp3": make_condition("MP3 at 24 kbit/s", lambda waveform, _: MP3.apply(waveform, 24_000)),
    "low_opus": make_condition("Opus at 6 kbit/s", lambda waveform, _: OPUS.apply(waveform, 6000)),
    "clipping": make_condition("30% clipped, then filtered and AAC", apply_smoothed_clipping),
    "half_rate": Condition("Half the sample rate in the header", halve_sample_rate),
    "hall": make_condition("A simulated hall with RT60 2.5 s", apply_hall_reverb),
}
# For held-out controls, whose ratings must rise.
DYSPHONIA_CONDITIONS = {
    "breathy": make_condition(
        "made breathy", lambda waveform, rng: dysphonia.add_breathiness(waveform, 0.5, rng)
    ),
    "rough": make_condition(
        "made rough", lambda waveform, rng: dysphonia.add_roughness(waveform, 1, rng)
    ),
}


def get_simulated_conditions(config: PooledFeaturesConfig) -> dict[str, Condition]:
    """Return the conditions that `config.test_conditions` adds."""
    if not config.test_conditions:
        return {}
    return ROBUSTNESS_CONDITIONS | (DISTORTION_CONDITIONS if config.distortions else {})


def is_tested_under(visit_name: str, condition_name: str, config: PooledFeaturesConfig) -> bool:
    """Whether a visit is tested under a condition, given `config.conditions_per_visit`."""
    names = list(get_simulated_conditions(config))
    if config.conditions_per_visit is None or condition_name not in names:
        return True
    offset = zlib.crc32(visit_name.encode()) + names.index(condition_name)
    return offset % len(names) < config.conditions_per_visit
