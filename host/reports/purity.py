"""Purity, beside what it would be if the map carried no information about the labels."""

import numpy as np

from neuralrack.analysis.labelling import Labelling


def compute_purity_baselines(labelling: Labelling) -> dict[str, float | None]:
    """Return the commonest label's share, and the purity after one seeded shuffle of the labels.

    Both are None without the examples' votes, which codebooks and run files of format 1 lack.
    """
    if not len(labelling.votes):
        return {"purity_baseline": None, "purity_shuffled": None}
    neurons, codes = np.repeat(labelling.votes[:, :2], labelling.votes[:, 2], axis=0).T
    class_count = len(labelling.classes)
    keys = neurons * class_count + np.random.default_rng(0).permutation(codes)
    pairs, counts = np.unique(keys, return_counts=True)
    largest = np.zeros(len(labelling.hits), np.int64)
    np.maximum.at(largest, pairs // class_count, counts)
    return {
        "purity_baseline": labelling.majority_share,
        "purity_shuffled": float(largest.sum() / len(codes)),
    }


def format_purity(labelling: Labelling) -> str:
    """Return a clause with the purity and, if it is known, the majority baseline."""
    share = labelling.majority_share
    baseline = "" if share is None else f" (baseline {share:.1%}, for the commonest label alone)"
    count = labelling.hits.sum()
    return f"{labelling.purity:.1%} of {count:,} examples have their winner's label{baseline}"


def describe_purity(labelling: Labelling) -> str:
    baseline, shuffled = compute_purity_baselines(labelling).values()
    if baseline is None:
        return "Purity and its baseline need labelled data: give it as INPUT."
    return (
        f"Purity {labelling.purity:.1%}, against a baseline of {baseline:.1%} for the commonest "
        f"label alone, and {shuffled:.1%} with the labels shuffled. It is the share of the "
        f"{labelling.hits.sum():,} labelled vectors that have their winner's label."
    )
