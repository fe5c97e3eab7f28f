"""Assign the items to the raters, and order each rater's playlist."""

import math
import secrets
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from voiceqa.errors import VoiceqaError
from voiceqa.listening_test.models import Presentation

# The distance between an item's two presentations, as a fraction of the playlist.
REPEAT_DISTANCE_RANGE = (0.3, 0.7)
# Without digits and vowels, an id doesn't resemble a patient's id or a word by chance.
_ID_ALPHABET = "bcdfghjkmnpqrstvwxz"
_ID_LENGTH = 16


def generate_id() -> str:
    """Return a random id. It is not seeded, so the seed doesn't unblind a file's name."""
    return "".join(secrets.choice(_ID_ALPHABET) for _ in range(_ID_LENGTH))


def build_playlists(
    patients: Sequence[Hashable],
    raters: Sequence[str],
    raters_per_item: int,
    repeat_fraction: float,
    seed: int,
) -> dict[str, tuple[Presentation, ...]]:
    """Build each rater's playlist, in which no two consecutive items are one patient's.

    Args:
        patients: The patient of each item.
        raters: Their names.
        raters_per_item: From 1 to `len(raters)`.
        repeat_fraction: The fraction of a rater's items that is presented twice, rounded up.
        seed: Determines the assignment and the orders.

    Raises:
        VoiceqaError: If a rater gets no items, or too many of one patient.
    """
    assignment_rng, *order_rngs = np.random.default_rng(seed).spawn(1 + len(raters))
    assignments = _assign_items(patients, len(raters), raters_per_item, assignment_rng)
    playlists = {}
    for rater, item_indices, rng in zip(raters, assignments, order_rngs, strict=True):
        counts = Counter(patients[index] for index in item_indices)
        if not counts:
            raise VoiceqaError(f"rater {rater} would get no items; increase --raters_per_item")
        if 2 * max(counts.values()) > len(item_indices) + 1:
            raise VoiceqaError(
                f"{max(counts.values())} of the {len(item_indices)} items of rater {rater} are one "
                "patient's, so some would be consecutive; add recordings of other patients"
            )
        repeated = _select_repeats(item_indices, patients, repeat_fraction, rng)
        order = _separate_patients(_shuffle_items(item_indices, repeated, rng), patients)
        trials: Counter[int] = Counter()
        playlist = []
        for index in order:
            trials[index] += 1
            playlist.append(Presentation(id=generate_id(), item_index=index, trial=trials[index]))
        playlists[rater] = tuple(playlist)
    return playlists


def _assign_items(
    patients: Sequence[Hashable], rater_count: int, raters_per_item: int, rng: np.random.Generator
) -> list[list[int]]:
    """Return each rater's item indices, balanced in count and in how often two raters overlap.

    All of a patient's items get the same raters, so that their bias cancels in a change.
    """
    indices_by_patient = defaultdict(list)
    for index, patient in enumerate(patients):
        indices_by_patient[patient].append(index)
    groups = sorted(indices_by_patient.values(), key=lambda group: (-len(group), rng.random()))
    assignments: list[list[int]] = [[] for _ in range(rater_count)]
    overlaps = np.zeros((rater_count, rater_count), int)
    for group in groups:
        selected: list[int] = []
        for _ in range(raters_per_item):
            costs = {
                rater: (len(assignments[rater]), overlaps[rater, selected].sum(), rng.random())
                for rater in range(rater_count)
                if rater not in selected
            }
            selected.append(min(costs, key=costs.__getitem__))
        overlaps[np.ix_(selected, selected)] += len(group)
        for rater in selected:
            assignments[rater] += group
    return assignments


def _select_repeats(
    item_indices: list[int], patients: Sequence[Hashable], fraction: float, rng: np.random.Generator
) -> set[int]:
    """Select the items to repeat. Fewer are selected only if a patient can't be separated."""
    repeat_count = math.ceil(round(fraction * len(item_indices), 9))
    counts = Counter(patients[index] for index in item_indices)
    repeated: set[int] = set()
    candidates = rng.permutation(item_indices).tolist()
    for index in candidates * 2:  # other patients' repeats may make room for a skipped item
        is_separable = 2 * counts[patients[index]] <= len(item_indices) + len(repeated)
        if len(repeated) < repeat_count and is_separable and index not in repeated:
            repeated.add(index)
            counts[patients[index]] += 1
    return repeated


def _shuffle_items(
    item_indices: list[int], repeated: set[int], rng: np.random.Generator
) -> list[int]:
    """Shuffle the items, with a second copy of each of `repeated` far from the first."""
    entries = []
    for index in item_indices:
        position = rng.random()
        entries.append((position, index))
        if index in repeated:
            entries.append(((position + rng.uniform(*REPEAT_DISTANCE_RANGE)) % 1, index))
    return [index for _, index in sorted(entries)]


def _separate_patients(item_indices: list[int], patients: Sequence[Hashable]) -> list[int]:
    """Reorder locally, so that consecutive items are different patients'."""
    remaining = list(item_indices)
    counts = Counter(patients[index] for index in remaining)
    max_count = max(counts.values())
    order: list[int] = []
    while remaining:
        # A patient who has most of the remaining items needs every second position from here on.
        majority = counts.most_common(1)[0] if 2 * max_count > len(remaining) else None
        if majority and 2 * majority[1] > len(remaining):
            index = next(index for index in remaining if patients[index] == majority[0])
        else:
            index = next(
                index for index in remaining if not order or patients[index] != patients[order[-1]]
            )
        remaining.remove(index)
        counts[patients[index]] -= 1
        order.append(index)
    return order
