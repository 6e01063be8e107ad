"""Runs one peer, in that peer's own environment. Each JSON request line gets a line of seconds.

Compilation and the conversion of the data to the peer's preferred dtype are not timed.
"""

import json
import sys
from functools import cache
from pathlib import Path
from time import perf_counter

import numpy as np


def split_into_epochs(vectors, passes):
    return vectors[:passes], max(passes // len(vectors), 1)


def prepare_minisom(vectors, shape, passes, option):
    from minisom import MiniSom

    som = MiniSom(*shape, vectors.shape[1], sigma=3, random_seed=0)
    return lambda: som.train(vectors, passes, random_order=True) or som.get_weights()


def prepare_numbasom(vectors, shape, passes, option):
    from numbasom import SOM

    SOM(shape).train(vectors, 2)
    return lambda: SOM(shape).train(vectors, passes)


@cache
def compile_chisom(shape, order, option):
    """chi-som recompiles for each instance. Its local update works only on a torus."""
    from chisom import Som

    distance, extent = option.split()
    local = extent == "local"
    geometry = "euclidean_toroid" if local else "euclidean"
    som = Som(*shape, order, distance, geometry, use_local_neighborhood=local, seed=0)
    start = som.trainer_instance.codebook.copy()
    som.train(np.zeros((2, order), np.float32), 1, 0.5)
    return som, start


def prepare_chisom(vectors, shape, passes, option):
    som, start = compile_chisom(shape, vectors.shape[1], option)
    som.trainer_instance.codebook = start.copy()
    vectors, epochs = split_into_epochs(vectors.astype(np.float32), passes)
    steps = {"batchsize": max(passes // 100, 1), "alpha_decay": "exponential"}
    return lambda: som.train(vectors, epochs, 0.5, **steps) or som.trainer_instance.codebook


def prepare_fastersom(vectors, shape, passes, option):
    from fastersom import SOM

    vectors, epochs = split_into_epochs(vectors.astype(np.float32), passes)
    return lambda: SOM(*shape, epochs, init="sample", random_state=0).fit(vectors).weights_


def prepare_faiss(vectors, shape, passes, option):
    """Here `option` is the file of weights to search, named after the metric: L1 or L2."""
    import faiss

    metric = getattr(faiss, f"METRIC_{Path(option).stem}")
    index, vectors = faiss.IndexFlat(vectors.shape[1], metric), vectors.astype(np.float32)
    index.add(np.load(option).astype(np.float32))
    return lambda: index.search(vectors, 1)[1]


def main():
    prepare, replies = globals()[f"prepare_{sys.argv[1]}"], sys.stdout
    sys.stdout = sys.stderr  # some peers print to stdout
    for request in map(json.loads, sys.stdin):
        vectors = np.load(request["vectors"])
        run = prepare(vectors, tuple(request["shape"]), request["passes"], request["option"])
        start = perf_counter()
        result = run()
        seconds = perf_counter() - start
        np.save(request["result"], result)
        print(seconds, file=replies, flush=True)


if __name__ == "__main__":
    main()
