"""Map quality with default settings, beside the best MiniSom. docs/minisom.md has the method.

python benchmarks/accuracy.py [--data DATA] [--mnist FILE] [--news FILE] [--only NAME...]

MiniSom takes about half an hour in all. Its results are deterministic, and are cached in .peers.
"""

import argparse
from pathlib import Path

import numpy as np
from joblib import Memory
from minisom import MiniSom
from quality_tasks import Task, compute_explained_variance, load_tasks
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import StandardScaler

from neuralrack.analysis import topographic_error
from neuralrack.analysis.labelling import calibrate_labels
from neuralrack.host import RackSOM
from neuralrack.machine.lattice import Lattice
from neuralrack.scaling import Scaling

SIGMAS = (1, 1.5, 2, 2.5, 3, 4, 5)
SEARCH_PASSES, FINAL_PASSES = 20_000, 100_000
MAX_TOPOGRAPHIC_ERROR = 0.10
CACHE = Memory(Path(__file__).resolve().parent.parent / ".peers" / "minisom", verbose=0)


def evaluate_rack(task: Task, **settings) -> np.ndarray:
    """The mean score and topographic error."""
    results = []
    for seed, (train, test) in enumerate(task.split_rows()):
        som = RackSOM((task.side,) * 2, random_state=seed, **settings).fit(task.X[train])
        if task.y is None:
            score = compute_explained_variance(task.X, som.predict(task.X))
        else:
            predicted = som.calibrate(task.X[train], task.y[train]).classify(task.X[test])
            score = task.score_labels(task.y[test], predicted)
        results.append((score, som.quality(task.X[train]).topographic_error))
    return np.mean(results, axis=0)


@CACHE.cache
def train_minisom(X: np.ndarray, side: int, sigma: float, passes: int, seed: int) -> np.ndarray:
    som = MiniSom(side, side, X.shape[1], sigma=sigma, random_seed=seed)
    som.random_weights_init(X)
    som.train(X, passes, random_order=True)
    return som.get_weights().reshape(side * side, -1)


def evaluate_minisom(task: Task, sigma: float, passes: int) -> np.ndarray:
    """The mean score and topographic error."""
    lattice, results = Lattice((task.side,) * 2), []
    for seed, (train, test) in enumerate(task.split_rows()):
        X = task.X
        if not task.shared_unit:
            X = np.nan_to_num(StandardScaler().fit(X[train]).transform(X))
        centres = train_minisom(X[train], task.side, sigma, passes, seed)
        first, second = pairwise_distances(X, centres).argsort(axis=1)[:, :2].T
        if task.y is None:
            score = compute_explained_variance(task.X, first)
        else:
            # The bytes serve only to find the nearest labelled neuron for one that won nothing.
            weights = Scaling.fit(centres, "common").to_bytes(centres)[0].values
            labelling = calibrate_labels(lattice, weights, first[train], task.y[train], "euclidean")
            score = task.score_labels(task.y[test], labelling.labels[first[test]])
        results.append((score, topographic_error(lattice, first[train], second[train])))
    return np.mean(results, axis=0)


def find_best_minisom(task: Task) -> tuple[np.ndarray, np.ndarray]:
    """The best result among the ordered maps, and the best among all."""
    results = {sigma: evaluate_minisom(task, sigma, SEARCH_PASSES) for sigma in SIGMAS}
    threshold = max(MAX_TOPOGRAPHIC_ERROR, min(error for _, error in results.values()))
    ordered = [sigma for sigma in SIGMAS if results[sigma][1] <= threshold]
    sigma = max(ordered, key=lambda sigma: results[sigma][0])
    best_ordered = max(results[sigma], evaluate_minisom(task, sigma, FINAL_PASSES), key=tuple)
    return best_ordered, max(best_ordered, *results.values(), key=tuple)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the directory that has vowels/ and tables/")
    parser.add_argument("--mnist", type=Path, help="CSV rows of 784 pixels and the digit")
    parser.add_argument("--news", type=Path, help="20 Newsgroups in Orange's .tab format")
    parser.add_argument("--only", nargs="+", help="the names of the tasks to run")
    arguments = parser.parse_args()
    print(
        "| Task | Defaults | Best ordered MiniSom | Difference, points | Best MiniSom, any order |"
    )
    differences = []
    for task in load_tasks(arguments.data, arguments.mnist, arguments.news):
        if arguments.only and task.name not in arguments.only:
            continue
        results = evaluate_rack(task), *find_best_minisom(task)
        differences.append(100 * (results[0][0] - results[1][0]))
        rack, ordered, best = (f"{score:.1%} ({error:.3f})" for score, error in results)
        print(f"| {task.name} | {rack} | {ordered} | {differences[-1]:+.1f} | {best} |", flush=True)
    print(f"Mean difference: {np.mean(differences):+.1f} points")


if __name__ == "__main__":
    main()
