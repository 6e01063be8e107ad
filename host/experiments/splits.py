"""Hold-out splits, for the experiments, the phone labeller and SYREN."""

from collections.abc import Sequence

import numpy as np

from neuralrack._util.arrays import Indices

type Split = tuple[Indices, Indices]  # the training indices and the test indices


def assign_round_robin(fold_count: int, strata: Sequence[str], order: Indices) -> Indices:
    """Return each item's fold. Items are sorted by stratum and `order`, and assigned in turn."""
    # StratifiedKFold rejects data in which every stratum has fewer items than there are folds.
    return np.lexsort((order, np.array(strata))).argsort() % fold_count


def make_splits(fold_indices: Indices) -> list[Split]:
    """Return a split that tests each fold. Items of the fold -1 are only trained on."""
    # Importing scikit-learn for its PredefinedSplit would take a second and 70 MB.
    folds = np.unique(fold_indices[fold_indices >= 0])
    return [(np.flatnonzero(fold_indices != f), np.flatnonzero(fold_indices == f)) for f in folds]
