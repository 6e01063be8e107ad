"""Annealing against dwave-samplers, on one thread, at equal mean energy; and growth with length.

Both get the same network and temperatures. dwave-samplers has two rules. Its Gibbs rule is our
logistic noise, so equal sweeps give equal energy. Its default, Metropolis, converges faster per
sweep, so we add sweeps until we reach its mean energy.
"""

import tracemalloc
from functools import partial

import dimod
import numpy as np
from dwave.samplers import SimulatedAnnealingSampler
from harness import describe_machine, measure_best_seconds, measure_call
from scipy import sparse

from neuralrack.boltzmann import Layer, Link, Network, Spread

FRAME_COUNT, CHANNEL_COUNT, SWEEP_COUNT = 200, 16, 300
ENERGY_REPLICAS = 256


def make_spread() -> Spread:
    """Degree 9: two channels either side, and three in each adjacent frame, except at the edges."""
    rng = np.random.default_rng(0)
    offsets = (0, 1), (0, 2), (1, -1), (1, 0), (1, 1)
    links = [Link("u", "u", rng.normal(size=CHANNEL_COUNT - abs(k)), lag, k) for lag, k in offsets]
    return Spread([Layer("u", CHANNEL_COUNT)], [Link("input", "u", 1.0), *links], CHANNEL_COUNT)


def make_inputs(frames: int) -> np.ndarray:
    return np.random.default_rng(1).normal(size=(frames, CHANNEL_COUNT))


def make_irregular_network(units: int) -> Network:
    rng = np.random.default_rng(2)
    endpoints = rng.integers(units, size=(2, 9 * units // 2))
    weights = rng.normal(size=endpoints.shape[1]) * (endpoints[0] != endpoints[1])
    directed = sparse.csr_array((weights, endpoints), (units, units))
    return Network(directed + directed.T, rng.normal(size=units))


def make_temperatures(sweeps: int) -> np.ndarray:
    return np.geomspace(3, 0.05, sweeps)


def compare_annealers(name: str, network: Network, rule: str) -> None:
    pairs = sparse.triu(network.weights, format="coo")
    quadratic = pairs.row, pairs.col, -pairs.data
    model = dimod.BQM.from_numpy_vectors(-network.biases, quadratic, 0, "BINARY")
    model.change_vartype("SPIN")  # its native form, so that the conversion is not timed

    def run_dwave(replicas: int) -> np.ndarray:
        samples = SimulatedAnnealingSampler().sample(
            model,
            num_reads=replicas,
            beta_schedule_type="custom",
            beta_schedule=1 / make_temperatures(SWEEP_COUNT),
            proposal_acceptance_criteria=rule,
            seed=0,
        )
        return samples.record.energy

    def run_own(sweeps: int, replicas: int) -> np.ndarray:
        rebuilt = Network(network.weights, network.biases)  # its checks and layout are timed too
        return rebuilt.anneal(make_temperatures(sweeps), replicas, n_jobs=1)

    target, sweeps = run_dwave(ENERGY_REPLICAS), SWEEP_COUNT
    while (energy := network.energy(run_own(sweeps, 2 * ENERGY_REPLICAS)).mean()) > target.mean():
        if rule == "Gibbs":
            break
        sweeps += SWEEP_COUNT // 10
    error = target.std() / len(target) ** 0.5
    print(
        f"{name}, {rule}: mean energy {target.mean():.2f} +- {error:.2f}"
        f" in {SWEEP_COUNT} sweeps; ours {energy:.2f} in {sweeps}"
    )
    for replicas in (64, 1):
        runs = {"theirs": partial(run_dwave, replicas), "ours": partial(run_own, sweeps, replicas)}
        seconds = measure_best_seconds(runs, rounds=2 if replicas > 1 else 10)
        millions = network.unit_count * replicas / 1e6
        print(
            f"  {replicas:2} replicas: {seconds['theirs'] / seconds['ours']:5.1f} times its speed "
            f"({millions * sweeps / seconds['ours']:,.0f} and "
            f"{millions * SWEEP_COUNT / seconds['theirs']:,.0f} M updates/s)"
        )


def build_and_anneal(values: np.ndarray) -> None:
    make_spread().network(values).anneal(make_temperatures(100), 1, n_jobs=1)


def measure_scaling() -> None:
    print("Building and annealing one replica, for each frame:")
    for frames in (1000, 10_000, 100_000):
        run = partial(build_and_anneal, make_inputs(frames))
        seconds = measure_call(run, rounds=1)
        tracemalloc.start()
        run()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"  {frames:7,} frames: {seconds / frames * 1e6:5.1f} us, {peak / frames:,.0f} bytes")


def main() -> None:
    print(describe_machine())
    network = make_spread().network(make_inputs(FRAME_COUNT))
    compare_annealers("time-spread", network, "Gibbs")
    compare_annealers("time-spread", network, "Metropolis")
    compare_annealers("irregular", make_irregular_network(network.unit_count), "Metropolis")
    measure_scaling()


if __name__ == "__main__":
    main()
