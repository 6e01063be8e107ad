"""Map quality on speech, with default settings, against MiniSom at sigma=3 on the same vectors.

python benchmarks/quality.py DIRECTORY...
"""

import sys
from pathlib import Path

import numpy as np
from minisom import MiniSom

from neuralrack._util.arrays import Floats
from neuralrack.host.io.datasets import read_inputs
from neuralrack.host.run import train
from neuralrack.host.settings import Settings
from neuralrack.speech.frontend import FrontEnd

SEEDS = range(10)


def measure_minisom_quality(vectors: Floats, seed: int) -> tuple[float, float]:
    som = MiniSom(20, 20, vectors.shape[1], sigma=3, random_seed=seed)
    som.random_weights_init(vectors)
    som.train(vectors, 20_000, random_order=True)
    return som.quantization_error(vectors), som.topographic_error(vectors)


def main(directories: list[str]) -> None:
    print(f"Mean and (worst) of {len(SEEDS)} seeds: quantisation error in dB, topographic error")
    for directory in map(Path, directories):
        vectors = read_inputs([directory], FrontEnd(), print).get_usable_vectors()
        results = {"MiniSom": [measure_minisom_quality(vectors, seed) for seed in SEEDS]}
        for rule in ("sign", "proportional"):
            runs = (train(vectors, Settings(rule=rule, random_state=s), FrontEnd()) for s in SEEDS)
            results[rule] = [run.map(vectors).quality for run in runs]
        for name, qualities in results.items():
            mean, worst = np.mean(qualities, axis=0), np.max(qualities, axis=0)
            print(
                f"{directory.name:8}{len(vectors):7,} vectors  {name:13}"
                f"{mean[0]:6.2f} ({worst[0]:5.2f})  {mean[1]:.3f} ({worst[1]:.3f})"
            )


if __name__ == "__main__":
    main(sys.argv[1:])
