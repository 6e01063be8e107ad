import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.special import expit, ndtr

from neuralrack import InputError
from neuralrack.boltzmann import (
    Network,
    boltzmann_distribution,
    lowest_states,
    optimum,
    phonetic_network,
    relaxation,
    settled_distribution,
)
from neuralrack.boltzmann.exact import compute_total_variation


def make_random_network(units, seed=0, bandwidth=None):
    rng = np.random.default_rng(seed)
    upper = np.tril(np.triu(rng.normal(size=(units, units)), 1), bandwidth or units)
    return Network(upper + upper.T, rng.normal(size=units))


def make_grid_network(frames, channels, by_time=True):
    """Each unit is connected to two channels on either side, and to three in the next frame."""
    rng = np.random.default_rng(frames)
    lateral = sparse.diags_array(rng.normal(size=2), offsets=[1, 2], shape=(channels,) * 2)
    temporal = sparse.diags_array(rng.normal(size=3), offsets=[-1, 0, 1], shape=(channels,) * 2)
    parts = (sparse.eye_array(frames), lateral), (sparse.eye_array(frames, k=1), temporal)
    upper = sum(sparse.kron(*(part if by_time else part[::-1])) for part in parts)
    return Network(upper + upper.T, rng.normal(size=frames * channels))


def count_states(states):
    return np.bincount(states @ (1 << np.arange(states.shape[1])[::-1]), None, 1 << states.shape[1])


def passes_chi_square(observed, probabilities):
    return stats.chisquare(observed, probabilities * observed.sum()).pvalue > 1e-3


def test_energy_counts_each_pair_once():
    weights = np.array([[0, 2, -3], [2, 0, 5], [-3, 5, 0]])
    for form in (weights, weights.tolist(), sparse.coo_matrix(weights), sparse.csc_array(weights)):
        network = Network(form, [1, 10, 100])
        assert network.energy([[0, 0, 0], [1, 1, 0], [1, 1, 1]]).tolist() == [0, -13, -115]
        assert network.energy(np.array([True, False, True])) == -98


def test_network_copies_its_arguments():
    weights, biases = sparse.csr_array([[0, 1.0], [1, 0]]), np.zeros(2)
    network = Network(weights, biases)
    weights.data[:], biases[:] = 7, 7
    assert network.energy([1, 1]) == -1


def test_logistic_noise_gives_the_boltzmann_distribution_and_gaussian_does_not():
    network = make_random_network(5)
    exact = boltzmann_distribution(network, 1.5).probabilities
    assert passes_chi_square(count_states(network.sample(1.5, 20, 200_000)), exact)
    assert compute_total_variation(settled_distribution(network, 1.5, "logistic")[1], exact) < 1e-12
    gaussian = count_states(network.sample(2.5, 20, 200_000, "gaussian"))
    assert passes_chi_square(gaussian, settled_distribution(network, 2.5, "gaussian").probabilities)
    assert not passes_chi_square(gaussian, boltzmann_distribution(network, 2.5).probabilities)


@pytest.mark.parametrize(
    ("noise", "cdf", "end"), [("logistic", expit, 11), ("gaussian", ndtr, 4.2)]
)
def test_isolated_unit_matches_the_noise_cdf_in_the_tails(noise, cdf, end):
    fields, draw_count = np.linspace(-end, end, 23), 64 * 40_000
    network = Network(np.zeros((23, 23)), 2 * fields)
    probabilities = cdf(fields)
    errors = network.confidence(2, draw_count // 64, 64, noise) - probabilities
    assert np.abs(errors / np.sqrt(probabilities * (1 - probabilities) / draw_count)).max() < 4


def test_replicas_units_sweeps_and_seeds_are_independent():
    unconnected = Network(sparse.csr_array((4096, 4096)), 0)
    runs = [(1, 0), (2, 0), (1, 1)]
    spins = 2.0 * np.concatenate([unconnected.sample(1, n, 128, seed=seed) for n, seed in runs]) - 1
    for rows in (spins, spins.T[:400]):
        scores = (rows @ rows.T)[np.triu_indices(len(rows), 1)] / np.sqrt(rows.shape[1])
        assert abs(scores.std() - 1) < 0.015
        assert np.abs(scores).max() < 5.5
    # A hash of two keys could pass that and fail on the corners of rectangles.
    corners = spins[::2, ::2] * spins[1::2, ::2] * spins[::2, 1::2] * spins[1::2, 1::2]
    for axis in (0, 1):
        assert abs(corners.sum(axis).std() / np.sqrt(corners.shape[axis]) - 1) < 0.15


@pytest.mark.parametrize("noise", ["logistic", "gaussian"])
@pytest.mark.parametrize(
    "network",
    [
        make_grid_network(150, 7),
        make_grid_network(67, 16),
        make_grid_network(41, 5, False),
        make_grid_network(600, 3),
        make_random_network(37),
    ],
    ids=repr,
)
def test_all_layouts_give_the_same_states(network, noise):
    biases = np.random.default_rng(1).normal(size=(19, network.unit_count))
    biases[:, 3], biases[:, -1] = np.inf, -np.inf
    layout = network.layout
    expected, *results = (
        relaxation.relax_replicas(
            blocks, biases, np.geomspace(3, 0.3, 9), 19, noise=noise, counted_sweeps=4
        )
        for blocks in (layout.units_in_lanes, layout.replicas_in_lanes, layout.replicas_in_pairs)
    )
    for result in results:
        assert np.array_equal(result.states, expected.states)
        assert np.array_equal(result.confidence, expected.confidence)
    assert sorted(network.order) == list(range(network.unit_count))


@pytest.mark.parametrize("by_time", [True, False])
def test_one_replica_of_a_spread_network_fills_the_lanes_at_any_length(by_time):
    short, long = (
        make_grid_network(frames, 16, by_time).layout.select_blocks(1) for frames in (400, 4000)
    )
    assert short.group_size == 1
    assert short.sweep_cost < 2 * 400 * (10 + 12)
    assert long.sweep_cost < 10.5 * short.sweep_cost
    assert long.buffer_size < 10.5 * short.buffer_size


def test_result_is_independent_of_replica_count_threads_and_chunks(monkeypatch):
    network, temperatures = make_grid_network(100, 8), np.geomspace(3, 0.5, 40)
    expected = network.relax(temperatures, 70, counted_sweeps=21, n_jobs=1)
    assert np.array_equal(network.anneal(temperatures, 3), expected.states[:3])
    monkeypatch.setattr(relaxation, "_CHUNK_COST", 1)
    monkeypatch.setattr(relaxation, "_MIN_THREAD_COST", 1)
    monkeypatch.setattr(relaxation, "resolve_thread_count", lambda n_jobs: 3)
    reports = []
    chunked = network.relax(
        temperatures, 70, counted_sweeps=21, progress=lambda *done: reports.append(done)
    )
    assert np.array_equal(chunked.states, expected.states)
    assert np.array_equal(chunked.confidence, expected.confidence)
    assert reports == sorted(reports)
    assert reports[-1][0] == reports[-1][1]


def test_generic_cpu_gives_the_same_states(tmp_path):
    script = (
        "from neuralrack.boltzmann import phonetic_network as n;"
        "print(n().sample(1, 50, 320, 'gaussian').tobytes().hex())"
    )
    generic = os.environ | {"NUMBA_CPU_NAME": "generic"}
    output = subprocess.check_output([sys.executable, "-c", script], env=generic, cwd=tmp_path)
    assert (
        output.decode().strip() == phonetic_network().sample(1, 50, 320, "gaussian").tobytes().hex()
    )


def test_zero_temperature_sweep_thresholds_units_in_order():
    network = make_grid_network(70, 4)
    start = network.sample(1, 0, 1)[0]
    assert 0.35 < start.mean() < 0.65
    state, weights = start.copy(), network.weights.toarray()
    for unit in network.order:
        state[unit] = weights[unit] @ state + network.biases[unit] > 0
    assert np.array_equal(network.sample(0, 1, 1, start=start)[0], state)


def test_clamps_are_fixed_and_condition_the_free_units():
    free = make_random_network(6)
    network = free.clamp({0: 1, 5: False, 2: 1}).clamp({2: None})
    assert (free.clamps, network.clamps) == ({}, {0: 1, 5: 0})
    for states in (network.sample(1e15, 1, 50), network.sample(1, 0, 50, start=[0, 0, 0, 0, 0, 1])):
        assert (states[:, [0, 5]] == [1, 0]).all()
    exact = boltzmann_distribution(network, 2)
    assert passes_chi_square(
        count_states(network.sample(2, 20, 50_000)[:, 1:5]), exact.probabilities
    )
    assert network.confidence(2, 500, 64) == pytest.approx(exact.confidence, abs=0.02)


@pytest.mark.parametrize("bandwidth", [1, 2, 5, 11])
def test_dynamic_programming_agrees_with_enumeration(bandwidth):
    for seed in range(5):
        network = make_random_network(12, seed, bandwidth).clamp({seed: seed % 2, 11: 1})
        assert np.array_equal(optimum(network), lowest_states(network)[0])


def test_annealing_finds_the_optimum_where_quenching_does_not():
    network = make_random_network(60, bandwidth=6)
    best = network.energy(optimum(network))
    annealed = network.energy(network.anneal(np.geomspace(2, 0.05, 2000), 64))
    quenched = network.energy(network.sample(0, 50, 64))
    assert annealed.min() == pytest.approx(best)
    assert annealed.mean() - best < 0.2 * (quenched.mean() - best)


PAIR = Network([[0, 1], [1, 0]], [0, 0], ["ALV", "STOP"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: Network([[0, 1], [2, 0]], [0, 0]),
            "symmetric, but 0 to 1 is 1.0 and 1 to 0 is 2.0",
        ),
        (lambda: Network(sparse.eye_array(3, k=1), 0), "symmetric"),
        (lambda: Network(np.eye(2), 0), "0 is connected to itself"),
        (lambda: Network(np.zeros((2, 3)), 0), "square"),
        (lambda: Network([[0, np.nan], [np.nan, 0]], 0), "finite"),
        (lambda: Network([[0, 1], [1]], 0), "real numbers"),
        (lambda: Network(np.zeros((2, 2)), [1, 2, 3]), r"biases must .* shape \(2,\), got \(3,\)"),
        (lambda: Network(np.zeros((2, 2)), 0, "AA"), "two units are named 'A'"),
        (lambda: PAIR.clamp({"alv": 1}), "unknown unit 'alv'; did you mean 'ALV'"),
        (lambda: PAIR.clamp({2: 1}), "from 0 to 1"),
        (lambda: PAIR.clamp({"ALV": 0.5}), "0 or 1"),
        (lambda: PAIR.sample(-1, 0, 1), "negative"),
        (lambda: PAIR.anneal([1, -1], 1), "negative"),
        (lambda: PAIR.anneal([np.nan], 1), "finite"),
        (lambda: PAIR.sample(1, 1, 0), "replicas"),
        (lambda: PAIR.sample(1, 1, 10**12), "replicas"),
        (lambda: PAIR.sample(1, 1, 1, "gauss"), "did you mean 'gaussian'"),
        (lambda: PAIR.sample(1, 1, 3, start=[[0, 1]] * 2), "one state or 3"),
        (lambda: PAIR.energy([1, -1]), "0 or 1, got -1"),
        (lambda: PAIR.energy([1, 0, 1]), "2 units"),
        (lambda: lowest_states(make_random_network(21)), "at most 20"),
        (lambda: optimum(make_random_network(30)), "bandwidth 29 is too wide"),
    ],
)
def test_invalid_argument_raises_input_error(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_rounding_errors_in_weights_are_symmetrised():
    weights = Network([[0, 0.1 + 0.2], [0.3, 0]], 0).weights
    assert weights[0, 1] == weights[1, 0] == pytest.approx(0.3)
