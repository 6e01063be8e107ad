"""The estimators' interface, and regressions that are common in SOM libraries."""

import pickle
import re
import tracemalloc

import numpy as np
import pandas
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from neuralrack import InputError, RackConfig
from neuralrack.analysis.labelling import calibrate_labels
from neuralrack.host import RackSOM, RackSOMClassifier
from neuralrack.machine.faults import Faults
from neuralrack.machine.lattice import Lattice

RNG = np.random.default_rng(0)
X = RNG.random((300, 3))
BYTES = RNG.integers(0, 256, (300, 5), np.uint8)
WITH_MISSING = np.where(RNG.random(X.shape) < [0.3, 0.3, 0], np.nan, X)
IRIS, SPECIES = load_iris(return_X_y=True, as_frame=True)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [RackSOM, RackSOMClassifier])
def test_scikit_learn_estimator_checks_pass(estimator):
    reason = "the checks shuffle the weighted rows, and online training depends on their order"
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    check_estimator(estimator(), expected_failed_checks=dict.fromkeys(names, reason))


def test_estimators_work_in_pipelines_and_grid_searches():
    pipeline = make_pipeline(StandardScaler(), RackSOM((4, 4)), RidgeClassifier())
    assert cross_val_score(pipeline, IRIS, SPECIES, cv=3).mean() > 0.85
    assert cross_val_score(RackSOMClassifier(), IRIS, SPECIES, cv=3).mean() > 0.9
    search = GridSearchCV(RackSOM(rack=RackConfig(cards=2)), {"shape": [(2, 2), (6, 6)]}, cv=2)
    assert search.fit(X).best_params_ == {"shape": (6, 6)}


def test_frames_keep_column_names_and_missing_values():
    som = RackSOM((3, 4)).fit(IRIS)
    assert_array_equal(som.weights_, clone(som).fit(IRIS.to_numpy()).weights_)
    with pytest.raises(ValueError, match="same order"):
        som.predict(IRIS[IRIS.columns[::-1]])
    with pytest.raises(InputError, match="'kind' does not hold numbers"):
        som.fit(IRIS.assign(kind=SPECIES.astype("string")))
    assert som.set_output(transform="pandas").transform(IRIS).shape == (150, 12)
    expected = RackSOM((3, 4)).fit(WITH_MISSING).weights_
    for table in (
        pandas.DataFrame(WITH_MISSING).astype("Float64"),
        np.ma.array(X, mask=np.isnan(WITH_MISSING)),
    ):
        assert_array_equal(RackSOM((3, 4)).fit(table).weights_, expected)


def test_saving_and_pickling_round_trip(tmp_path):
    som = RackSOM((3, 4), 900, "proportional", guard_bits=4, lattice="hexagonal")
    som.partial_fit(IRIS, passes=400).calibrate(IRIS, SPECIES).save(tmp_path / "m.npz")
    for copy in (RackSOM.load(tmp_path / "m.npz"), pickle.loads(pickle.dumps(som))):
        assert_array_equal(copy.classify(IRIS), som.classify(IRIS))
        assert list(copy.feature_names_in_) == list(IRIS)
        expected_som = clone(copy).fit(IRIS)
        assert_array_equal(copy.partial_fit(IRIS, passes=500).weights_, expected_som.weights_)
        assert copy.stats_ == expected_som.stats_


@pytest.mark.parametrize("table", [X, WITH_MISSING])
@pytest.mark.parametrize("options", [{}, {"rule": "proportional", "init": "pca"}])
def test_partial_fit_equals_fit(table, options):
    expected_som = RackSOM((5, 4), 1200, **options).fit(table)
    for batch_passes in ([1, 700, 499], [None] * 4, [300, None, 600]):
        som = clone(expected_som)
        for passes in batch_passes:
            som.partial_fit(table, passes=passes)
        assert_array_equal(som.weights_, expected_som.weights_)
        assert som.stats_ == expected_som.stats_


def test_partial_fit_equals_fit_with_faults():
    faults = Faults(stuck_bit_rate=0.01, bus_error_rate=0.001)
    expected_som = RackSOM((3, 2), 60, rack=RackConfig(cards=2), faults=faults).fit(X)
    som = clone(expected_som).partial_fit(X, passes=25).partial_fit(X, passes=35)
    assert_array_equal(som.weights_, expected_som.weights_)
    assert som.stats_ == expected_som.stats_


def test_stream_equals_fit_for_any_batch_sizes():
    expected_som = RackSOM((5, 4), 300, "proportional", input_range=(0, 1), shuffle=False).fit(
        WITH_MISSING
    )
    som = clone(expected_som)
    for count, batch in enumerate(np.split(WITH_MISSING, [*range(1, 40), 47, 290])):
        som.partial_fit(batch)
        if count % 7 == 0:
            som.predict(batch)
    assert_array_equal(som.weights_, expected_som.weights_)


def test_partial_fit_continues_past_the_schedule():
    som = RackSOM((4, 4), 100, input_range=(0, 1)).fit(X / 10)
    before = som.score(X)
    assert som.partial_fit(X, passes=5000).score(X) > before + 0.03
    assert som.stats_["presentations"] == 5100


def test_one_row_cannot_set_a_streams_scaling():
    with pytest.raises(InputError, match="input_range"):
        RackSOM().partial_fit(X[:1])


def test_missing_element_is_excluded_from_search_and_update():
    start = np.array([[0, 90], [200, 0]], np.uint8)
    som = RackSOM((2,), 1, radius=0, init=start, input_range=(0, 255), preset="paper").fit(
        [[np.nan, 10]]
    )
    assert som.weights_.tolist() == [[0, 90], [200, 1]]
    assert som.transform([[np.nan, 10]]).tolist() == [[80, 9]]


def test_neurons_take_their_examples_labels():
    weights = np.array([[0], [10], [200], [210]], np.uint8)
    labels = ["b", "b", "a", "a", "b", None, "c", "", np.nan]
    labelling = calibrate_labels(
        Lattice((4,)), weights, np.array([0, 0, 0, 1, 1, 2, 3, 3, 3]), labels
    )
    assert labelling.labels.tolist() == ["b", "b", "c", "c"]  # by vote, neighbour, weights, vote
    assert (labelling.hits.tolist(), labelling.purity) == ([3, 2, 0, 1], 4 / 6)
    with pytest.raises(NotFittedError, match="calibrate"):
        RackSOM((2,)).fit(X).classify(X)


def test_notebook_html_shows_the_map_and_escapes_names():
    som = RackSOM((3, 4)).fit(pandas.DataFrame(X, columns=["<script>x", "b", "c"]))
    page = som._repr_mimebundle_()["text/html"]
    assert "3x4 rectangular" in page
    assert "data:image/png" in page
    assert "<script>x" not in page
    assert "100,000 of 100,000 passes" in som.summary()
    assert "(reconstructed timing)" in som.summary()


@pytest.mark.parametrize("lattice", ["rectangular", "hexagonal"])
def test_rows_and_columns_are_never_swapped(lattice):
    grid = np.indices((11, 7), np.uint8).transpose(1, 2, 0) * 20
    som = RackSOM((11, 7), 1, init=grid, input_range=(0, 255), lattice=lattice).fit([[0, 0]])
    point = [[180, 40]]
    assert som.predict(point).tolist() == [9 * 7 + 2]
    assert som.hits(point)[9, 2] == 1
    assert som.u_matrix().shape == (11, 7)
    cells = som.plot_hits(point, Figure().subplots()).collections[0]
    centre = cells.get_paths()[cells.get_array().argmax()].vertices[:-1].mean(axis=0)
    assert_allclose(centre, [2, 9] if lattice == "rectangular" else [2.5, 9 * 0.75**0.5])


@pytest.mark.parametrize("search", ["cityblock", "euclidean"])
def test_queries_use_the_training_metric_without_overflow(search):
    som = RackSOM((5, 4), 300, search=search, input_range=(0, 255)).fit(BYTES)
    weights = som.weights_.reshape(20, 5).astype(float)
    distances = cdist(BYTES.astype(float), weights, search)
    first, second = distances.argsort(axis=1, kind="stable")[:, :2].T
    assert_allclose(som.transform(BYTES), distances)
    assert_array_equal(som.predict(BYTES), first)
    assert [som.predict(row[None])[0] for row in BYTES] == first.tolist()
    error = np.linalg.norm(BYTES - weights[first], axis=1).mean()
    apart = np.abs(np.subtract(np.divmod(first, 4), np.divmod(second, 4))).max(axis=0) > 1
    assert_allclose(som.quality(BYTES), [error, apart.mean()])
    expected = -np.linalg.norm((BYTES - weights[first]) / BYTES.std(axis=0), axis=1)
    assert_allclose([*som.score_samples(BYTES), som.score(BYTES)], [*expected, expected.mean()])
    outside = 3.0 * BYTES - 200
    assert_allclose(som.transform(outside), cdist(outside, weights, search))


@pytest.mark.parametrize(
    ("options", "radius", "moved"),
    [
        ({}, 0, [12]),
        ({}, 0.99, [12]),
        ({}, 1, [7, 11, 12, 13, 17]),
        ({"lattice": "hexagonal"}, 1, [6, 7, 11, 12, 13, 16, 17]),
    ],
)
def test_small_radius_updates_the_expected_neurons(options, radius, moved):
    start = np.zeros((5, 5, 1), np.uint8)
    start[2, 2] = 100
    som = RackSOM((5, 5), 1, radius=radius, init=start, input_range=(0, 255), **options)
    assert np.flatnonzero(som.fit([[200]]).weights_ != start).tolist() == moved


@pytest.mark.parametrize("init", ["random", "sample", "pca"])
@pytest.mark.parametrize(
    ("shape", "passes", "rows"), [((3, 3), 1, 9), ((3, 3), 9, 1), ((1, 1), 9, 9), ((1,), 1, 1)]
)
def test_degenerate_sizes_give_finite_results(init, shape, passes, rows):
    som = RackSOM(shape, passes, "proportional", init=init).fit(X[:rows])
    answers = som.cluster_centers_, som.quality(X[:rows]), som.u_matrix(), som.transform(X[:rows])
    assert all(np.isfinite(answer).all() for answer in answers)


@pytest.mark.parametrize("shape", [(11, 7), (7, 11)])
def test_pca_aligns_the_longest_axis_with_the_first_component_at_data_scale(shape):
    axes = np.linalg.qr(np.random.default_rng(1).normal(size=(4, 4)))[0]
    table = 5000 + np.random.default_rng(2).normal(size=(3000, 4)) * [1, 30, 0.5, 10] @ axes
    som = RackSOM(shape, 1, radius=0, init="pca", scaling="common").fit(table)
    centres = som.cluster_centers_.reshape(*shape, 4)
    centres = centres if shape[0] == 11 else centres.transpose(1, 0, 2)
    assert_allclose(centres[5, 3], 5000, atol=2)
    assert_allclose(np.abs(axes @ (centres[-1, 3] - centres[0, 3])), [0, 120, 0, 0], atol=6)
    assert_allclose(np.abs(axes @ (centres[5, -1] - centres[5, 0])), [0, 0, 0, 40], atol=6)


@pytest.mark.parametrize("init", ["random", "sample"])
def test_the_seed_covers_initialisation(init):
    def fit_weights(seed):
        return RackSOM((4, 4), 1, init=init, shuffle=False, random_state=seed).fit(X).weights_

    assert_array_equal(fit_weights(1), fit_weights(1))
    assert np.mean(fit_weights(1) != fit_weights(2)) > 0.5


def test_thread_count_does_not_affect_results():
    table = RNG.random((400, 256))
    one, two = (RackSOM((32, 32), 300, n_jobs=jobs).fit(table) for jobs in (1, 2))
    assert_array_equal(one.weights_, two.weights_)
    assert_array_equal(one.predict(table), two.predict(table))


def test_scoring_memory_is_independent_of_neuron_count():
    table = RNG.random((100_000, 3))
    som = RackSOM((40, 40), 100).fit(table)
    som.quality(table[:99])
    tracemalloc.start()
    som.score(table), som.quality(table), som.calibrate(table, np.arange(len(table)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * len(table)  # a byte for each neuron would be 1,600 a row


@pytest.mark.parametrize(
    ("options", "order", "message"),
    [
        ({"shape": (2000, 2000)}, 1, "limit is 1,048,576"),
        ({"shape": (2,) * 7}, 1, "1 to 6"),
        ({"shape": (1024, 1024), "init": "pca"}, 2048, "bytes"),
        ({"shape": (2,)}, 40_000, "order"),
        ({"passes": 10**13}, 1, "passes"),
    ],
)
def test_oversized_job_is_refused_before_allocation(options, order, message):
    table = np.eye(2, order)
    RackSOM((2,), 1).fit(table[:, :1])  # compiling takes memory too
    tracemalloc.start()
    with pytest.raises(InputError, match=message):
        RackSOM(**options).fit(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


@pytest.mark.parametrize(
    ("shape", "lattice"),
    [((9,), "rectangular"), ((4, 5), "diamond"), ((2, 3, 4), "rectangular"), ((2,) * 6, "diamond")],
)
def test_plots_give_each_neuron_a_distinct_cell(shape, lattice):
    names = np.array([r"$\frac$", "b", "c"])[SPECIES]  # which is not valid mathtext
    som = RackSOM(shape, 500, lattice=lattice).fit(IRIS).calibrate(IRIS, names)
    figure = Figure()
    axes = figure.subplots(5)
    som.plot_u_matrix(axes[0]), som.plot_hits(IRIS, axes[1]), som.plot_labels(axes[2])
    som.plot_component("petal width (cm)", axes[3]), som.plot_path(IRIS[:9], axes[4])
    figure.draw_without_rendering()
    assert_allclose(axes[0].collections[0].get_array(), som.u_matrix().ravel())
    assert_array_equal(axes[1].collections[0].get_array().filled(0), som.hits(IRIS).ravel())
    plane = axes[3].collections[0]
    assert_array_equal(plane.get_array(), som.cluster_centers_[:, 3])
    assert len({path.vertices.tobytes() for path in plane.get_paths()}) == np.prod(shape)
    assert {text.get_text() for text in axes[2].texts} == set(names)


def test_docstring_explains_every_parameter():
    for name, default in RackSOM().get_params().items():
        assert re.search(rf"^{name} : .*{re.escape(repr(default))}\n +\w", RackSOM.__doc__, re.M)


def test_partial_fit_moves_a_foreign_codebooks_centres(tmp_path):
    (tmp_path / "m.cod").write_text("1 rect 2 1 bubble\n0\n10\n")
    som = RackSOM.load(tmp_path / "m.cod").partial_fit([[11.0]], passes=200)
    assert som.cluster_centers_[1, 0] == pytest.approx(11, abs=0.1)
