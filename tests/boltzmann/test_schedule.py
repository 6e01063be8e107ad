"""The default schedule and the merging of replicas, on synthetic networks with exact optima."""

import numpy as np
import pytest

from neuralrack import InputError
from neuralrack.boltzmann import (
    Network,
    lowest_states,
    make_default_schedule,
    optimum,
    phonetic_network,
    save_network,
)
from neuralrack.boltzmann.exact import reaches_optimum
from neuralrack.boltzmann.replicas import merge_replicas
from neuralrack.boltzmann.signals import chain

UNIT_COUNT = 30
SIGNS = np.resize([1.0, -1.0], UNIT_COUNT - 1)


def make_network(kind, seed):
    rng = np.random.default_rng(seed)
    upper = np.tril(np.triu(rng.normal(size=(UNIT_COUNT, UNIT_COUNT)), 1), 4)
    biases = rng.normal(size=UNIT_COUNT)
    match kind:
        case "large bias":
            biases[10] = 1e9
        case "large weight":
            upper[10, 11] = -1e9
        case "tiny weight":
            upper[10, 11] = 1e-30
        case "tiny biases":
            upper, biases = np.sign(upper), 1e-9 * biases
        case "six decades":
            upper, biases = (x * 10 ** rng.uniform(-3, 3, x.shape) for x in (upper, biases))
        case "spin chain":
            upper = 1000 * np.eye(UNIT_COUNT, k=1)
            biases -= 1000
            biases[[0, -1]] = 1e4, -1e4
    return Network(upper + upper.T, biases)


def compute_success_rate(network, temperatures=None):
    return reaches_optimum(network, network.anneal(temperatures), optimum(network)).mean()


@pytest.mark.parametrize("noise", ["logistic", "gaussian"])
@pytest.mark.parametrize("outlier", [1e3, -1e3, 1e15, 1e-3, 1e-30])
def test_one_outlying_bias_leaves_every_replica_optimal(outlier, noise):
    biases = np.append(outlier, SIGNS)
    states = Network(np.zeros((UNIT_COUNT, UNIT_COUNT)), biases).anneal(noise=noise)
    assert states.shape == (64, UNIT_COUNT)
    assert (states == (biases > 0)).all()


def test_anneal_command_freezes_weak_biases_beside_a_large_one(cli):
    names = [f"u{index}" for index in range(UNIT_COUNT)]
    network = Network(np.zeros((UNIT_COUNT, UNIT_COUNT)), np.append(1000, SIGNS), names)
    save_network(network, "n.toml")
    result = cli("boltzmann", "anneal", "n.toml", "--json").json
    assert result["mean_energy"] == result["optimum_energy"] == -1015


@pytest.mark.parametrize(
    "kind",
    ["large bias", "large weight", "tiny weight", "tiny biases", "six decades", "spin chain"],
)
def test_widely_spread_terms_reach_the_optimum(kind):
    success_rates = [compute_success_rate(make_network(kind, seed)) for seed in range(5)]
    assert min(success_rates) > 0
    assert np.mean(success_rates) > 0.35


def test_default_schedule_beats_a_geometric_one_on_ordinary_networks():
    networks = [make_network("ordinary", seed) for seed in range(10)]
    geometric = np.geomspace(3, 0.06, 1000)
    gains = [compute_success_rate(n) - compute_success_rate(n, geometric) for n in networks]
    assert np.mean(gains) > 0


def test_schedule_scales_with_the_network():
    network = make_network("six decades", 0)
    scaled = Network(network.weights / 1024, network.biases / 1024)
    assert make_default_schedule(scaled) * 1024 == pytest.approx(make_default_schedule(network))


def test_clamped_units_count_only_through_their_effective_biases():
    clamped = Network([[0, 1000], [1000, 0]], [1e9, -999]).clamp({0: 1})
    assert np.array_equal(make_default_schedule(clamped), make_default_schedule(Network([[0]], 1)))


@pytest.mark.parametrize("sweep_count", [1, 2, 50])
@pytest.mark.parametrize(
    "network",
    [
        phonetic_network(),
        Network([[0]], 0),
        Network([[0]], 1e-300),
        Network([[0]], 1, None, {0: 1}),
    ],
)
def test_schedule_has_the_requested_length_and_falls_to_zero(network, sweep_count):
    temperatures = make_default_schedule(network, sweep_count)
    assert len(temperatures) == sweep_count
    assert (np.diff(temperatures) <= 0).all()
    assert temperatures[-1] == 0


def test_schedule_rejects_zero_sweeps():
    with pytest.raises(InputError, match="sweeps"):
        make_default_schedule(phonetic_network(), 0)


@pytest.mark.parametrize("biases", [[1e15, 1], [-1e15, 1], [1e-12, 1e-12]])
def test_exact_answers_resolve_the_weakest_term(biases):
    network, expected = Network(np.zeros((2, 2)), biases), [int(biases[0] > 0), 1]
    assert lowest_states(network).tolist() == [expected]
    states = np.array([expected, [expected[0], 0]], np.int8)
    assert reaches_optimum(network, states, optimum(network)).tolist() == [True, False]


def test_states_that_tie_up_to_rounding_are_all_lowest():
    network = Network([[0, 0, -1], [0, 0, -1], [-1, -1, 0]], [0.1, 0.2, 0.3])
    assert lowest_states(network).tolist() == [[0, 0, 1], [1, 1, 0]]


def test_merged_replicas_are_optimal_on_a_chain_too_long_for_any_one():
    network = chain(1, -2, 2).network(np.random.default_rng(0).normal(size=5000))
    states, optimal_state = network.anneal(replicas=16), optimum(network)
    assert not reaches_optimum(network, states, optimal_state).any()
    assert np.array_equal(merge_replicas(network, states), optimal_state)
    assert np.array_equal(merge_replicas(network, states[:1]), states[0])


def test_peaks_do_not_depend_on_the_scale_of_the_weights(cli):
    expected, result = (
        cli("boltzmann", "peaks", "--weights", weights, "--json").json["recordings"][0]
        for weights in ("1:-2:1", "0.001:-0.002:0.001")
    )
    assert result["peaks_hz"] == expected["peaks_hz"]
    assert result["is_optimal"]
