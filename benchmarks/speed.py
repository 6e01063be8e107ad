"""Compare RackSOM with other libraries in training, prediction and quality; update docs/speed.md.

The data is synthetic. Run it on an idle machine; it takes under ten minutes.
"""

import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import peers
from exactness import check_bit_exact
from harness import (
    describe_machine,
    format_shape,
    make_synthetic_data,
    measure_best_seconds,
    measure_call,
)
from scipy.spatial.distance import cdist
from sklearn.base import clone
from speed_report import publish_results

from neuralrack._jit.threads import resolve_thread_count
from neuralrack.analysis import topographic_error
from neuralrack.host import RackSOM
from neuralrack.host.settings import Settings
from neuralrack.machine.lattice import Lattice

JOBS = [((20, 20), 16), ((32, 32), 240), ((32, 32), 2048)]
OWN_SETTINGS = {"default": {}, "paper": {"preset": "paper"}}
FINAL_RADII = (1, 1.5, 2, 3)  # a wider finish trades quantisation error for topographic error
SCHEDULE_FACTORS = 2.0 ** np.arange(-4, 2)
FAISS_METRICS = {"default": "L2", "paper": "L1"}
EPOCHS = 10  # fastersom's default, so that it sees as many vectors as the online trainers
PROBE_SECONDS = 0.5
MAX_PEER_SECONDS = 15  # a slower peer gets a shorter schedule, and no figure for quality


class Job(NamedTuple):
    name: str
    shape: tuple[int, ...]
    vectors: np.ndarray  # presented EPOCHS times
    held_out: np.ndarray
    queries: np.ndarray
    times_noise: bool = False


class Measurement(NamedTuple):
    name: str
    setting: str
    per_second: float
    quality: tuple[float, float] | None = None  # quantisation and topographic error


class JobResult(NamedTuple):
    job: str
    pages: int
    ours: dict[str, Measurement]
    online: list[Measurement]
    batch: Measurement
    searches: dict[str, tuple[Measurement, Measurement]]  # by preset: ours, and faiss
    seconds_to_match: dict[str, tuple[float, float | None]]  # the peer's, and ours


def measure_quality(centres, lattice, vectors):
    """Return the quantisation and topographic error. Every map gets a Euclidean search."""
    distances = cdist(vectors, centres.reshape(lattice.neuron_count, -1))
    first, second = np.argsort(distances, axis=1)[:, :2].T
    return distances.min(axis=1).mean(), topographic_error(lattice, first, second)


def find_fastest_setting(processes, options, path, shape, passes):
    """Return the peer's fastest (thread count, option) on a short schedule, and that speed."""
    speeds = {}
    for threads, process in processes.items():
        for option in options:
            run_probe = partial(process.measure_run, path, shape, option=option)
            run_probe(probe_passes := 200)
            while (seconds := run_probe(probe_passes)[0]) < PROBE_SECONDS:
                if probe_passes == passes:
                    break
                probe_passes = min(4 * probe_passes, passes)
            # One short run is too noisy to choose by, and a wrong choice would flatter us.
            repeats = [run_probe(probe_passes)[0] for _ in range(int(PROBE_SECONDS / seconds))]
            speeds[threads, option] = probe_passes / min([seconds, *repeats])
    return max(speeds.items(), key=lambda item: item[1])


def time_peer(peer, processes, path, shape, passes, held_out):
    (threads, option), speed = find_fastest_setting(processes, peer.options, path, shape, passes)
    setting = f"{threads} thread{'s' * (threads > 1)} {option}".strip()
    if passes / speed > MAX_PEER_SECONDS:
        return Measurement(peer.package, setting, speed)
    rounds = int(np.clip(10 * speed / passes, 2, 15))
    runs = [processes[threads].measure_run(path, shape, passes, option) for _ in range(rounds)]
    seconds, centres = min(runs, key=lambda run: run[0])
    lattice = Lattice(shape, toroidal="local" in option)
    quality = measure_quality(centres, lattice, held_out)
    return Measurement(peer.package, setting, passes / seconds, quality)


def iter_own_results(job):
    """Yield the seconds and the quality of our presets and variants, on schedules that double."""
    # The error is in the data's units, which only the common scaling preserves.
    radii = [(job.shape[0] / 2, radius) for radius in FINAL_RADII]
    variants = [{"scaling": "common", "radius": radius} for radius in radii]
    for options, factor in product((*OWN_SETTINGS.values(), *variants), SCHEDULE_FACTORS):
        som = RackSOM(job.shape, int(factor * EPOCHS * len(job.vectors)), **options)
        seconds = measure_call(partial(som.fit, job.vectors), rounds=1)
        yield seconds, measure_quality(som.cluster_centers_, Lattice(job.shape), job.held_out)


def find_time_to_match(target, own_results):
    """Return our time to come within 1% of the peer's quantisation error, with an ordered map.

    A topographic error under 0.1 counts as ordered.
    """
    limits = 1.01 * target[0], max(target[1], 0.1)
    times = [seconds for seconds, quality in own_results if np.less_equal(quality, limits).all()]
    return min(times, default=None)


def time_search(som, queries, faiss_processes, queries_path, preset):
    """Return the speeds of `som.predict` and of faiss, under the same metric."""
    metric = FAISS_METRICS[preset]
    np.save(weights_path := queries_path.with_name(f"{metric}.npy"), som.cluster_centers_)
    seconds, threads = min(
        (process.measure_run(queries_path, som.shape, 0, weights_path)[0], threads)
        for threads, process in faiss_processes.items()
        for _ in range(2)
    )
    own_seconds = measure_call(partial(som.predict, queries))
    setting = f"{metric}, {threads} thread{'s' * (threads > 1)}"
    return (
        Measurement(f"{preset}, predict", "", len(queries) / own_seconds),
        Measurement("faiss", setting, len(queries) / seconds),
    )


def count_queries(order):
    return min(2**24 // order, 100_000)


def iter_synthetic_jobs():
    for shape, order in JOBS:
        row_count = Settings(shape, preset="paper").resolve().passes // EPOCHS
        vectors, held_out = np.split(make_synthetic_data(row_count + 2000, order), [row_count])
        queries = make_synthetic_data(count_queries(order), order)
        yield Job(format_shape(shape, order), shape, vectors, held_out, queries, times_noise=True)


def run_job(job, processes, directory):
    shape, vectors, held_out = job.shape, job.vectors, job.held_out
    passes, order = EPOCHS * len(vectors), vectors.shape[1]
    np.save(path := directory / "vectors.npy", vectors)
    soms = {name: RackSOM(shape, passes, **options) for name, options in OWN_SETTINGS.items()}
    for som in soms.values():
        check_bit_exact(som, vectors)

    def time_own_fits():
        fits = {name: partial(som.fit, vectors) for name, som in soms.items()}
        return measure_best_seconds(fits, rounds=30 if order < 100 else 3)

    before = time_own_fits()
    *online, batch = (
        time_peer(peer, processes[peer], path, shape, passes, held_out)
        for peer in (*peers.ONLINE, peers.BATCH)
    )
    ours = {}
    for name, after in time_own_fits().items():
        scores = measure_quality(soms[name].cluster_centers_, Lattice(shape), held_out)
        ours[name] = Measurement(name, "", passes / min(before[name], after), scores)
    # Noise is our worst case: all neurons are about equally distant, so nothing is pruned.
    noise = np.random.default_rng(0).random(vectors.shape)
    for name, som in soms.items() if job.times_noise else ():
        seconds = measure_call(partial(clone(som).fit, noise), rounds=1 if order > 1000 else 3)
        ours[f"{name}, on noise"] = Measurement(f"{name}, on noise", "", passes / seconds)
    own_results = list(iter_own_results(job))
    matched = {
        peer.name: (passes / peer.per_second, find_time_to_match(peer.quality, own_results))
        for peer in (*online, batch)
        if peer.quality
    }

    np.save(path, job.queries)
    searches = {
        name: time_search(som, job.queries, processes[peers.SEARCH], path, name)
        for name, som in soms.items()
    }
    return JobResult(job.name, int(som.stats_["pages"]), ours, online, batch, searches, matched)


def run_jobs(jobs):
    """Return each job's result, and a description of the machine and the peers."""
    all_peers = (*peers.ONLINE, peers.BATCH, peers.SEARCH)
    versions = ", ".join(f"{peer.package} {peer.ensure_installed()}" for peer in all_peers)
    counts = sorted({1, resolve_thread_count(None)})
    processes = {peer: {n: peers.PeerProcess(peer, n) for n in counts} for peer in all_peers}
    results = []
    with tempfile.TemporaryDirectory() as directory:
        for job in jobs:
            print(f"Timing {job.name} ...", file=sys.stderr)
            results.append(run_job(job, processes, Path(directory)))
    for by_threads in processes.values():
        for process in by_threads.values():
            process.close()
    return results, f"{describe_machine()}; {versions}"


if __name__ == "__main__":
    publish_results(*run_jobs(iter_synthetic_jobs()))
