"""The rack as scikit-learn estimators."""

from typing import Any, Self

from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

from neuralrack import InputError
from neuralrack._util.arrays import Floats, Indices

from ..preparation import resample_rows
from ..run import train
from .base import BaseMap, document_parameters
from .incremental import IncrementalTrainer
from .validation import convert_training_table


@document_parameters
class RackSOM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseMap):  # type: ignore[misc]
    """A self-organising map, trained on the emulated rack.

    `X` is an array, a sparse matrix or a data frame of shape (rows, columns), in which NaN marks a
    missing value. A frame's text and `category` columns are encoded.
    Neurons are numbered in row-major order.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    weights_ : uint8 array of shape (*shape, order)
        The bytes on the cards.
    cluster_centers_ : array of shape (neurons, order)
        The weights in the data's units.
    labels_ : array of shape (rows,)
        The winner of each row of `fit`.
    stats_ : dict
        The rack's counters.
    run_ : Run
        The trained map with its scaling and resolved settings.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).random((500, 3))
    >>> som = RackSOM(shape=(4, 6)).fit(X)
    >>> som.weights_.shape, som.cluster_centers_.shape, som.predict(X).shape
    ((4, 6, 3), (24, 3), (500,))
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Run the whole training schedule.

        Parameters
        ----------
        X : array-like of shape (rows, order)
        y : ignored
            `calibrate` labels the map.
        sample_weight : array-like of shape (rows,), optional
            Each row is presented in proportion to its weight.
        """
        encoded, settings = convert_training_table(self, X), self._get_settings()
        run = train(encoded.table, settings, schema=encoded.schema, sample_weight=sample_weight)
        self._store_run(run, X, encoded)
        self._warn_if_clipped(self.stats_["clipped_values"], encoded.table)
        return self

    def partial_fit(self, X: Any, y: Any = None, *, passes: int | None = None) -> Self:
        """Continue the training schedule, and discard any labels.

        The first call fixes the settings and the scaling. Past the schedule's end, training
        continues at its last radius and gain.

        Parameters
        ----------
        X : array-like of shape (rows, order)
        y : ignored
        passes : int, optional
            The number of presentations. By default each row is presented once.
        """
        if self.__sklearn_is_fitted__():
            table = self._validate_table(X)
            clipped_count = self._trainer.train(table, passes)
        else:
            encoded = convert_training_table(self, X)
            table, settings = encoded.table, self._get_settings()
            trainer = IncrementalTrainer.create_untrained(table, settings, encoded.schema)
            clipped_count = trainer.train(table, passes)
            self._store_run(trainer.run, X, encoded)
        self._warn_if_clipped(clipped_count, table)
        return self

    def predict(self, X: Any) -> Indices:
        """Return each row's winner, as an array of shape (rows,)."""
        return self.winners(X)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Indices:
        """Fit the map to `X`, and return each row's winner."""
        return self.fit(X, y, sample_weight).labels_.copy()

    def transform(self, X: Any) -> Floats:
        """Compute each row's distance to every neuron.

        Returns
        -------
        array of shape (rows, neurons)
            In byte levels and by the map's `search`. Values are not clipped to the trained range.
        """
        return self.run_.compute_unclipped_distances(self._validate_table(X))

    def score_samples(self, X: Any) -> Floats:
        """Score how well the map represents each row. Outliers score lowest.

        Returns
        -------
        array of shape (rows,)
            Minus the unclipped Euclidean distance to the winner, in the training columns'
            standard deviations.
        """
        table = self._validate_table(X)
        return -self.run_.compute_winner_distances(table, self.run_.winners(table, self.n_jobs))

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean of `score_samples`: higher is better, whatever the columns' units."""
        return float(self.score_samples(X).mean())

    @property
    def labels_(self) -> Indices:
        """The winner of each row of `fit`. It is computed on first use, and is not saved."""
        if (winners := self.run_.training_winners) is None:
            raise AttributeError("labels_ is set by fit; after load or partial_fit, call predict")
        return winners.resolve()

    @property
    def _n_features_out(self) -> int:
        return self.run_.lattice.neuron_count


@document_parameters
class RackSOMClassifier(ClassifierMixin, BaseMap):  # type: ignore[misc]
    """A self-organising map that labels each neuron with the commonest class that it wins.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : array
        The distinct labels, sorted. The other attributes are those of `RackSOM`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the map on `X`, then label its neurons from `y`.

        Parameters
        ----------
        X : array-like of shape (rows, order)
        y : array-like of shape (rows,)
        sample_weight : array-like of shape (rows,), optional
            Each row is presented, and votes, in proportion to its weight.
        """
        encoded, labels = convert_training_table(self, X), column_or_1d(y, warn=True)
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        table, settings = encoded.table, self._get_settings()
        if len(labels) != table.shape[0]:
            raise InputError(
                f"expected a label for each of {table.shape[0]:,} vectors, got {labels.shape}"
            )
        run = train(table, settings, schema=encoded.schema, sample_weight=sample_weight)
        assert run.training_winners is not None
        rows = slice(None) if sample_weight is None else resample_rows(sample_weight, table.shape)
        run = run.calibrate(run.training_winners.resolve()[rows], labels[rows])
        self._store_run(run, X, encoded)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the label of each row's winner."""
        return self.classify(X)

    def predict_proba(self, X: Any) -> Floats:
        """Estimate each row's class probabilities from the examples at and around its winner.

        Returns
        -------
        array of shape (rows, classes)
            In the order of `classes_`. Each row's largest is the class that `predict` gives.
        """
        winners = self.winners(X)
        return self.run_.class_shares[winners]

    @property
    def classes_(self) -> NDArray[Any]:
        """The distinct labels, sorted."""
        return self._labelling.classes
