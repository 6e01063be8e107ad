"""The veto recognition network, which is set after training to block false alarms."""

from typing import NamedTuple, Self

import numpy as np

from .._util.arrays import Flags, Floats, Indices

_THRESHOLD_FRACTION = 0.95  # of a node's lowest evidence on its own training utterances
_MIN_THRESHOLD = 1e-3  # an idle node must not count as firing


class VetoNetwork(NamedTuple):
    thresholds: Floats  # [node]: the evidence at which it fires
    enabled: Flags  # [blocking node, blocked node]

    @classmethod
    def from_evidence(cls, evidence: Floats, nodes: Indices) -> Self:
        """Build from the training set's `evidence`, [utterance, node], and target `nodes`.

        A node that misfires on a syllable is blocked by that syllable's node, unless that one
        misfires in return. So no veto blocks the target node of a training utterance.
        """
        by_class = [evidence[nodes == node] for node in range(evidence.shape[1])]
        minima = np.array([rows[:, node].min() for node, rows in enumerate(by_class)])
        thresholds = np.maximum(_THRESHOLD_FRACTION * minima, _MIN_THRESHOLD)
        fires_on = np.array([(rows >= thresholds).any(axis=0) for rows in by_class])
        return cls(thresholds, fires_on & ~fires_on.T)

    def find_blocked(self, fired: Flags) -> Flags:
        """Which nodes are vetoed by a node in `fired`."""
        return np.asarray(self.enabled[fired].any(axis=0))
