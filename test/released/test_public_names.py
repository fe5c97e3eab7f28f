"""The Python names that the user docs show or that users' recipes import must not change."""

import dataclasses
import inspect
from pkgutil import resolve_name

import pytest

import voiceqa

CONSTANTS_AND_TYPES = [
    "voiceqa:VoiceqaError",
    "voiceqa.audio.io:AUDIO_SUFFIXES",
    "voiceqa.audio.io:Waveform",
    "voiceqa.data.datadir:RATING_COLUMNS",
    "voiceqa.data.scales:CAPEV",
    "voiceqa.data.scales:GRBAS",
    "voiceqa.downloading:DownloadError",
    "voiceqa.errors:VoiceqaError",
]
# Each callable's number of positional arguments, and the keywords that callers add to those.
CALLS = {
    "voiceqa:Assessor": (0, "model allow_code"),
    "voiceqa:Assessor.assess": (2, "sample_rate channel segments acoustics"),
    "voiceqa:Assessor.assess_each": (2, "sample_rate channel segments acoustics"),
    "voiceqa:Assessor.compare": (3, "sample_rate channel segments acoustics"),
    "voiceqa:Assessor.embed": (2, "sample_rate channel segments"),
    "voiceqa.audio.io:write_audio": (2, ""),
    "voiceqa.audio.synthesis:babble": (3, ""),
    "voiceqa.audio.synthesis:random_voice": (2, ""),
    "voiceqa.audio.synthesis:record": (2, ""),
    "voiceqa.audio.synthesis:sustain": (4, ""),
    "voiceqa.data.composing:vowel_in_name": (1, ""),
    "voiceqa.data.controls:unrated_speakers": (3, ""),
    "voiceqa.data.csv_files:format_csv": (1, ""),
    "voiceqa.data.datadir:Corpus": (0, "name scales note"),
    "voiceqa.data.datadir:Corpus.require_scales": (2, ""),
    "voiceqa.data.datadir:DataDir": (4, ""),
    "voiceqa.data.datadir:Utterance": (3, "patient visit task"),
    "voiceqa.data.datadir:read_datadir": (1, "made_by_stage"),
    "voiceqa.data.download:RemoteFile": (4, ""),
    "voiceqa.data.download:download": (1, ""),
    "voiceqa.data.download:fetch_json": (2, ""),
    "voiceqa.data.kaldi_text:kaldi_id": (1, ""),
    "voiceqa.data.kaldi_text:read_pairs": (1, ""),
    "voiceqa.data.merging:prepare": (1, ""),
    "voiceqa.data.spreadsheets:Row.rating": (4, ""),
    "voiceqa.data.spreadsheets:read_rows": (3, ""),
    "voiceqa.data.table_corpus:prepare": (1, ""),
    "voiceqa.data.waveforms:load_waveform": (1, ""),
    "voiceqa.downloading:stream_bytes": (2, ""),
    "voiceqa.errors:raise_problems": (2, ""),
    "voiceqa.files:file_sha256": (1, ""),
    "voiceqa.files:read_text": (1, ""),
    "voiceqa.files:write_text": (2, ""),
    "voiceqa.text:normalise": (1, ""),
}
# Recipes construct these with positional arguments, so the order is public too.
LEADING_FIELDS = {
    "voiceqa.data.datadir:Corpus": "name scales note classes",
    "voiceqa.data.datadir:DataDir": "corpus utterances visits ratings",
    "voiceqa.data.datadir:Utterance": "id recording path patient visit task",
    "voiceqa.data.download:RemoteFile": "url path size sha256",
}
ATTRIBUTES = {
    "voiceqa:Assessment": "file status ok tasks ratings outputs grbas predicted_class "
    "probabilities speech_seconds vowel_seconds snr_db notes model variation acoustics "
    "acoustic_notes",
    "voiceqa:Change": "before after change variation",
    "voiceqa:Comparison": "before after status ok tasks changes notes model acoustics",
    "voiceqa:Rating": "value low high",
    "voiceqa.data.spreadsheets:Row": "cells place",
}


def get_field_names(dataclass_type):
    return [field.name for field in dataclasses.fields(dataclass_type)]


@pytest.mark.parametrize("name", CONSTANTS_AND_TYPES)
def test_public_constant_or_type_is_importable(name):
    assert resolve_name(name)


@pytest.mark.parametrize("name", CALLS)
def test_public_callable_accepts_the_released_arguments(name):
    positional_count, keywords = CALLS[name]
    signature = inspect.signature(resolve_name(name))
    # Raises TypeError on an unknown keyword or a new required parameter.
    signature.bind(*[None] * positional_count, **dict.fromkeys(keywords.split()))


@pytest.mark.parametrize("name", LEADING_FIELDS)
def test_public_dataclass_retains_its_field_order(name):
    expected = LEADING_FIELDS[name].split()
    assert get_field_names(resolve_name(name))[: len(expected)] == expected


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_public_dataclass_retains_its_attributes(name):
    dataclass_type = resolve_name(name)
    actual = {*get_field_names(dataclass_type), *dir(dataclass_type)}
    assert set(ATTRIBUTES[name].split()) <= actual


def test_public_constants_retain_their_values():
    rating_columns = resolve_name("voiceqa.data.datadir:RATING_COLUMNS")
    assert list(rating_columns) == ["visit", "scale", "rater", "trial", "value"]
    assert resolve_name("voiceqa.data.scales:GRBAS")["grade"] == (0, 3)
    assert resolve_name("voiceqa.data.scales:CAPEV")["capev_severity"] == (0, 100)
    assert voiceqa.VoiceqaError is resolve_name("voiceqa.errors:VoiceqaError")
