"""Jobs that the engine was not tuned for, each against the tuned job of the nearest size.

The cost is the time of `fit` or `predict` for each weight byte searched. The data is synthetic.
"""

from functools import partial

import numpy as np
from harness import describe_machine, format_shape, make_synthetic_data, measure_best_seconds

from neuralrack import RackConfig
from neuralrack.host import RackSOM

PROPORTIONAL = {"rule": "proportional"}
# Each family starts with its tuned job: shape, order, settings. The key is the pass count.
FAMILIES = {
    100_000: [
        ((20, 20), 16, {}),
        ((20, 20), 3, {}),
        ((20, 20), 13, {}),
        ((20, 20), 17, {}),
        ((20, 20), 100, {}),
        ((23, 17), 16, {}),
        ((400,), 16, {}),
        ((5, 5, 4, 4), 16, {}),
        ((20, 20), 16, {"lattice": "hexagonal"}),
        ((20, 20), 16, {"toroidal": True}),
        ((20, 20), 16, {"rack": RackConfig(cards=4, card_bytes=1024)}),
        ((20, 20), 16, {"missing": 0.1}),
        ((20, 20), 16, {"search": "euclidean"}),
        ((20, 20), 16, PROPORTIONAL),
        ((20, 20), 16, {"inhibition": 0.01, "inhibit_every": 100}),
        ((20, 20), 16, {"inhibition": 0.01}),
        ((20, 20), 16, PROPORTIONAL | {"guard_bits": 4}),
    ],
    20_000: [
        ((32, 32), 240, {}),
        ((20, 20), 1000, {}),
        ((50, 50), 100, {}),
        ((200, 200), 13, {}),
        ((1024,), 240, {}),
        ((6, 6, 6, 5), 240, {}),
        ((32, 32), 240, {"lattice": "hexagonal"}),
        ((32, 32), 240, {"missing": 0.1}),
        ((32, 32), 240, {"search": "euclidean"}),
    ],
    10_000: [((32, 32), 2048, {}), ((50, 40), 1000, {}), ((200, 200), 100, {})],
}
ROW_COUNT = 2000


def measure_costs(passes, shape, order, settings):
    vectors, settings = make_synthetic_data(ROW_COUNT, order), dict(settings)
    vectors[np.random.default_rng(0).random(vectors.shape) < settings.pop("missing", 0)] = np.nan
    som = RackSOM(shape, passes, preset="paper", **settings)
    queries = np.tile(vectors, (10 if order <= 100 else 1, 1))
    calls = {"fit": partial(som.fit, vectors), "predict": partial(som.predict, queries)}
    seconds = measure_best_seconds(calls, rounds=3)
    per_row = np.array([seconds["fit"] / passes, seconds["predict"] / len(queries)])
    return per_row / som.weights_.size


def measure_tuned_jobs():
    """Print absolute speeds, to compare runs under NUMBA_CPU_NAME and NUMBA_CPU_FEATURES."""
    for passes, ((shape, order, settings), *_) in FAMILIES.items():
        fit, predict = 1e-9 / measure_costs(passes, shape, order, settings)
        print(f"{(*shape, order)}: GB of weights a second, fit {fit:.0f}, predict {predict:.0f}")


def measure_other_jobs():
    print(f"{'Cost of a weight byte, against the tuned job':64}{'fit':>6}{'predict':>8}")
    for passes, jobs in FAMILIES.items():
        measured = [measure_costs(passes, *job) for job in jobs]
        for (shape, order, settings), cost in zip(jobs, measured, strict=True):
            fit, predict = cost / measured[0]
            description = " ".join(f"{k}={getattr(v, 'cards', v)}" for k, v in settings.items())
            print(f"{format_shape(shape, order):14}{description:50}{fit:6.2f}{predict:8.2f}")


def measure_row_costs():
    print("Microseconds a row on 20x20x16, with 100,000 rows and with a million")
    tables = {rows: make_synthetic_data(rows, 16) for rows in (100_000, 1_000_000)}
    som = RackSOM(preset="paper", passes=20_000).fit(tables[100_000])
    for name in ("fit", "predict", "score", "quality", "hits", "partial_fit"):
        calls = {rows: partial(getattr(som, name), table) for rows, table in tables.items()}
        times = measure_best_seconds(calls, rounds=3)
        print(f"{name:14}", *(f"{seconds / rows * 1e6:7.3f}" for rows, seconds in times.items()))


def measure_single_rows():
    from minisom import MiniSom

    rows, peer = make_synthetic_data(2000, 16), MiniSom(20, 20, 16)
    som = RackSOM(preset="paper").fit(rows)

    def predict_with_minisom():
        return [peer.winner(row) for row in rows]

    def update_with_minisom():
        for index, row in enumerate(rows):
            peer.update(row, peer.winner(row), index, len(rows))

    for name, run_minisom in (
        ("predict", predict_with_minisom),
        ("partial_fit", update_with_minisom),
    ):

        def run_own(name=name):
            return [getattr(som, name)(row) for row in rows[:, None]], som.weights_

        seconds = measure_best_seconds({"ours": run_own, "theirs": run_minisom}, rounds=3)
        print(f"one-row {name}: {seconds['theirs'] / seconds['ours']:.1f} times MiniSom's speed")


if __name__ == "__main__":
    print(describe_machine())
    measure_tuned_jobs()
    measure_other_jobs()
    measure_row_costs()
    measure_single_rows()
