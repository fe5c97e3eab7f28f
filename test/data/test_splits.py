import numpy as np
import pandas as pd
import pytest

from voiceqa.data.splits import require_disjoint_patients, split_patients
from voiceqa.errors import VoiceqaError


def make_patients(count, seed=0):
    rng = np.random.default_rng(seed)
    table = {"site": rng.choice(list("ABC"), count), "label": rng.integers(0, 19, count) / 6}
    return pd.DataFrame(table, index=[f"p{index}" for index in range(count)])


def test_every_patient_is_in_exactly_one_split():
    for count in range(3, 80):
        splits = split_patients(make_patients(count, count), [180, 54, 60], [count])
        assert all(splits)
        assert sorted(name for split in splits for name in split) == sorted(
            make_patients(count).index
        )


@pytest.mark.parametrize("seed", range(10))
def test_splits_have_the_paper_sizes_and_are_stratified_by_label_and_site(seed):
    table = make_patients(294, seed)
    splits = split_patients(table, [180, 54, 60], [seed])
    assert [len(split) for split in splits] == [180, 54, 60]
    for split in splits:
        selected = table.loc[sorted(split)]
        assert selected["label"].mean() == pytest.approx(table["label"].mean(), abs=0.07)
        expected = table["site"].value_counts(normalize=True) * len(split)
        assert (selected["site"].value_counts() - expected).abs().max() <= 2


def test_splits_are_determined_by_the_seed():
    first, repeated, reseeded = (
        split_patients(make_patients(100), [1] * 5, [seed]) for seed in (1, 1, 2)
    )
    assert first == repeated
    assert len(first[0] & reseeded[0]) < 10


def test_too_few_patients_and_data_leakage_are_rejected():
    with pytest.raises(VoiceqaError, match="too few"):
        split_patients(make_patients(2), [1, 1, 1], [0])
    with pytest.raises(VoiceqaError, match="patient b is in train and test"):
        require_disjoint_patients({"train": {"a", "b"}, "dev": {"c"}, "test": {"b"}})
