"""`voiceqa embed`."""

import numpy as np
import pytest
from helpers import synthesise_visit
from sklearn.linear_model import Ridge

from voiceqa import VoiceqaError
from voiceqa.audio.io import write_audio
from voiceqa.cli.main import main


def test_each_visit_is_a_row_that_scikit_learn_accepts(assessor, tmp_path, caplog):
    for index, tasks in enumerate((["a"], ["speech"], ["a", "speech"])):
        write_audio(tmp_path / f"{index}.wav", synthesise_visit(index, tasks))
    (tmp_path / "broken.wav").touch()
    paths = [str(path) for path in sorted(tmp_path.glob("*.wav"))]
    output_path = tmp_path / "features.npz"
    for _ in range(2):  # the second run replaces the output of the first
        assert main(["embed", *paths, "--output", str(output_path)]) == 3
    assert "broken.wav: left out: the file is empty" in caplog.text
    with np.load(output_path) as arrays:
        assert arrays["files"].tolist() == paths[:3]
        embeddings = arrays["embeddings"]
    np.testing.assert_array_equal(embeddings[2], assessor.embed(tmp_path / "2.wav"))
    assert not embeddings[0, :1000].any()
    assert Ridge().fit(embeddings, range(3)).score(embeddings, range(3)) > 0.99
    with pytest.raises(VoiceqaError, match="empty"):
        assessor.embed(tmp_path / "broken.wav")
