from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from numpy.testing import assert_allclose, assert_array_equal
from support.racks import make_random_vectors, partitioned_runs

from neuralrack import InputError
from neuralrack.engines.floating.search import compute_float_distances, find_nearest_float
from neuralrack.host import RackSOM
from neuralrack.host.controller.checkpoints import Checkpoints
from neuralrack.host.controller.controller import Controller
from neuralrack.host.controller.reference_run import ReferenceRun
from neuralrack.host.run import train
from neuralrack.host.settings import Settings
from neuralrack.machine.job import Vectors

TABLE = np.random.default_rng(0).normal(size=(200, 4)) * [1, 10, 0, 100]
PARAMETERS = {"shape": (5, 7), "passes": 2000, "engine": "float"}


@hypothesis_settings(max_examples=80)
@given(partitioned_runs())
def test_float_engine_equals_the_reference_bit_for_bit(run):
    settings, vectors = run
    controller = Controller(replace(settings, engine="float"), vectors)
    reference = ReferenceRun(settings, vectors)
    reference.weights = np.asfortranarray(reference.weights)  # NumPy then adds in element order
    for count in (1, 2, settings.passes):
        assert_array_equal(controller.present(count), reference.present(count))
        assert_array_equal(controller.take_snapshot().image["float_weights"], reference.weights)


@pytest.mark.parametrize("search", ["cityblock", "euclidean"])
def test_pruned_search_gives_ties_in_other_blocks_to_the_lowest_index(search):
    rng = np.random.default_rng(2)
    values = rng.integers(0, 256, (6, 21), np.uint8)
    vectors = Vectors(values, np.broadcast_to(np.arange(21) % 5 > 0, values.shape).copy())
    initial = values[rng.integers(0, 6, (10, 13))]  # each vector's distance is 0 in every block
    settings = Settings((10, 13), 200, "proportional", 2, init=initial, search=search)
    reference = ReferenceRun(settings, vectors)
    reference.weights = np.asfortranarray(reference.weights)
    controller = Controller(replace(settings, engine="float"), vectors)
    assert_array_equal(controller.present(200), reference.present(200))


@pytest.mark.parametrize(("search", "power"), [("cityblock", 1), ("euclidean", 2)])
def test_queries_equal_brute_force_with_ties_and_missing_elements(search, power):
    rng = np.random.default_rng(1)
    weights = rng.integers(-4, 8, (37, 3)) / 2
    vectors = Vectors(rng.integers(0, 4, (50, 3), np.uint8), rng.random((50, 3)) < 0.8)
    differences = (vectors.values[:, None] - weights) * vectors.present[:, None]
    expected = np.linalg.norm(differences, power, axis=2)
    assert_allclose(compute_float_distances(weights, vectors, search), expected)
    nearest = expected.argsort(axis=1, kind="stable")[:, :3].T
    assert_array_equal(find_nearest_float(weights, vectors, search, 3), nearest)


def test_overflow_is_one_error():
    settings = Settings((9,), 5000, "proportional", 0, gain=1, inhibition=1, engine="float")
    with pytest.raises(InputError, match="overflowed float64"):
        Controller(settings, make_random_vectors(10, 2)).finish()


@pytest.mark.parametrize("search", ["cityblock", "euclidean"])
def test_estimator_uses_the_exact_weights(search):
    som = RackSOM(**PARAMETERS, search=search, inhibition=0.05).fit(TABLE)
    weights, scaling = som.run_.float_weights, som.run_.scaling
    assert weights.max() > 256  # beyond a rail, where byte arithmetic would be wrong
    assert_array_equal(som.weights_.reshape(-1, 4), np.clip(np.rint(weights), 0, 255))
    assert_array_equal(som.cluster_centers_, scaling.to_units(weights))
    assert_array_equal(som.predict(TABLE), som.transform(TABLE).argmin(axis=1))
    assert_array_equal(som.run_.get_hits(), som.hits(TABLE).ravel())
    differences = np.rint(scaling.to_levels(3 * TABLE))[:, None] - weights
    expected = np.linalg.norm(differences, 1 + (search == "euclidean"), axis=2)
    assert_allclose(som.transform(3 * TABLE), expected)


@pytest.mark.parametrize("name", ["map.npz", "map.cod"])
def test_saved_map_keeps_the_exact_weights(tmp_path, name):
    som = RackSOM(**PARAMETERS, inhibition=0.05).fit(TABLE)
    som.save(tmp_path / name)
    loaded = RackSOM.load(tmp_path / name)
    assert loaded.engine == "float"
    assert_allclose(loaded.run_.float_weights, som.run_.float_weights, 1e-7, 1e-5)
    assert_array_equal(loaded.predict(TABLE), som.predict(TABLE))


def test_partial_fit_and_checkpoints_resume_exactly(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = RackSOM(**PARAMETERS).fit(TABLE).run_
    RackSOM(**PARAMETERS).partial_fit(TABLE, passes=700).save("part.npz")
    resumed = RackSOM.load("part.npz").partial_fit(TABLE, passes=1300)
    assert_array_equal(resumed.run_.float_weights, expected.float_weights)

    checkpoints = Checkpoints("first.npz")
    controller = checkpoints.start(expected.settings, expected.scaling.to_bytes(TABLE)[0])
    controller.present(700)
    checkpoints.save(controller)
    resuming = Checkpoints("second.npz", resume="first.npz")
    run = train(TABLE, Settings(**PARAMETERS), checkpoints=resuming)
    assert_array_equal(run.float_weights, expected.float_weights)
    with pytest.raises(InputError, match="with engine float, and this one has fast"):
        train(TABLE, Settings(**PARAMETERS | {"engine": "fast"}), checkpoints=resuming)


def test_train_command_runs_the_float_engine_and_refuses_faults(cli):
    np.save("table.npy", TABLE)
    options = "--shape", "5x7", "--passes", 2000, "--engine", "float"
    result = cli("train", "table.npy", *options, "--out", "run.npz", "--json").json
    assert (result["engine"], result["cycles"]) == ("float", None)
    expected = RackSOM(**PARAMETERS).fit(TABLE).quality(TABLE)
    assert result["quantisation_error"] == pytest.approx(expected.quantisation_error)
    assert "need a rack" in cli("train", "table.npy", *options, "--dead-card", 1).error
