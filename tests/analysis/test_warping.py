from functools import cache

import numpy as np
import pytest

from neuralrack import InputError
from neuralrack.analysis.warping import find_nearest_templates, warped_distances


def compute_recursively(first, second, absent_cost):
    @cache
    def compute_total(i, j):
        if min(i, j) < 0:
            return 0 if i == j else np.inf
        one_absent = np.isnan(first[i]) != np.isnan(second[j])
        cost = np.nansum(np.abs(first[i] - second[j])) + absent_cost * one_absent.sum()
        return min(
            compute_total(i - 1, j) + cost,
            compute_total(i, j - 1) + cost,
            compute_total(i - 1, j - 1) + 2 * cost,
        )

    return compute_total(len(first) - 1, len(second) - 1) / (len(first) + len(second))


def test_distances_of_a_small_example():
    rise, slow_rise, fall = [[0], [4]], [[0], [0], [4], [4]], [[4], [1]]
    # Against the fall: 2 * |0 - 4|, then |0 - 1| and |4 - 1|, over 2 + 2 frames; or 8 + 0 + 3.
    assert warped_distances([rise], [slow_rise, fall]).tolist() == [[0, 11 / 4]]
    assert find_nearest_templates([rise, fall], [fall, slow_rise, rise]).tolist() == [1, 0]


def test_distances_match_the_recursion_with_absent_values():
    rng = np.random.default_rng(0)
    sequences = [rng.normal(size=(rng.integers(1, 14), 3)) for _ in range(200)]
    for sequence in sequences:
        sequence[rng.random(sequence.shape) < 0.2] = np.nan
    expected = [[compute_recursively(q, t, 0.7) for t in sequences] for q in sequences[:2]]
    np.testing.assert_allclose(warped_distances(sequences[:2], sequences, 0.7), expected, 1e-5)


@pytest.mark.parametrize(
    ("templates", "message"),
    [
        ([], "must not be empty"),
        ([np.zeros((0, 2))], r"non-empty .* got \(0, 2\)"),
        ([np.zeros((3, 1))], "of one order"),
        ([[[np.inf, 0]]], "infinite"),
    ],
)
def test_invalid_templates_are_rejected(templates, message):
    with pytest.raises(InputError, match=message):
        warped_distances([np.zeros((3, 2))], templates)
