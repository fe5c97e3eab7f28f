"""The thresholds of every segmentation step."""

from dataclasses import dataclass
from pathlib import Path

# Increment it when other segments would be detected, so that stage 2 runs again.
DETECTOR_VERSION = 4
SUSTAINED_VOICE_WEIGHTS_PATH = Path(__file__).with_name("sustained_voice.safetensors")
VOWEL_SNR_WEIGHTS_PATH = Path(__file__).with_name("vowel_snr.safetensors")


@dataclass(frozen=True)
class SegmentationConfig:
    """Thresholds of VAD, task detection, diarization, the quality checks and chunking.

    A similarity is a mean cosine between speaker embeddings. The diarization thresholds were tuned
    on the dev speakers of tools/check_segmentation.py.
    """

    # Voice activity detection (VAD)
    voice_threshold: float = 0.5  # on the voice probability of a frame
    min_mean_voice_probability: float = 0.7  # of a segment
    min_segment_seconds: float = 0.3
    max_gap_seconds: float = 0.24  # a gap up to this ends neither a vowel nor a phrase

    # Task detection
    max_phrase_seconds: float = 3
    vowel_change_probability: float = 0.9  # both vowels must exceed it, if no pause separates them
    vowel_change_seconds: float = 0.8  # and for this long
    known_vowel_min_seconds: float = 0.1  # in a recording whose task is known to be a vowel
    known_vowel_max_gap_seconds: float = 0.5
    known_vowel_min_prompt_seconds: float = 1  # less speech adjoining the vowel is part of it
    known_vowel_max_speech_seconds: float = 3  # with more speech and no vowel, it has no segment
    known_speech_min_vowel_seconds: float = 1.5  # in known speech, a shorter vowel is speech

    # Sustained voice detection. It replaces task detection if that finds < `min_voice_seconds`.
    sustained_voice_weights_path: Path = SUSTAINED_VOICE_WEIGHTS_PATH
    sustained_min_level_db: float = -15  # relative to the loud frames
    sustained_max_seconds: float = 60  # longer than anyone sustains a vowel
    sustained_voice_threshold: float = 0.2  # on the voice probability of a recording
    known_vowel_voice_threshold: float = 0.02  # replaces it if the task is known to be a vowel
    # Otherwise it recovers the loud sounds between the segments, by the probability of one vowel.
    continued_vowel_threshold: float = 0.5  # if the sound adjoins a segment of that vowel
    missed_vowel_threshold: float = 0.9  # if it does not
    missed_vowel_min_seconds: float = 1

    # The SNR of a vowel in a recording without a pause
    vowel_snr_weights_path: Path = VOWEL_SNR_WEIGHTS_PATH
    min_pause_seconds: float = 0.5  # in total, outside the segments

    # Speaker diarization
    max_embedding_seconds: float = 10  # of a segment, as input to the speaker embedding model
    min_seed_seconds: float = 0.9  # a shorter segment joins the nearest cluster, and starts none
    max_weight_seconds: float = 3  # a segment's weight is its duration, up to this
    same_speaker_speech_similarity: float = 0.25  # less similar clusters are different speakers
    # So are those below this times the median similarity of a phrase to its nearest neighbour,
    # if they have `min_other_speaker_seconds`. Less may be an atypical phrase of the patient.
    same_speaker_neighbour_ratio: float = 0.55
    min_neighbour_phrase_count: int = 4  # with fewer phrases, that median is not used
    same_speaker_vowel_similarity: float = 0.1
    min_speech_to_vowel_similarity: float = 0.0  # below it, they are from different speakers
    matching_vowel_similarity: float = 0.2  # above it, a vowel can identify its speaker
    # A speaker's score is log(speaking time) + this weight * similarity to the vowels.
    vowel_similarity_weight: float = 5
    min_score_margin: float = 0.35  # of the target speaker over every other speaker
    min_other_speaker_seconds: float = 3  # a speaker with less speech can't be a second patient
    max_instruction_seconds: float = 6  # less speech may be only the clinician's instruction
    # With more speakers than this, the target speaker needs 1 / this of the speaking time.
    max_speakers: int = 3

    # Speaker change detection, for two patients' visits in sequence
    speaker_change_ratio: float = 0.85  # similarity across the change point / within each side
    speaker_change_vowel_similarity: float = 0.75  # two /a/ segments must be less similar than this
    speaker_change_min_seconds: float = 5  # of speech on each side

    # Speaker verification: a recording whose /a/ is less similar to the others' speech is rejected.
    # It is low because a few patients' /a/ is very unlike their speech.
    different_file_vowel_similarity: float = -0.25
    max_prompt_file_fraction: float = 1 / 3  # of the others' speech; such a file is only excluded

    # Quality checks
    min_voice_seconds: float = 0.5
    min_snr_db: float = 13  # the default model is trained and tested down to 15 dB
    min_clean_seconds: float = 4  # with less above `min_snr_db`, most of the voice must be above it
    # A telephone flattens the peaks of a steady vowel, but seldom those of speech.
    max_clipped_speech_fraction: float = 0.1
    max_clipped_vowel_fraction: float = 0.25
    clipping_min_speech_seconds: float = 3  # with less speech, the limit for vowels applies

    # Merging phrases into speech segments
    max_pause_seconds: float = 1.5
    speech_margin_seconds: float = 0.2

    # Chunking
    min_chunk_seconds: float = 0.1
    max_chunk_seconds: float = 4
    retained_pause_seconds: float = 0.18
    chunk_rms: float = 0.05
    activity_above_background_db: float = 6  # threshold of the energy-based VAD that finds pauses
    activity_threshold_limits_db: tuple[float, float] = (-42, -12)  # relative to the loud frames


DEFAULT_CONFIG = SegmentationConfig()
