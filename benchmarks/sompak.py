"""The fraction of winners that equal SOM_PAK's, on synthetic columns with large offsets.

The reference follows SOM_PAK's find_winner_euc: single precision, and the lowest index on a tie.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import make_synthetic_data

from neuralrack.host import RackSOM

SPANS, OFFSETS = [30, 30, 10, 10, 15], [10, 10, -5, -5, 400]


def measure_agreement(som: RackSOM, codebook: Path, table: np.ndarray) -> float:
    units = np.loadtxt(codebook, np.float32, skiprows=1)
    expected = ((table.astype(np.float32)[:, None] - units) ** 2).sum(axis=2).argmin(axis=1)
    return float(np.mean(som.predict(table) == expected))


def main() -> None:
    table = make_synthetic_data(4000, 5) * SPANS + OFFSETS
    results: dict[str, list[float]] = {}
    with TemporaryDirectory() as directory:
        path = Path(directory) / "map.cod"
        for seed in range(5):
            for scaling in ("common", "columns"):
                som = RackSOM((8, 12), scaling=scaling, search="euclidean", random_state=seed)
                som.fit(table).save(path)
                results.setdefault(scaling, []).append(measure_agreement(som, path, table))
            np.savetxt(path, som.cluster_centers_, "%g", header="5 rect 12 8 bubble", comments="")
            agreement = measure_agreement(RackSOM.load(path), path, table)
            results.setdefault("foreign codebook", []).append(agreement)
    for name, values in results.items():
        print(f"{name}: {min(values):.2%} to {max(values):.2%}")


if __name__ == "__main__":
    main()
