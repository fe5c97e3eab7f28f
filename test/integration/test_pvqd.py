"""egs/pvqd: corpus preparation, downloads from a mock server, and Table 2."""

import hashlib
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import Recipe, serve_http

from voiceqa.audio.io import write_audio
from voiceqa.data.datadir import read_datadir
from voiceqa.data.splits import read_splits
from voiceqa.files import write_text
from voiceqa.scoring.agreement import compute_inter_rater_icc, compute_label_variance

FILES = ["BL01 ENSS", "LA9026_ENSS", "LA90026ENSS", "SJ1004._ENSS", "Sj30001_E_NSS", "sj2004_ENSS"]
SHEET_IDS = ["BL01 ", "LA9026", "LA90026", "sj1004", "SJ30001", "ST2004 ", "PT001"]
MATCHED_IDS = ["BL01", "LA90026", "LA9026", "SJ1004", "SJ2004", "SJ30001"]


@pytest.fixture
def recipe(tmp_path):
    return Recipe.copy_from_checkout("pvqd", tmp_path)


@pytest.fixture
def corpus(tmp_path):
    """The publisher's layout and irregular names, with synthetic content."""
    root = tmp_path / "the corpus"
    for name in [*FILES, "NYU1001_ENSS", "._BL01 ENSS"]:
        write_audio(root / "Audio Files" / f"{name}.wav", np.linspace(0, 1, 8000))
    (root / "Ratings Spreadsheets").mkdir()
    columns = ["File", "Characteristics", "Rater 1 Time 1", "Rater 1 time 2", "Rater 4 Time 1"]
    with pd.ExcelWriter(root / "Ratings Spreadsheets/Ratings_both_scales.xlsx") as workbook:
        for sheet, scale, value in (("GRBAS", "Strain", 2), ("CAPE-V", "Strain", 70)):
            rows = [(name, f"{sheet} {scale}", value, 0, None) for name in SHEET_IDS]
            pd.DataFrame(rows, columns=columns).to_excel(workbook, sheet_name=sheet, index=False)
    return root


def read_prepared_data(recipe):
    data = read_datadir(recipe.path / "data/all", 1)
    assert all((recipe.path / utterance.path).exists() for utterance in data.utterances)
    return data


@pytest.mark.parametrize("zipped", [False, True])
def test_irregular_ids_are_matched_and_the_rest_listed(recipe, corpus, zipped):
    source = Path(shutil.make_archive(corpus, "zip", corpus)) if zipped else corpus
    output = recipe.run("--stop_stage", 1, PVQD=source.name)  # relative to the working directory
    data = read_prepared_data(recipe)
    assert [utterance.id for utterance in data.utterances] == MATCHED_IDS
    assert data.compute_labels().loc["SJ2004"].dropna().to_dict() == {
        "strain": 1,
        "capev_strain": 35,
    }
    assert "no recording (1): PT001" in output
    assert "no rating (1): NYU1001" in output


def test_a_missing_corpus_path_is_an_error_and_starts_no_download(recipe, tmp_path):
    assert "does not exist" in recipe.run(
        "--stop_stage", 1, PVQD=tmp_path / "absent", expect_failure=True
    )


@pytest.fixture
def download_server(corpus):
    files = {str(index): path for index, path in enumerate(sorted(corpus.rglob("*.*")))}

    def describe_file(key):
        body = files[key].read_bytes()
        details = {"size": len(body), "sha256_hash": hashlib.sha256(body).hexdigest()}
        details["download_url"] = f"{server.url}/{key}"
        return {"filename": files[key].name, "content_details": details}

    def handle_request(request):
        if "voiceqa" not in request.headers["User-Agent"]:
            request.reply(status=403)
        elif "public-api" in request.path and "mendeley-public" not in request.headers["Accept"]:
            request.reply(status=406)
        elif "/folders/" in request.path:
            directory_ids = {path.parent.name[0] for path in files.values()}
            request.reply(
                json.dumps(
                    [{"id": directory_id} for directory_id in sorted(directory_ids)]
                ).encode()
            )
        elif match := re.search(r"folder_id=(\w)", request.path):
            keys = [key for key in files if files[key].parent.name[0] == match[1]]
            request.reply(json.dumps([describe_file(key) for key in keys]).encode())
        else:
            start = int(re.search(r"\d+", request.headers["Range"])[0])
            server.range_starts.append(start)
            body = files[request.path[1:]].read_bytes()
            fault = server.faults.pop(0) if server.faults else None
            if fault in ("no ranges", "busy"):
                request.reply(body, 503 if fault == "busy" else 200)
            else:
                body = body[start:][::-1] if fault == "corrupt" else body[start:]
                request.reply(body, 206, 1000 if fault == "truncated" else None)

    with serve_http(handle_request) as server:
        yield server


def test_the_download_retries_resumes_verifies_and_is_done_once(recipe, download_server):
    def run_stage_1(*faults, expect_failure):
        download_server.faults = list(faults)
        download_server.range_starts = []
        return recipe.run(
            "--stop_stage",
            1,
            expect_failure=expect_failure,
            PVQD_SERVER=download_server.url,
            no_proxy="*",
        )

    assert "To fetch it by hand" in run_stage_1(None, *["truncated"] * 4, expect_failure=True)
    assert "checksum" in run_stage_1(None, "corrupt", "corrupt", expect_failure=True)
    assert download_server.range_starts == [4000, 0, 0]
    run_stage_1("truncated", "no ranges", "busy", "corrupt", expect_failure=False)
    assert [utterance.id for utterance in read_prepared_data(recipe).utterances] == MATCHED_IDS
    run_stage_1(expect_failure=False)
    assert download_server.range_starts == []


def test_the_controls_are_downloaded_and_a_fixed_subset_of_utterances_is_selected(
    recipe, corpus, tmp_path
):
    root = tmp_path / "speechocean762"
    lines = {"wav.scp": "", "utt2spk": "", "spk2age": ""}
    for speaker in ("0001", "4242"):  # the second is not in the recipe's list of speakers
        lines["spk2age"] += f"{speaker}\t6\n"
        for name in (f"0{speaker}{index:04d}" for index in (9, 1, 5, 3)):
            write_audio(root / f"WAVE/{name}.WAV", np.linspace(0, 1, 800))
            lines["wav.scp"] += f"{name}\tWAVE/{name}.WAV\n"
            lines["utt2spk"] += f"{name} {speaker}\n"
    for name, text in lines.items():
        write_text(root / "train" / name, text)
    archive = Path(shutil.make_archive(root, "gztar", tmp_path, root.name)).read_bytes()
    with serve_http(lambda request: request.reply(archive)) as server:
        options = {"PVQD": corpus, "OPENSLR_SERVER": server.url, "no_proxy": "*"}
        for _ in range(2):
            recipe.run("--conf", "conf/default.yaml", "--stop_stage", 1, **options)
    assert server.paths == ["/resources/101/speechocean762.tar.gz"]
    controls = read_datadir(recipe.path / "data/controls/speechocean762", 1)
    assert [utterance.path.stem for utterance in controls.utterances] == [
        "000010001",
        "000010003",
        "000010005",
    ]
    assert controls.visits["age"].tolist() == [6]


def test_the_real_corpus_gives_tables_1_and_2(recipe, corpora, tiny_hubert):
    # Praat takes minutes on a whole corpus; test_toolkit.py covers what it is used for.
    recipe.write("conf/data.yaml", recipe.read("conf/data.yaml").partition("baselines:")[0])
    recipe.run("--stop_stage", 2, PVQD=corpora / "pvqd")
    data = read_prepared_data(recipe)
    assert len(data.patients) == 234
    assert data.compute_labels().notna().all().all()
    assert data.compute_labels().loc["BL01", ["grade", "capev_severity"]].tolist() == pytest.approx(
        [2 / 3, 14.5]
    )
    grades = data.ratings.query("scale == 'grade'")
    assert compute_inter_rater_icc(grades) == pytest.approx(0.91, abs=0.015)
    assert compute_label_variance(grades).mean() == pytest.approx(0.069, abs=0.005)

    speech, vowel = (read_splits(recipe.path / "data", subset) for subset in ("speech", "vowel"))
    assert [len(split.patients) for split in speech.values()] == [143, 43, 48]
    assert all(vowel[split].patients <= speech[split].patients for split in speech)

    # Two of Table 2's rows, on /a/, with a random encoder: this tests the layout, not accuracy.
    recipe.write("conf/proposal.yaml", recipe.read("conf/proposal.yaml").replace("speech, ", ""))
    tables = recipe.read("conf/tables.yaml")
    recipe.write("conf/tables.yaml", re.sub(r"(?s) +- label: OAPVNet.*", "", tables))
    recipe.run("--stage", 3, "--stop_stage", 4, "--table", 2, "--ssl_model", tiny_hubert)
    recipe.run("--stage", 5, "--table", 2)  # the experiment's record names the encoder
    report = recipe.read("exp/RESULTS.md")
    assert re.search(r"\| PVQD-S \| \d+ \(945\) \| 143 \(180\) \|", report)
    assert re.search(r"\| wav2vec2 \| \S+ ±\S+ \(0.422\) \| \S+ \(0.663\) \|", report)
    assert "MSE minus that of wav2vec2 + FFNet" in report
    assert "tiny hubert layer 12; frozen; one split" in report


def test_linked_subdirectories_are_read_despite_link_cycles(recipe, corpus, tmp_path):
    for name in ("Audio Files", "Ratings Spreadsheets"):
        target = (corpus / name).rename(tmp_path / f"moved {name}")
        (corpus / name).symlink_to(target)
        (target / "corpus").symlink_to(corpus)
    (corpus / "self").symlink_to("self")
    recipe.run("--stop_stage", 1, PVQD=corpus)
    assert [utterance.id for utterance in read_prepared_data(recipe).utterances] == MATCHED_IDS
