"""The default annealing schedule against exact optima, compared with two geometric schedules.

The networks are synthetic. Each entry is the fraction of replicas that reach the optimum, and the
number of networks in which at least one does.
"""

import numpy as np

from neuralrack.boltzmann import Network, optimum
from neuralrack.boltzmann.exact import reaches_optimum
from neuralrack.boltzmann.schedule import make_default_schedule

UNIT_COUNT, BANDWIDTH, SWEEP_COUNT, REPLICA_COUNT = 60, 6, 1000, 64
SEEDS = range(100, 120)  # the schedule's constants were chosen on seeds 0 to 9


def make_networks(seed: int) -> dict[str, Network]:
    rng = np.random.default_rng(seed)
    band = np.tril(np.triu(np.ones((UNIT_COUNT, UNIT_COUNT)), 1), BANDWIDTH)
    weights, biases = band * rng.normal(size=band.shape), rng.normal(size=UNIT_COUNT)
    signs, index = np.sign(weights), np.arange(UNIT_COUNT)
    one_unit, one_pair = index == 30, np.outer(index == 30, index == 31)
    halves = index < UNIT_COUNT // 2
    half_scales = np.where(halves, 1e6, 1)
    wide_weights, wide_biases = (x * 10 ** rng.uniform(-3, 3, x.shape) for x in (weights, biases))
    cancelling = np.outer(index == 0, (index > 0) & (index <= BANDWIDTH))
    chain = 1000 * np.eye(UNIT_COUNT, k=1)[:20, :20]
    spin_biases = biases[:20] - (chain + chain.T).sum(axis=1) / 2
    spin_biases[[0, -1]] = 1e4, -1e4  # opposite ends: the small biases decide where it switches
    decaying = signs * np.exp(-(np.subtract.outer(index, index) ** 2) + 1.0)
    terms = {
        "Gaussian terms": (weights, biases),
        "terms of ±1": (signs, np.sign(biases)),
        "20 units, all joined": (np.triu(rng.normal(size=(20, 20)), 1), biases[:20]),
        "spin glass": (4 * weights, -2 * (weights + weights.T).sum(axis=1)),
        "biases of ±1, one of 1000": (0 * band, np.where(one_unit, 1000, np.sign(biases))),
        "Gaussian, one bias of 1000": (weights, np.where(one_unit, 1000, biases)),
        "Gaussian, one weight of -1e6": (np.where(one_pair, -1e6, weights), biases),
        "Gaussian, one weight of 1e-12": (np.where(one_pair, 1e-12, weights), biases),
        "±1, biases of about 1e-9": (signs, 1e-9 * biases),
        "weights that decay to 1e-15": (decaying, biases / 4),
        "chain of spins, coupled by 1000": (chain, spin_biases),
        "halves 1e6 apart": (
            weights * np.equal.outer(halves, halves) * half_scales,
            biases * half_scales,
        ),
        "sizes over six decades": (wide_weights, wide_biases),
        "weights of 1000 that cancel biases": (
            np.where(cancelling, 1000, weights),
            np.where(index == 0, 1e4, biases - 1000 * cancelling[0]),
        ),
    }
    return {name: Network(upper + upper.T, bias) for name, (upper, bias) in terms.items()}


def make_schedules(network: Network) -> dict[str, np.ndarray]:
    sizes = np.abs(np.append(network.weights.data, network.biases))
    typical_field = np.sqrt((sizes**2).sum() / network.unit_count)
    return {
        "default": make_default_schedule(network, SWEEP_COUNT),
        "typical field": np.geomspace(typical_field, typical_field / 50, SWEEP_COUNT),
        "whole range": np.geomspace(sizes.max(), sizes[sizes > 0].min() / 20, SWEEP_COUNT),
    }


def main() -> None:
    success_rates: dict[str, dict[str, list[float]]] = {}
    for seed in SEEDS:
        for name, network in make_networks(seed).items():
            optimal_state = optimum(network)
            for schedule, temperatures in make_schedules(network).items():
                states = network.anneal(temperatures, REPLICA_COUNT, seed=seed)
                success_rate = reaches_optimum(network, states, optimal_state).mean()
                success_rates.setdefault(name, {}).setdefault(schedule, []).append(success_rate)
    for name, results in success_rates.items():
        cells = (f"{k} {np.mean(v):4.0%} ({np.count_nonzero(v):2})" for k, v in results.items())
        print(f"{name:36}", *cells, sep="  ")


if __name__ == "__main__":
    main()
