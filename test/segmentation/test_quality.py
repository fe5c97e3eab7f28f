"""The SNR filter, the rejection of a visit, and errors that must end the run instead."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import synthesise_visit

from voiceqa.audio.io import write_audio
from voiceqa.cli.main import main
from voiceqa.errors import UnusableAudio
from voiceqa.segmentation import models
from voiceqa.segmentation.channel_selection import Channel
from voiceqa.segmentation.config import DEFAULT_CONFIG
from voiceqa.segmentation.pipeline import SegmentationInput, segment_visit
from voiceqa.segmentation.quality import filter_by_snr
from voiceqa.segmentation.types import CandidateSegment, Segment


def test_snr_filter_marks_copies_and_retains_user_segments():
    embedding = np.ones(1)
    candidates = [
        CandidateSegment(Segment("speech", 0, 5), 30, embedding),
        CandidateSegment(Segment("speech", 5, 6), 5, embedding),
        CandidateSegment(Segment("a", 6, 7), 5, embedding=None, is_user_annotated=True),
    ]
    filtered = filter_by_snr(candidates, DEFAULT_CONFIG)
    assert [candidate.exclusion_reason for candidate in filtered] == ["", "noisy sound", ""]
    assert not any(candidate.exclusion_reason for candidate in candidates)


def test_rejected_visit_retains_its_most_likely_segments():
    inputs = [SegmentationInput("", Channel.from_waveform(synthesise_visit()))]
    accepted = segment_visit(inputs)
    rejected = segment_visit(inputs, replace(DEFAULT_CONFIG, min_snr_db=100))
    assert accepted.rejection is None
    assert [segment.task for segment in rejected.recordings[0].segments] == ["a", "speech"]
    with pytest.raises(UnusableAudio, match="above the background noise"):
        rejected.raise_if_rejected()


@pytest.mark.parametrize("constant", ["FRAME_CLASSIFIER_PATH", "SPEAKER_ENCODER_PATH"])
@pytest.mark.parametrize("byte_count", [None, 0, 1000])
def test_missing_or_truncated_model_ends_the_run(
    tmp_path, monkeypatch, capsys, constant, byte_count
):
    model_path = tmp_path / "model.onnx"
    if byte_count is not None:
        model_path.write_bytes(getattr(models, constant).read_bytes()[:byte_count])
    monkeypatch.setattr(models, constant, model_path)
    audio_paths = [tmp_path / "1.wav", tmp_path / "2.wav"]
    for path in audio_paths:
        write_audio(path, synthesise_visit(tasks=["a"]))
    assert main(["segment", *map(str, audio_paths)]) == 1
    assert capsys.readouterr().err.count(f"{model_path} is missing or damaged") == 1
