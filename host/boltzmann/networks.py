"""Sampling and annealing a user's network, compared with exact results where they exist."""

from contextlib import suppress
from functools import partial

import numpy as np
from scipy.special import softmax

from neuralrack import InputError
from neuralrack._util.progress import Progress
from neuralrack._util.text import format_list
from neuralrack.boltzmann import Network, exact, make_default_schedule, optimum
from neuralrack.boltzmann.relaxation import NOISES
from neuralrack.boltzmann.sweeps import States

from ..reports.result import Result, Values
from .plots import plot_annealing, plot_network, plot_noise_distances
from .sampling import Sampling, make_schedule

_MAX_LISTED_STATES = 10
_MAX_LISTED_UNITS = 40
_MAX_LISTED_NAMES = 12
_NOISE_HEADERS = {
    "temperature": "temperature",
    "perfect_sampled": "perfect",
    "logistic_sampled": "logistic",
    "gaussian_sampled": "Gaussian",
    "gaussian": "Gaussian, exact",
    "nearest_temperature": "best temperature",
    "gaussian_at_nearest": "distance there",
}


def format_names(names: list[str]) -> str:
    return format_list(names, _MAX_LISTED_NAMES, " ") or "none"


def _add_introduction(result: Result, network: Network, sampling: Sampling, schedule: str) -> None:
    clamps = {network.get_name(unit): value for unit, value in network.clamps.items()}
    result.values |= {"units": network.unit_count, "clamps": clamps, **sampling._asdict()}
    result.add_text(
        f"{network.unit_count:,} units and {network.weights.nnz // 2:,} weights; clamped: "
        f"{format_names([f'{name}={value}' for name, value in clamps.items()])}. "
        f"{sampling.replicas:,} replicas, {sampling.sweeps:,} sweeps {schedule}, "
        f"{sampling.noise} noise."
    )


def _add_states(result: Result, network: Network, states: States, by_energy: bool) -> None:
    packed = np.packbits(states, axis=1)
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, indices, counts = np.unique(keys, return_index=True, return_counts=True)
    distinct, fractions = states[indices], counts / len(states)
    energies = network.energy(distinct)
    ranking = np.lexsort((-counts, energies) if by_energy else (energies, -counts))
    result.values["states"] = records = [
        {"on": network.on(distinct[index]), "energy": energies[index], "share": fractions[index]}
        for index in ranking[:_MAX_LISTED_STATES]
    ]
    rows = [[format_names(r["on"]), f"{r['energy']:.12g}", f"{r['share']:.3f}"] for r in records]
    caption = f"The {'lowest' if by_energy else 'most frequent'} final states"
    result.add_table(["units on", "energy", "share of replicas"], rows, caption)


def run_sampling(
    result: Result, progress: Progress, network: Network, temperature: float, sampling: Sampling
) -> None:
    sweeps, replicas, noise, seed, n_jobs = sampling
    schedule, counted = make_schedule(temperature, temperature, sweeps), -(-sweeps // 2)
    states, confidence = network.relax(
        schedule, replicas, noise, seed, counted_sweeps=counted, n_jobs=n_jobs, progress=progress
    )
    _add_introduction(result, network, sampling, f"at temperature {temperature:g}")
    result.values |= {"temperature": temperature, "mean_energy": network.energy(states).mean()}
    _add_states(result, network, states, by_energy=False)
    names, columns = list(map(network.get_name, range(network.unit_count))), [confidence]
    with suppress(InputError):  # too many units, or the temperature is too low
        columns.append(exact.boltzmann_distribution(network, temperature).confidence)
    result.values["exact_confidence"] = None
    for key, column in zip(("confidence", "exact_confidence"), columns, strict=False):
        result.values[key] = dict(zip(names, column, strict=True))
    units = range(min(network.unit_count, _MAX_LISTED_UNITS))
    result.add_table(
        ["unit", "confidence", "Boltzmann's, exact"][: 1 + len(columns)],
        [[names[unit], *(f"{column[unit]:.3f}" for column in columns)] for unit in units],
        "The fraction of time on, in the second half of the sweeps",
    )
    if network.unit_count > _MAX_LISTED_UNITS:
        result.add_text(f"These are the first {_MAX_LISTED_UNITS} units; the JSON has them all.")
    caption = "The network. A clamped unit has a thick edge."
    result.add_figure(partial(plot_network, network, confidence), caption)


def run_annealing(
    result: Result,
    progress: Progress,
    network: Network,
    ends: tuple[float, float] | None,
    sampling: Sampling,
) -> None:
    """`ends` are the first and last temperatures, or None for the default schedule."""
    sweeps = sampling.sweeps
    schedule = make_schedule(*ends, sweeps) if ends else make_default_schedule(network, sweeps)
    ends = ends or (schedule[0], schedule[-1])
    states = sampling.anneal(network, schedule, progress)
    energies, lowest = network.energy(states), None
    _add_introduction(result, network, sampling, f"from temperature {ends[0]:.3g} to {ends[1]:.3g}")
    _add_states(result, network, states, by_energy=True)
    with suppress(InputError):  # the weight matrix's bandwidth is too large
        optimal_state = optimum(network)
        lowest = float(network.energy(optimal_state))
        fraction = exact.reaches_optimum(network, states, optimal_state).mean()
        result.add_text(f"The exact optimum is {lowest:.12g}; {fraction:.0%} of replicas reach it.")
    result.values |= {"temperatures": ends, "mean_energy": energies.mean()}
    result.values["optimum_energy"] = lowest
    plot = partial(plot_annealing, network, states[energies.argmin()], schedule, sampling, lowest)
    result.add_figure(plot, "The lowest state found, and energy against temperature.")


def _measure_noises(network: Network, temperature: float, sampling: Sampling) -> Values:
    sweeps, replicas, _, seed, n_jobs = sampling
    states, gaussian = exact.settled_distribution(network, temperature, "gaussian")
    boltzmann = exact.boltzmann_distribution(network, temperature).probabilities
    energies, candidates = network.energy(states), temperature * np.linspace(0.1, 1, 901)
    distances = [
        exact.compute_total_variation(gaussian, softmax(-energies / t)) for t in candidates
    ]
    record = {
        "temperature": temperature,
        "gaussian": exact.compute_total_variation(gaussian, boltzmann),
        "nearest_temperature": candidates[np.argmin(distances)],
        "gaussian_at_nearest": min(distances),
    }
    free_units = [unit for unit in range(network.unit_count) if unit not in network.clamps]
    histograms = {}
    for noise in NOISES:
        samples = network.sample(temperature, sweeps, replicas, noise, seed, n_jobs=n_jobs)
        state_indices = samples[:, free_units] @ (1 << np.arange(len(free_units))[::-1])
        histograms[noise] = np.bincount(state_indices, minlength=len(states))
    histograms["perfect"] = np.random.default_rng(seed).multinomial(replicas, boltzmann)
    for name, counts in histograms.items():
        record[f"{name}_sampled"] = exact.compute_total_variation(counts / replicas, boltzmann)
    return record


def run_noise_comparison(
    result: Result,
    progress: Progress,
    network: Network,
    temperatures: list[float],
    sampling: Sampling,
) -> None:
    sweeps, replicas, _, seed, _ = sampling
    records = []
    for index, temperature in enumerate(temperatures):
        progress(index, len(temperatures))
        records.append(_measure_noises(network, temperature, sampling))
    result.values |= {"sweeps": sweeps, "replicas": replicas, "seed": seed, "distances": records}
    result.add_text(
        "Total variation distance from the Boltzmann distribution. Samples are the final states "
        f"of {replicas:,} replicas after {sweeps:,} sweeps; perfect ones are drawn from the "
        "enumerated distribution. Gaussian noise is also compared with the Boltzmann "
        "distribution at the temperature that fits it best."
    )
    rows = [[record[key] for key in _NOISE_HEADERS] for record in records]
    result.add_table(list(_NOISE_HEADERS.values()), rows)
    caption = "Each noise's distance from the Boltzmann distribution."
    result.add_figure(partial(plot_noise_distances, records), caption)
