from itertools import pairwise

import numpy as np
import pytest
import soundfile
from helpers import create_vowel_corpus

from voiceqa.audio.io import read_audio, write_audio
from voiceqa.data.chunking import iter_random_length_chunks
from voiceqa.data.class_labels import compute_majority_vote, to_classes
from voiceqa.data.composing import compose_vowels
from voiceqa.data.corpus_segmentation import read_annotated_segments, segment_recordings
from voiceqa.data.datadir import Utterance, read_datadir, write_datadir
from voiceqa.data.waveforms import load_waveform
from voiceqa.errors import VoiceqaError


def segment_with_annotations(data, segments_path):
    return segment_recordings(data, read_annotated_segments(segments_path.parent, data))


def test_chunks_are_consecutive_and_drop_only_a_short_remainder():
    rng = np.random.default_rng(0)
    for seed in range(200):
        start, end = np.sort(rng.uniform(0, 30, 2)).round(3)
        chunks = list(iter_random_length_chunks((start, end), [2, 3, 4], seed))
        lengths = [round(chunk[1] - chunk[0], 3) for chunk in chunks]
        assert set(lengths[:-1]) <= {2, 3, 4}
        assert all(2 <= length <= 4 for length in lengths)
        assert all(previous[1] == chunk[0] for previous, chunk in pairwise([(0, start), *chunks]))
        assert -1e-9 < end - start - sum(lengths) < 2


def test_chunks_are_determined_by_the_seed():
    first, repeated, other = (
        list(iter_random_length_chunks((0, 60), [2, 3, 4], seed)) for seed in (1, 1, 2)
    )
    assert first == repeated != other


def test_composing_concatenates_the_middle_halves_per_a(tmp_path):
    repetitions = []
    for name, level in {"i": 0.3, "a1": 0.1, "a2": 0.2, "u": 0.4}.items():
        write_audio(tmp_path / f"{name}.wav", np.repeat([0.9, level, -level, 0.9], 1000))
        repetitions.append(
            Utterance(f"p-{name}", name, tmp_path / f"{name}.wav", "p", "v 1", name[0])
        )
    composed = compose_vowels(repetitions, ["v 1"], ["a", "i", "u"], tmp_path / "out")
    for utterance, first in zip(composed, (0.1, 0.2), strict=True):
        expected = np.repeat([first, -first, 0.3, -0.3, 0.4, -0.4], 1000)
        np.testing.assert_allclose(read_audio(utterance.path), expected, atol=1e-5)
    with pytest.raises(VoiceqaError, match="case v 1 has no /e/"):
        compose_vowels(repetitions, ["v 1"], ["a", "e"], tmp_path / "out")


def test_class_edges_belong_to_the_class_below():
    assert to_classes([0, 1, 1.001, 2, 2.001, 3], [1, 2]).tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("classes", "expected"),
    [([0, 0, 2], 0), ([0, 1, 2], 1), ([0, 0, 1, 1, 2], 1), ([0, 1, 1, 2, 2], 1), ([0, 2], 2)],
)
def test_majority_vote_is_the_mode_nearest_the_mean(classes, expected):
    assert compute_majority_vote(classes) == expected


def test_user_segments_replace_detection_in_their_recordings_only(tmp_path):
    data = create_vowel_corpus(tmp_path, 2, seconds=2)
    (tmp_path / "segments").write_bytes(
        b"x_Speech P00-a 1,0 2.02\r\n\r\np00-a-i-1\tp00-a 0 0.5\r\n"
    )
    tasks = segment_with_annotations(data, tmp_path / "segments").utterances
    assert [(utterance.patient, utterance.task, utterance.span) for utterance in tasks] == [
        ("p00", "i", (0, 0.5)),
        ("p00", "speech", (1, 2)),
        ("p01", "a", (0, 2)),
    ]


def test_overlapping_and_mismatched_user_segments_are_rejected(tmp_path):
    (tmp_path / "segments").write_text("a-1 p00-a 0 1\na-2 p00-a 0.5 2\np00-a-a-01 p01-a 0 1")
    with pytest.raises(
        VoiceqaError, match=r"a-2: .*overlap from 0.5 to 1 s.*\n.*the line names p01-a"
    ):
        segment_with_annotations(create_vowel_corpus(tmp_path, 2, seconds=2), tmp_path / "segments")


def test_all_errors_in_user_segments_are_listed(tmp_path):
    lines = ["a-1 nobody 0 1", "take p00-a 0 1", "a-2 p00-a 0 9", "a-3 p00-a 0", "a-4 p00-a 0 nan"]
    (tmp_path / "segments").write_text("\n".join(lines))
    with pytest.raises(VoiceqaError) as error:
        segment_with_annotations(create_vowel_corpus(tmp_path, 1, seconds=2), tmp_path / "segments")
    reasons = ["no recording nobody", "must name a task", "lasts 2.00 s", "expected", "nan s"]
    errors = str(error.value).splitlines()[1:]
    assert all(reason in line for reason, line in zip(reasons, errors, strict=True))


def test_user_segments_may_name_a_channel(tmp_path):
    data = create_vowel_corpus(tmp_path, 1, seconds=2)
    voice = read_audio(data.utterances[0].path)
    soundfile.write(data.utterances[0].path, np.c_[voice, -voice / 2], 16_000, "FLOAT")
    (tmp_path / "segments").write_text("a-1 p00-a 0 1 1")
    write_datadir(segment_with_annotations(data, tmp_path / "segments"), tmp_path / "tasks")
    (utterance,) = read_datadir(tmp_path / "tasks", 2).utterances
    np.testing.assert_allclose(load_waveform(utterance), -voice[:16_000] / 2, atol=1e-6)
