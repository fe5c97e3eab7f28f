import math
from collections import Counter
from itertools import combinations, pairwise

import numpy as np
import pytest

from voiceqa.errors import VoiceqaError
from voiceqa.listening_test.playlists import build_playlists


def list_orders(*arguments):
    playlists = build_playlists(*arguments).values()
    return [[presentation.item_index for presentation in playlist] for playlist in playlists]


def test_a_patients_items_are_never_consecutive():
    rng = np.random.default_rng(0)
    for seed in range(300):
        patients = rng.integers(0, rng.integers(1, 6), rng.integers(1, 12)).tolist()
        fraction = rng.choice([0, 0.2, 1])
        if 2 * max(Counter(patients).values()) > len(patients) + 1:
            with pytest.raises(VoiceqaError, match="one patient's"):
                build_playlists(patients, ["A"], 1, fraction, seed)
            continue
        (order,) = list_orders(patients, ["A"], 1, fraction, seed)
        assert all(patients[first] != patients[second] for first, second in pairwise(order))
        assert set(order) == set(range(len(patients)))
        assert len(order) <= len(patients) + math.ceil(fraction * len(patients))


def test_each_rater_has_their_own_seeded_order_with_distant_repeats():
    arguments = ([index // 2 for index in range(100)], ["A", "B"], 2, 0.2)
    first, second = list_orders(*arguments, 7)
    assert [first, second] == list_orders(*arguments, 7) != list_orders(*arguments, 8)
    assert first != second
    assert Counter(Counter(first).values()) == {1: 80, 2: 20}
    distances = [index - first.index(item) for index, item in enumerate(first)]
    assert min(filter(None, distances)) >= 20


def test_a_split_is_balanced_and_keeps_a_patient_with_the_same_raters():
    patients = [index // 2 for index in range(200)]
    orders = [set(order) for order in list_orders(patients, list("ABCDE"), 3, 0, 0)]
    assert set(Counter(index for order in orders for index in order).values()) == {3}
    assert {len(order) for order in orders} == {120}
    assert all(index ^ 1 in order for order in orders for index in order)
    assert min(len(first & second) for first, second in combinations(orders, 2)) >= 50
