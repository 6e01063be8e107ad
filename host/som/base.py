"""What the map and the classifier share: queries, labels, files and plots."""

import warnings
from collections.abc import Sequence
from copy import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from neuralrack._util.arrays import Bytes, Floats, Indices
from neuralrack.analysis import hits, u_matrix
from neuralrack.analysis.labelling import Labelling
from neuralrack.analysis.segmentation import Segmentation, suggest_count

from ..io.exports import build_neuron_frame
from ..io.run_file import export_run, open_run
from ..reports.images import validate_image_shape
from ..reports.profiles import build_profile
from ..run import MapResult, Quality, Run
from ..settings import OPTIONS, Settings, get_values, make_options_class
from .frames import EncodedTable
from .incremental import IncrementalTrainer
from .summary import list_facts, render_html
from .validation import check_columns, convert_table, encode_for_run, get_column_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

# Any new sample has a few values outside the training range, and they need no warning.
_MAX_CLIPPED_FRACTION, _MAX_CLIPPED_COUNT = 0.1, 16
_Parameters = make_options_class(rack=None)  # scikit-learn forbids an object as a default


class RangeWarning(UserWarning):
    """Many values lay outside the range that the map was scaled to."""


def document_parameters[Class: type[Any]](estimator_class: Class) -> Class:
    """Replace `{parameters}` in a class's docstring with an entry for each option."""
    entries = []
    for name, option in OPTIONS.items():
        default = getattr(estimator_class, name)
        choices = f"{{{', '.join(map(repr, option.choices))}}}, " if option.choices else ""
        meaning = (
            f" None: {option.default_text}." if default is None and option.default_text else ""
        )
        entries.append(f"{name} : {choices}default={default!r}\n    {option.help}{meaning}")
    docstring = estimator_class.__doc__ or ""
    estimator_class.__doc__ = docstring.replace("{parameters}", "\n".join(entries))
    return estimator_class


def _create_axis() -> Axes:
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


class BaseMap(_Parameters, BaseEstimator):  # type: ignore[misc,valid-type]
    """The methods and attributes of a trained map."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_trainer")

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first")

    def _get_settings(self) -> Settings:
        return Settings(**get_values(self))

    def _store_run(self, run: Run, X: Any, encoded: EncodedTable) -> None:
        validate_data(self, X, skip_check_array=True)  # sets n_features_in_ and feature_names_in_
        self._column_names = get_column_names(X)
        if encoded.omission_notice:
            notices = encoded.omission_notice, *run.notices
            run = replace(run, omitted_columns=encoded.omitted_columns, notices=notices)
        self._trainer = IncrementalTrainer(run)

    def _validate_table(self, X: Any) -> Floats:
        self._check_fitted()
        if (table := encode_for_run(self._trainer.unflushed_run, X)) is not None:
            return table
        table = convert_table(self, X)
        check_columns(self, X, table.shape[1], self._column_names)
        return table

    def _warn_if_clipped(self, clipped_count: float, table: Floats) -> None:
        size = table.shape[0] * table.shape[1]  # a sparse matrix's `size` omits its zeros
        if clipped_count > max(_MAX_CLIPPED_FRACTION * size, _MAX_CLIPPED_COUNT):
            message = f"{clipped_count:,} of {size:,} values lay outside the map's range"
            warnings.warn(f"{message}, and were clipped", RangeWarning, stacklevel=3)

    @property
    def run_(self) -> Run:
        """The trained map with its scaling and resolved settings."""
        self._check_fitted()
        return self._trainer.run

    @property
    def weights_(self) -> Bytes:
        """The bytes on the cards, (*shape, order). To change them, give a copy as `init`."""
        view = self.run_.weights.view()
        view.flags.writeable = False
        return view

    @property
    def cluster_centers_(self) -> Floats:
        """The weights in the data's units, (neurons, order)."""
        return self.run_.centres

    @property
    def stats_(self) -> dict[str, float]:
        """The rack's counters, which docs/machine.md lists."""
        return self.run_.stats

    @property
    def neuron_labels_(self) -> NDArray[Any]:
        """Each neuron's label, in the map's shape."""
        return self._labelling.labels.reshape(self.run_.lattice.shape)

    @property
    def _labelling(self) -> Labelling:
        if (labelling := self.run_.labelling) is None:
            raise NotFittedError("The map has no labels: call calibrate(X, y) after training")
        return labelling

    def winners(self, X: Any) -> Indices:
        """Return each row's winner as a row-major index, in an array of shape (rows,)."""
        table = self._validate_table(X)
        nearest, clipped_count = self.run_.find_nearest(table, 1, self.n_jobs)
        self._warn_if_clipped(clipped_count, table)
        return np.asarray(nearest[0])

    def map(self, X: Any) -> MapResult:
        """Search the map once for all rows.

        Returns
        -------
        MapResult
            `winners`, `quality`, and `clipped_values`, the count outside the trained range.
        """
        return self.run_.map(self._validate_table(X), self.n_jobs)

    def quality(self, X: Any) -> Quality:
        """Measure the map on these rows.

        Returns
        -------
        Quality
            `quantisation_error`, the mean Euclidean distance to the winner in the data's units,
            and `topographic_error`, the fraction of rows whose two best neurons are not adjacent.
        """
        return self.map(X).quality

    def hits(self, X: Any) -> Indices:
        """Return the number of rows that each neuron wins, in the map's shape."""
        return hits(self.run_.lattice, self.winners(X))

    def u_matrix(self) -> Floats:
        """Return each neuron's mean distance to the adjacent ones, in byte levels."""
        return u_matrix(self.run_.lattice, self.run_.exact_weights.astype(np.float64))

    def calibrate(self, X: Any, y: Any) -> Self:
        """Label each neuron with the commonest label among the rows that it wins.

        Parameters
        ----------
        X : array-like of shape (rows, order)
        y : array-like of shape (rows,)
            A label that is "", None or NaN has no vote.
        """
        self._trainer = IncrementalTrainer(self.run_.calibrate(self.winners(X), y))
        return self

    def classify(self, X: Any) -> NDArray[Any]:
        """Return the label of each row's winner."""
        return self._labelling.classify(self.winners(X))

    @property
    def _segmentation(self) -> Segmentation:
        if (segmentation := self.run_.segmentation) is None:
            raise NotFittedError("The map has no segments: call cluster_neurons after training")
        return segmentation

    def _replace_run(self, **changes: Any) -> Self:
        self._trainer = IncrementalTrainer(replace(self.run_, **changes))
        return self

    def suggest_cluster_count(self) -> int:
        """Return the number of segments, from 2 to 12, that has the best silhouette."""
        return suggest_count(self.run_.create_segmenter().compute_silhouettes())

    def cluster_neurons(self, cluster_count: int | None = None, X: Any = None) -> Self:
        """Group the neurons into segments, numbered from 0 in decreasing order of size.

        Parameters
        ----------
        cluster_count : int, optional
            By default, that of `suggest_cluster_count`.
        X : array-like of shape (rows, order), optional
            Each neuron counts in proportion to the rows that it wins. The default is the rows of
            `fit`. Give `X` after `partial_fit` or for a codebook, or all neurons count equally.
        """
        run = self.run_ if X is None else self.run_.record_hits(self.winners(X))
        segmenter = run.create_segmenter()
        if cluster_count is None:
            cluster_count = suggest_count(segmenter.compute_silhouettes())
        return self._replace_run(segmentation=segmenter.segment_neurons(cluster_count))

    def name_clusters(self, names: Any) -> Self:
        """Name the segments. Results and plots then have the names instead of the numbers.

        Parameters
        ----------
        names : sequence of str, or dict
            A name for each segment, or new names for some of the current numbers or names.
        """
        return self._replace_run(segmentation=self._segmentation.rename(names))

    def predict_cluster(self, X: Any) -> NDArray[Any]:
        """Return each row's segment: its number, or its name after `name_clusters`."""
        return self._segmentation.classify(self.winners(X))

    @property
    def neuron_clusters_(self) -> NDArray[Any]:
        """Each neuron's segment, in the map's shape."""
        return self._segmentation.classify(slice(None)).reshape(self.run_.lattice.shape)

    def profile_clusters(self, X: Any = None) -> DataFrame:
        """Describe each segment in the data's units.

        Parameters
        ----------
        X : array-like of shape (rows, order), optional
            Without it, the means are estimated from the neurons and their training hits.

        Returns
        -------
        DataFrame
            For each segment: `rows`, `share`, `neurons`, and the mean of each element.
        """
        _ = self._segmentation
        return build_profile(self.run_, None if X is None else self._validate_table(X))

    def to_frame(self, X: Any = None) -> DataFrame:
        """Describe each neuron.

        Parameters
        ----------
        X : array-like of shape (rows, order), optional
            The rows that `hits` counts. The default is the rows of `fit`, if they are known.

        Returns
        -------
        DataFrame
            Indexed by neuron: its coordinates, any label and segment, its `hits`, and its weights
            in the data's units.
        """
        counts = self.run_.get_hits() if X is None else self.hits(X).ravel()
        return build_neuron_frame(self.run_, counts)

    def save(self, path: Path | str) -> None:
        """Write the map to a file.

        Parameters
        ----------
        path : path-like
            Its suffix selects a run file (.npz), a SOM_PAK codebook (.cod) or a table (.csv).
        """
        export_run(self.run_, Path(path))

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Return a fitted estimator from a run file (.npz) or a SOM_PAK codebook (.cod)."""
        run = open_run(Path(path))
        som = cls(**get_values(run.settings))
        som._trainer, som._column_names = IncrementalTrainer(run), run.columns
        som.n_features_in_ = len(run.columns or run.scaling.low)
        if run.columns:
            som.feature_names_in_ = np.array(run.columns, object)
        return som

    def _plot(self, view: str, ax: Axes | None, *arguments: Any) -> Axes:
        from ..reports.plots import maps

        run, ax = self.run_, ax or _create_axis()
        getattr(maps, f"draw_{view}")(ax, run, *arguments)
        return ax

    def plot_u_matrix(self, ax: Axes | None = None) -> Axes:
        """Draw the U-matrix on `ax`, or in a new figure, and return the axis."""
        return self._plot("u_matrix", ax)

    def plot_hits(self, X: Any, ax: Axes | None = None) -> Axes:
        """Draw how many rows of `X` each neuron wins, and return the axis."""
        return self._plot("hits", ax, self.winners(X))

    def plot_component(self, element: int | str, ax: Axes | None = None) -> Axes:
        """Draw the weights of one element, given by index or by name, and return the axis."""
        return self._plot("component", ax, element)

    def plot_prototypes(self, image_shape: Sequence[int], ax: Axes | None = None) -> Axes:
        """Draw each neuron's weights as an image at its position, and return the axis.

        Parameters
        ----------
        image_shape : tuple of int
            (height, width), or (height, width, 3) for RGB. Elements are in row-major order.
        ax : Axes, optional
        """
        from ..reports.plots.prototypes import draw_prototypes

        run = self.run_
        image_shape = validate_image_shape(image_shape, run.weights.shape[-1])
        ax = ax or _create_axis()
        draw_prototypes(ax, run, image_shape)
        return ax

    def plot_labels(self, ax: Axes | None = None) -> Axes:
        """Draw each neuron's label, and return the axis."""
        return self._plot("labels", ax)

    def plot_clusters(self, ax: Axes | None = None) -> Axes:
        """Draw a colour and a name for each segment, and return the axis."""
        return self._plot("segments", ax)

    def plot_variable(self, X: Any, values: Any, ax: Axes | None = None) -> Axes:
        """Colour the map by a variable that it need not have been trained on, and return the axis.

        Parameters
        ----------
        X : array-like of shape (rows, order)
        values : array-like of shape (rows,)
            Each neuron shows the mean of its rows' numbers, or the commonest of their categories.
            Missing values are left out. A series gives the plot its name.
        ax : Axes, optional
        """
        name = getattr(values, "name", None)
        return self._plot(
            "variable", ax, self.winners(X), values, "" if name is None else str(name)
        )

    def plot_path(self, X: Any, ax: Axes | None = None) -> Axes:
        """Draw a line through the winners of consecutive rows, and return the axis."""
        return self._plot("path", ax, self.winners(X))

    def summary(self) -> str:
        """Describe the trained map in a few lines. A notebook shows them with a picture."""
        return "\n".join(f"{name}: {value}" for name, value in list_facts(self.run_))

    def _repr_html_inner(self) -> str:
        diagram: str = super()._repr_html_inner()
        return diagram + render_html(self.run_) if self.__sklearn_is_fitted__() else diagram

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle: dict[str, str] = super()._repr_mimebundle_(**options)
        return bundle | ({"text/html": self._repr_html_inner()} if "text/html" in bundle else {})
