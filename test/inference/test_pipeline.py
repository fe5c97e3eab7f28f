"""Display names in the results of the inference pipeline."""

import numpy as np
from helpers import synthesise_visit

from voiceqa.audio.io import write_audio
from voiceqa.inference.inputs import AudioInput, make_visit_input
from voiceqa.inference.pipeline import InferenceOptions


def test_results_use_display_names_and_no_path(assessor, tmp_path):
    write_audio(tmp_path / "1.wav", synthesise_visit(tasks=["a"]))
    write_audio(tmp_path / "2.wav", 0.001 * np.random.default_rng(0).normal(size=16_000))
    vowel = AudioInput(tmp_path / "1.wav", "vowel.wav")
    noise = AudioInput(tmp_path / "2.wav", "noise.wav")
    missing = AudioInput(tmp_path / "3.wav", "missing.wav")
    visits = map(make_visit_input, ([vowel, noise], [vowel, missing], []))
    rated, unreadable, empty = assessor.pipeline.assess_visits(visits, InferenceOptions())
    assert (rated.file, rated.status) == ("vowel.wav + noise.wav", "ok")
    assert rated.notes[0].startswith("noise.wav: ")
    assert unreadable.status.startswith("missing.wav: there is no such file")
    assert empty.status == "no recording is given"
