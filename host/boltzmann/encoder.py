"""The 4-2-4 encoder: two groups of four units that are connected through two hidden units."""

from functools import partial

import numpy as np

from neuralrack._util.progress import Progress
from neuralrack.boltzmann import Layer, Link, Network, Spread, learn, log_likelihood
from neuralrack.boltzmann.exact import boltzmann_distribution

from ..reports.result import Result, Values
from .plots import plot_network

PATTERNS = {"left": np.eye(4), "right": np.eye(4)}
_UNIT_NAMES = "L1", "L2", "L3", "L4", "H1", "H2", "R1", "R2", "R3", "R4"


def learn_encoder(steps: int, seed: int) -> Spread:
    rng = np.random.default_rng(seed)
    links = [Link(side, side, np.zeros((4, 4))) for side in PATTERNS]
    links += [Link(side, "hidden", rng.normal(0, 0.1, (4, 2))) for side in PATTERNS]
    untrained = Spread([Layer("left", 4), Layer("hidden", 2), Layer("right", 4)], links)
    return learn(untrained, PATTERNS, steps=steps, rate=0.07, sweeps=40, seed=seed)


def evaluate_encoder(encoder: Spread) -> Values:
    """Return each pattern's hidden code, and the probability of its right half given its left."""
    network, units = encoder.network(1), encoder.units(1)
    codes, completions = [], []
    for pattern in PATTERNS["left"]:
        clamped = network.clamp(dict(zip(units["left"][0], pattern, strict=True)))
        states, probabilities = boltzmann_distribution(clamped, 1)
        codes.append("".join(map(str, states[probabilities.argmax(), units["hidden"][0]])))
        is_complete = (states[:, units["right"][0]] == pattern).all(axis=1)
        completions.append(probabilities[is_complete].sum())
    return {
        "codes": codes,
        "solved": len(set(codes)) == 4,
        "completion": np.mean(completions),
        "log_likelihood": log_likelihood(encoder, PATTERNS),
    }


def run_encoder(result: Result, progress: Progress, steps: int, seeds: range) -> None:
    encoders, runs = [], []
    for index, seed in enumerate(seeds):
        progress(index, len(seeds))
        encoders.append(learn_encoder(steps, seed))
        runs.append({"seed": seed, **evaluate_encoder(encoders[-1])})
    solved_count = sum(run["solved"] for run in runs)
    result.values |= {"steps": steps, "solved": solved_count, "runs": runs}
    result.add_text(
        f"{solved_count} of {len(runs)} runs of {steps:,} steps gave the four patterns four codes. "
        "Completion is the probability of the right half when the left half is clamped. "
        f"A perfect encoder's log likelihood is {-np.log(4):.3f}."
    )
    rows = [[r["seed"], " ".join(r["codes"]), r["completion"], r["log_likelihood"]] for r in runs]
    result.add_table(["seed", "hidden codes", "completion", "log likelihood"], rows)
    first = encoders[0].network(1)
    named = Network(first.weights, first.biases, _UNIT_NAMES)
    result.add_figure(partial(plot_network, named), "The first encoder.")
