import numpy as np
import pytest
import soundfile

from voiceqa.audio import io
from voiceqa.audio.io import read_audio
from voiceqa.errors import VoiceqaError


def synthesise_tone(rate, seconds=1.0):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)


@pytest.mark.parametrize(("rate", "seconds"), [(8000, 61), (16000, 1), (25000, 1), (96000, 1)])
def test_any_rate_becomes_16_khz(tmp_path, rate, seconds):
    soundfile.write(tmp_path / "a.flac", synthesise_tone(rate, seconds), rate)
    waveform = read_audio(tmp_path / "a.flac")
    np.testing.assert_allclose(
        waveform[200:-200], synthesise_tone(16000, seconds)[200:-200], atol=1e-3
    )


def test_unusable_files_are_named_with_the_reason(tmp_path, monkeypatch):
    (tmp_path / "text.wav").write_text("not audio")
    soundfile.write(tmp_path / "empty.wav", np.zeros(0), 16000)
    soundfile.write(tmp_path / "nan.wav", np.full(1600, np.nan), 16000, "FLOAT")
    soundfile.write(tmp_path / "long.wav", synthesise_tone(8000, 62), 8000)
    monkeypatch.setattr(io, "MAX_SECONDS", 60)
    reasons = {
        "text": "is not audio",
        "empty": "has no samples",
        "nan": "samples are not numbers",
        "long": "is longer than",
        "absent": "no such file",
    }
    for name, reason in reasons.items():
        with pytest.raises(VoiceqaError, match=f"{name}.wav: .*{reason}"):
            read_audio(tmp_path / f"{name}.wav")
