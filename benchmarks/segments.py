"""Agreement of the default map's segments with known classes, as adjusted Rand indices.

python benchmarks/segments.py DATA_DIRECTORY

The clustering method was chosen on the tables before cytometry, which was held out.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from quality_tasks import Task, load_vowel_tasks
from sklearn import datasets
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from neuralrack.host import RackSOM

SEEDS = range(10)


def draw_mixture(seed: int, degrees_of_freedom: int) -> Task:
    """Eight synthetic groups, from 45% to 0.7% of the rows, with Student's t noise."""
    rng, shares = np.random.default_rng(seed), 0.55 ** np.arange(8)
    y = rng.choice(8, 6000, p=shares / shares.sum())
    centres, scales = 2.2 * rng.normal(size=(8, 10)), rng.uniform(0.5, 1.5, (8, 10))
    X = centres[y] + scales[y] * rng.standard_t(degrees_of_freedom, (6000, 10))
    return Task(f"synthetic-{seed}", X, y)


def load_tasks(data: Path) -> Iterator[Task]:
    for name in ("iris", "wine", "breast_cancer", "digits"):
        yield Task(name, *getattr(datasets, f"load_{name}")(return_X_y=True))
    yield from list(load_vowel_tasks(data / "vowels"))[:2]
    yield from map(draw_mixture, range(4), (100, 100, 5, 5), strict=True)
    cells = pd.read_csv(data / "tables/cytometry.csv")
    yield Task("cytometry", cells.drop(columns="cell").to_numpy(), cells["cell"].to_numpy(str))


if __name__ == "__main__":
    print("| Table | Segments | Suggested | Mean | Worst | k-means on the neurons |")
    for task in load_tasks(Path(sys.argv[1])):
        count = 8 if task.name == "cytometry" else len(np.unique(task.y))  # it has 6 types
        scores, baselines = [], []
        for seed in SEEDS:
            som = RackSOM(random_state=seed).fit(task.X).cluster_neurons(count)
            scores.append(adjusted_rand_score(task.y, som.predict_cluster(task.X)))
            clusters = KMeans(count, n_init=10, random_state=0).fit_predict(som.run_.neuron_weights)
            baselines.append(adjusted_rand_score(task.y, clusters[som.predict(task.X)]))
        figures = (f"{x:.3f}" for x in (np.mean(scores), min(scores), np.mean(baselines)))
        print(f"| {task.name} | {count} | {som.suggest_cluster_count()} | {' | '.join(figures)} |")
