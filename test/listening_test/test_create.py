import re

import av
import numpy as np
import pytest
import soundfile
import soxr
from helpers import run_without_extras, synthesise_visit

from voiceqa.audio.io import write_audio
from voiceqa.listening_test.loudness import measure_loudness
from voiceqa.segmentation.types import Segment
from voiceqa.web.repository import open_repository


def measure_loudness_with_ffmpeg(path):
    with av.open(str(path)) as container:
        graph = av.filter.Graph()
        graph.link_nodes(
            graph.add_abuffer(template=container.streams.audio[0]),
            graph.add("ebur128", "metadata=1"),
            graph.add("abuffersink"),
        ).configure()
        for frame in [*container.decode(audio=0), None]:
            graph.push(frame)
        readings = []
        try:
            while True:
                readings.append(graph.pull().metadata.get("lavfi.r128.I"))
        except EOFError:
            return float(list(filter(None, readings))[-1])


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_a_raters_directory_identifies_nothing(panel):
    rows = [
        (f"Meyer{number}", visit, f"Meyer{number}-{visit}-take.{suffix}")
        for number in range(4)
        for visit, suffix in (("baseline", "flac"), ("discharge", "wav"))
    ]
    panel.write_tones(["reference voice.wav"])
    rng = np.random.default_rng(0)
    for patient, visit, name in rows:
        rate = 48_000 if visit == "baseline" else 16_000
        with soundfile.SoundFile(panel.audio_directory / name, "w", rate, 1) as file:
            file.artist, file.title = patient, visit
            file.write(rng.normal(0, 0.1, rate))
    table_path = panel.audio_directory / "cohort.csv"
    table_path.write_text("\n".join(["patient,visit,file", *map(",".join, rows)]))
    anchor = panel.audio_directory / "reference voice.wav"
    assert panel.create("--repeat", 1, "--anchor", anchor, source=table_path) == 0

    assert {path.name for path in panel.test_directory.iterdir()} == {"Ann", "Ben", "key.json"}
    files = read_tree(panel.test_directory / "Ann")
    words = ("meyer", "baseline", "discharge", "-take", "cohort", "reference v", "libflac")
    for path, content in files.items():
        name = path.relative_to(panel.test_directory / "Ann").as_posix()
        assert re.fullmatch(r"index\.html|audio/[a-z]{16}\.flac", name)
        for word in (*words, panel.directory.name.lower()):
            assert word.encode() not in content.lower()
            assert word.encode("utf-16-le") not in content.lower()

    presentations = panel.list_presentations("Ann")
    paths = [path for _, _, path in presentations]
    assert len(set(paths)) == len(files) - 2 == 16
    assert len({path.stat().st_mtime_ns for path in paths}) == 1
    assert {soundfile.info(path).samplerate for path in paths} == {44_100}
    assert len({path.stat().st_size for path in paths}) > 12  # there are only 8 stimuli
    assert {path.name for path in paths}.isdisjoint(
        path.name for _, _, path in panel.list_presentations("Ben")
    )
    first, repeat = (path for item, _, path in presentations if item == presentations[0][0])
    assert np.array_equal(soundfile.read(first)[0], soundfile.read(repeat)[0])


def test_every_recording_has_one_loudness(panel):
    sine = np.sin(2 * np.pi * 997 * np.arange(44_100) / 44_100).astype(np.float32)
    assert measure_loudness(sine, 44_100) == pytest.approx(-3.01, abs=0.02)  # as BS.1770 states

    panel.audio_directory.mkdir()
    voice = synthesise_visit(2)
    recordings = {"1": voice, "2": 0.01 * voice + 0.1, "3": np.pad(voice, (0, 160_000))}
    for name, samples in recordings.items():
        soundfile.write(panel.audio_directory / f"{name}.wav", samples, 16_000, "FLOAT")
    soundfile.write(panel.audio_directory / "4.wav", soxr.resample(voice, 16_000, 96_000), 96_000)
    assert panel.create("--repeat", 0, raters="Ann") == 0
    for _, _, path in panel.list_presentations("Ann"):
        assert measure_loudness_with_ffmpeg(path) == pytest.approx(-26, abs=0.3)


def test_a_peak_is_not_clipped_and_unusable_files_are_listed(panel, caplog):
    panel.write_tones(["1.wav", "2.wav", "3.wav"])
    click = np.random.default_rng(0).normal(0, 1e-3, 32_000)
    click[16_000] = 1
    soundfile.write(panel.audio_directory / "click.wav", click, 16_000)
    soundfile.write(panel.audio_directory / "silent.wav", np.zeros(8000), 16_000)
    (panel.audio_directory / "corrupt.wav").write_text("no audio")
    assert panel.create("--anchor", f"{panel.audio_directory / '3.wav'}=Grade 2") == 3
    assert re.search(r"click.wav: \d+ dB quieter", caplog.text)
    assert re.search(
        r"Left out \(2 of 5\):\n.*corrupt.wav: .*\n.*silent.wav: it is silent", caplog.text
    )
    files = [file for item in panel.read_key()["items"] for file in item["tasks_by_file"]]
    assert files == ["1.wav", "2.wav", "click.wav"]
    for _, _, path in panel.list_presentations("Ann"):
        assert np.abs(soundfile.read(path)[0]).max() < 0.995


def test_a_visit_is_played_without_its_silent_recording(panel, caplog):
    panel.write_tones(["tone.wav"])
    soundfile.write(panel.audio_directory / "silent.wav", np.zeros(8000), 16_000)
    table_path = panel.audio_directory / "study.csv"
    table_path.write_text("patient,visit,file\np1,pre,silent.wav\np1,pre,tone.wav")
    assert panel.create(source=table_path) == 0
    assert "silent.wav: silent" in caplog.text
    ((_, _, path),) = panel.list_presentations("Ann")
    assert soundfile.info(path).duration == pytest.approx(0.2)


def test_cut_plays_only_the_task(panel, caplog):
    write_audio(panel.audio_directory / "1.wav", synthesise_visit(1, ["speech", "a"]))
    write_audio(panel.audio_directory / "2.wav", synthesise_visit(1, ["speech"], seed=1))
    assert panel.create("--cut", "a", raters="Ann") == 3
    assert "2.wav: no /a/ was found" in caplog.text
    ((_, _, path),) = panel.list_presentations("Ann")
    assert soundfile.info(path).duration == pytest.approx(1.5, abs=0.3)


def test_a_clinics_folder_is_only_read_and_its_corrections_are_used(panel):
    audio_path = panel.directory / "upload.wav"
    write_audio(audio_path, synthesise_visit(1, ["a", "a"]))
    clinic_directory = panel.directory / "clinic"
    with open_repository(clinic_directory) as repository:
        for name in ("Lee", "Kim"):
            patient = repository.add_patient({"name": name})
            visit = repository.add_visit(patient.id, {"name": "first"})
            with audio_path.open("rb") as stream:
                visit = repository.add_recording(visit.id, "a.wav", stream)
        segments = [Segment("a", 0.7, 1.8)]
        repository.set_segments(visit.id, visit.recordings[0].id, segments, {"segments": None})
        repository.add_visit(patient.id, {"name": "without recordings"})
    contents = read_tree(clinic_directory)
    assert panel.create("--cut", "a", "--repeat", 0, source=clinic_directory) == 0
    assert read_tree(clinic_directory) == contents
    durations = {
        (item["patient"], item["visit"]): soundfile.info(path).duration
        for item, _, path in panel.list_presentations("Ann")
    }
    assert durations["Kim", "first"] == pytest.approx(1.1, abs=0.01)
    assert durations["Lee", "first"] > 2.5


def test_patients_are_inferred_from_names(panel, caplog):
    times = ("pre", "post", "6mo", "3_months", "Week6", "6w", "12m", "1yr", "15Jan2026")
    stems_by_patient = {
        "p_1": [f"p1_{time}" for time in times],
        "p_2": ["p2/2026-01-05", "p2/2026-03-02", "week 6/p2"],
        "p_12": ["p12_a", "p_12_week_6"],
        "p_13_m": ["p_13m"],
        "p_14_m": ["p14m"],
        "smith": ["smith_6_months", "smith_15-Jan-2026"],
    }
    expected = {f"{stem}.wav": key for key, stems in stems_by_patient.items() for stem in stems}
    panel.write_tones(expected, seconds=0.01)
    assert panel.create(raters="Ann") == 0
    items = panel.read_key()["items"]
    assert {next(iter(item["tasks_by_file"])): item["patient"] for item in items} == expected
    assert re.search("6 patients are inferred .*p1_6mo.wav", caplog.text)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--raters", "Ann,ann"], "names a rater twice"),
        (["--raters", "../Ann"], "must be a directory name"),
        (["--raters", "Ann,"], "got ''"),
        (["--raters_per_item", 3], "from 1 to 2, got 3"),
        (["--raters", "A,B,C", "--raters_per_item", 1], "would get no items"),
        (["--repeat", 20], "from 0 to 1, got 20"),
        (["--scale", "grbs"], "did you mean 'grbas'"),
        (["--scale", "effort=7:1"], "HIGH > LOW"),
        (["--scale", "age=0:9"], "choose another name"),
        (["--scale", "grbas", "--scale", "grade"], "gives grade twice"),
        (["--anchor", "missing.wav=Grade 1"], "anchor missing.wav: "),
        (["--output", "recordings"], "is not empty"),
        (["--output", "recordings/panel"], "is inside"),
    ],
)
def test_invalid_options_write_nothing(panel, options, message, capsys, monkeypatch):
    monkeypatch.chdir(panel.directory)
    panel.write_tones(["1.wav", "2.wav"])
    paths = set(panel.directory.rglob("*"))
    assert panel.create(*options) == 1
    assert message in capsys.readouterr().err
    assert set(panel.directory.rglob("*")) == paths


@pytest.mark.slow
def test_both_commands_run_in_the_plain_install(panel):
    panel.write_tones(["1.wav", "2.wav"])
    arguments = [
        "create",
        panel.audio_directory,
        "--raters",
        "Ann",
        "--output",
        panel.test_directory,
    ]
    result = run_without_extras("listening-test", *arguments)
    assert "Voices are personal data" in result.stdout, result.stderr
    path = panel.write_answers("ann.json", "Ann", lambda *_: {"ratings": {"grade": 1}})
    arguments = ["merge", panel.test_directory, path, "--output", panel.table_path]
    result = run_without_extras("listening-test", *arguments)
    assert result.returncode == 0, result.stderr
