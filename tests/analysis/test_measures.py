import tracemalloc
from math import log

import numpy as np
import pytest
from minisom import MiniSom
from sklearn.metrics import davies_bouldin_score, mutual_info_score

from neuralrack import analysis
from neuralrack.host.experiments.manifolds import generate_manifold
from neuralrack.host.experiments.measurements import measure_map
from neuralrack.host.run import train
from neuralrack.host.settings import Settings
from neuralrack.machine.lattice import Lattice


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_errors_and_hits_agree_with_minisom(rng):
    vectors, lattice = rng.random((300, 3)), Lattice((5, 4))
    som = MiniSom(5, 4, 3, random_seed=0)
    som.train(vectors, 300)
    centres = som.get_weights().reshape(20, 3)
    best, second = np.linalg.norm(vectors[:, None] - centres, axis=2).argsort(axis=1).T[:2]
    error = analysis.quantisation_error(vectors, centres, best)
    assert error == pytest.approx(som.quantization_error(vectors))
    assert 0 < analysis.topographic_error(lattice, best, second) == som.topographic_error(vectors)
    assert (analysis.hits(lattice, best) == som.activation_response(vectors)).all()
    heights = analysis.u_matrix(lattice, centres)
    np.testing.assert_allclose(heights / heights.max(), som.distance_map("mean"))


def test_topographic_product_of_a_folded_line():
    # Weights 0, 3, 1. Each end's two neighbours swap ranks: their first term has the ratios
    # 3/1 and 2/1 in the data, and 1/2 on the lattice. The middle has a tie, and second terms are 0.
    product = analysis.topographic_product(Lattice((3,)), np.array([[0.0], [3], [1]]))
    assert product == pytest.approx((log(3 / 2) / 2 + log(2 / 2) / 2) / (3 * 2))


def test_topographic_product_matches_its_definition(rng):
    lattice, centres, total = Lattice((4, 3)), rng.random((12, 3)), 0
    for j in range(12):
        a, v = lattice.compute_distances_from(j), np.linalg.norm(centres - centres[j], axis=1)
        by_a, by_v = (
            sorted(range(12), key=lambda n, d=d: (d[0][n], d[1][n]))[1:] for d in ((a, v), (v, a))
        )
        ratios = v[by_a] / v[by_v] * a[by_a] / a[by_v]
        total += sum(log(ratios[:k].prod() ** (1 / (2 * k))) for k in range(1, 12))
    assert analysis.topographic_product(lattice, centres) == pytest.approx(total / (12 * 11))


def test_topographic_product_sign_indicates_too_few_or_too_many_axes():
    square, line = Lattice((8, 8)), Lattice((64,))
    snake = square.positions.reshape(8, 8, 2).copy()
    snake[1::2] = snake[1::2, ::-1]
    assert analysis.topographic_product(square, square.positions) == pytest.approx(0)
    assert analysis.topographic_product(line, snake.reshape(64, 2)) < -0.01
    assert analysis.topographic_product(square, line.positions) > 0.01


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_likelihood_dimension_of_noise_free_data(rng, dimension):
    vectors = rng.random((1500, dimension)) @ rng.normal(size=(dimension, 8))
    assert analysis.likelihood_dimension(vectors, 10) == pytest.approx(dimension, rel=0.1)


def test_label_purity_of_a_small_example():
    assert analysis.label_purity(np.array([7, 7, 7, 2, 2, 4]), list("aababc")) == 4 / 6


def test_clusters_and_density_of_a_small_example():
    line, centres = Lattice((7,)), np.array([[0.0], [1], [2], [3], [13], [15], [17]])
    clusters = analysis.find_clusters(line, centres)  # the U-matrix is 1, 1, 1, 5.5, 6, 2, 2
    assert clusters.tolist() == [0, 0, 0, 0, 1, 1, 1]
    assert analysis.cluster_density(line, centres, clusters).tolist() == [1, 1 / 2]
    assert not analysis.find_clusters(line, centres, ridge=3).any()


def test_map_of_five_blobs_has_five_clusters(rng):
    blob = rng.integers(5, size=2000)
    vectors = rng.normal(size=(2000, 16)) + 3 * rng.normal(size=(5, 16))[blob]
    result = measure_map(train(vectors, Settings(scaling="common", decay="linear")), vectors)
    assert result.measures["clusters"] == 5
    assert analysis.label_purity(result.clusters[result.winners], blob) > 0.99


def test_separation_matches_a_small_example_and_davies_bouldin(rng):
    separation = analysis.cluster_separation(
        np.array([[0.0], [2], [8], [12]]), np.array([0, 0, 2, 2])
    )
    np.testing.assert_array_equal(separation, [[1, np.nan, 2], [3, np.nan, 3]])
    vectors, groups = rng.normal(size=(200, 3)), rng.integers(6, size=200)
    overall = analysis.cluster_separation(vectors, groups).overall
    assert 1 / overall == pytest.approx(davies_bouldin_score(vectors, groups))


def test_mutual_information_agrees_with_scikit_learn_when_chance_is_small(rng):
    labels = rng.integers(4, size=20_000)
    winners = labels + rng.integers(3, size=20_000)
    bits, share = analysis.mutual_information(winners, labels)
    assert bits == pytest.approx(mutual_info_score(winners, labels) / log(2), abs=0.005)
    assert share == pytest.approx(bits / 2, abs=0.005)


def test_mutual_information_corrects_for_chance_and_conditions_on_given(rng):
    winners, labels = rng.integers(400, size=1000), rng.integers(4, size=1000)
    assert mutual_info_score(winners, labels) / log(2) > 0.8
    assert abs(analysis.mutual_information(winners, labels).bits) < 0.06
    correlated = labels // 2 * 2 + rng.integers(2, size=1000)
    assert analysis.mutual_information(labels, correlated).bits == pytest.approx(1, abs=0.03)
    assert abs(analysis.mutual_information(labels, correlated, given=labels // 2).bits) < 0.02


def test_no_measure_builds_a_matrix_of_vectors_by_neurons(rng):
    vectors = generate_manifold(3, False, 0, 30_000)
    run, labels = train(vectors, Settings(shape=(30, 30))), rng.integers(40, size=30_000)
    measure_map(run, vectors[:99], labels[:99])  # keeps imports and compilation out of the peak
    tracemalloc.start()
    measure_map(run, vectors, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30_000 * 900 / 3  # a third of such a matrix, even of single bytes
