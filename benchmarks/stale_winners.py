"""The cost of `search_batch` in map quality on speech, and its gain in emulated time when paged.

python benchmarks/stale_winners.py DIRECTORY
"""

import sys
from copy import replace
from pathlib import Path

import numpy as np

from neuralrack.host.io.datasets import read_inputs
from neuralrack.host.planning import Design
from neuralrack.host.reports.formatting import format_duration
from neuralrack.host.run import train
from neuralrack.host.settings import Settings
from neuralrack.speech.frontend import FrontEnd

SEEDS = range(10)


def main(directory: str) -> None:
    vectors = read_inputs([Path(directory)], FrontEnd(), print).get_usable_vectors()
    print(f"32x32 on {len(vectors):,} vectors; mean and deviation of {len(SEEDS)} seeds")
    print("search_batch, time at order 2048; by rule, quantisation and topographic error")
    for search_batch in (1, 16, 128, 1024, 4096):
        settings = Settings((32, 32), search_batch=search_batch)
        cells = [str(search_batch), format_duration(Design.of(settings, 2048).run_seconds)]
        for rule in ("sign", "proportional"):
            cases = (replace(settings, rule=rule, random_state=seed) for seed in SEEDS)
            qualities = [train(vectors, case, FrontEnd()).map(vectors).quality for case in cases]
            for errors, digits in zip(np.transpose(qualities), (2, 3), strict=True):
                cells.append(f"{errors.mean():.{digits}f} ± {errors.std(ddof=1):.{digits}f}")
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main(sys.argv[1])
