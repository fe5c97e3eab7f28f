import pytest

from voiceqa.cli.main import main


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["study.csv"], "put --visits before it"), (["x.wav", "--date", "2026-02-30"], "valid date")],
)
def test_wrong_usage_names_the_cause(arguments, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.csv").write_text("patient,visit,file\n")
    with pytest.raises(SystemExit):
        main(["assess", *arguments])
    assert message in capsys.readouterr().err
