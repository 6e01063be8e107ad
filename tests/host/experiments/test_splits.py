import numpy as np

from neuralrack.host.experiments.splits import assign_round_robin, make_splits


def test_round_robin_spreads_strata_that_are_smaller_than_the_fold_count():
    assert assign_round_robin(5, list("abab"), np.array([3, 0, 1, 2])).tolist() == [1, 2, 0, 3]


def test_each_fold_is_tested_once_and_fold_minus_one_never():
    splits = make_splits(np.array([1, -1, 0, 1]))
    assert [[part.tolist() for part in split] for split in splits] == [
        [[0, 1, 3], [2]],
        [[1, 2], [0, 3]],
    ]
