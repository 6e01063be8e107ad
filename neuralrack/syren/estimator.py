"""SYREN as a scikit-learn classifier."""

import warnings
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from .._util.arrays import Floats
from .network import Recognition, SyrenNetwork, compute_firings, train_network
from .training import SyrenSettings


@dataclass(eq=False, repr=False)
class Syren(SyrenSettings, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier of utterances by their formant transitions.

    A track is an array of shape (slices, formants) in Hz, with a slice every 5 ms and NaN where a
    formant is absent. Tracks may differ in both dimensions.

    Parameters
    ----------
    rate : float, default=0.002
        The initial learning rate, from 1e-6 to 0.02. Cycle n uses ``rate / (1 + n / 20)``.
    cycles : int, default=60
        The maximum number of passes over the training set. Training stops earlier if a pass
        updates no weight, or if the classes overlap.
    spread : float, default=1.0
        How far an update extends to nearby frequencies and transition rates, from 0 to 3.
        0 is the paper's rule.
    random_state : int or None, default=0
        The seed of the presentation order.
    veto : bool, default=True
        Whether recognition uses the veto network. It may be changed after fitting.

    Attributes
    ----------
    classes_ : ndarray of shape (labels,)
        The label of each node.
    network_ : SyrenNetwork
        The fitted weights, thresholds and vetoes.

    Examples
    --------
    >>> rising, falling = np.linspace([900], [1500], 30), np.linspace([1500], [900], 30)
    >>> Syren().fit([rising, falling], ["up", "down"]).predict([falling + 40]).tolist()
    ['down']
    """

    veto: bool = True

    def fit(self, tracks: Iterable[Floats], labels: Iterable[Hashable]) -> Self:
        """Train one adaptive node per label, then set the veto network.

        Parameters
        ----------
        tracks : iterable of array-like of shape (slices, formants)
        labels : iterable of hashable
            One per track, with at most 2,000 distinct values.

        Returns
        -------
        self
        """
        self.network_ = train_network(compute_firings(tracks), list(labels), self)
        return self

    def recognise(self, tracks: Iterable[Floats]) -> list[Recognition]:
        """Compute every node's response to each track.

        Parameters
        ----------
        tracks : iterable of array-like of shape (slices, formants)

        Returns
        -------
        list of Recognition
            One per track, with the nodes in the order of `classes_`.
        """
        check_is_fitted(self)
        return [self.network_.recognise(firings, self.veto) for firings in compute_firings(tracks)]

    def predict(self, tracks: Iterable[Floats]) -> NDArray[Any]:
        """Classify each track by the unblocked node with the most evidence.

        Parameters
        ----------
        tracks : iterable of array-like of shape (slices, formants)

        Returns
        -------
        ndarray of shape (tracks,)

        Warns
        -----
        UserWarning
            If no node fires for a track, so that its label is a guess.
        """
        results = self.recognise(tracks)
        if guesses := [index for index, result in enumerate(results) if result.is_guess]:
            cause = f"no node fired for {len(guesses)} of the tracks (first: track {guesses[0]})"
            warnings.warn(f"{cause}: their labels are guesses", stacklevel=2)
        return self.classes_[[result.node for result in results]]

    @property
    def classes_(self) -> NDArray[Any]:
        """The label of each node."""
        labels = self.network_.labels
        if len(set(map(type, labels))) == 1 and np.isscalar(labels[0]):
            return np.array(labels)
        return np.fromiter(labels, object)  # NumPy would turn 1 into "1", and a tuple into a row

    def save(self, path: Path | str) -> None:
        """Write the fitted model to an .npz file.

        Parameters
        ----------
        path : Path or str

        Raises
        ------
        InputError
            If a label is not text, a number, None or a tuple of those.
        """
        check_is_fitted(self)
        self.network_.save(path)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read a model that `save` or ``neuralrack syren train`` wrote.

        Parameters
        ----------
        path : Path or str

        Returns
        -------
        Syren
            Fitted, with ``veto=True``.
        """
        network = SyrenNetwork.load(path)
        syren = cls(**vars(network.training))
        syren.network_ = network
        return syren
