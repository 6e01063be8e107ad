"""The float engine's CPU time against the 8-bit proportional rule's, and against NumPy's."""

from functools import partial
from time import process_time

from harness import describe_machine, format_shape, make_synthetic_data

from neuralrack.host import RackSOM
from neuralrack.host.controller.reference_run import ReferenceRun

SIZES = [((50,), 2), ((16, 16), 2), ((20, 20), 16), ((13, 23), 39), ((32, 32), 64), ((64, 64), 128)]
VARIANTS = {
    "paper": {"preset": "paper", "rule": "proportional"},
    "inhibition": {"preset": "paper", "rule": "proportional", "radius": 2, "inhibition": 0.01},
    "accurate": {"preset": "accurate"},
}
WEIGHTS_SEARCHED = 4 * 10**8  # in each run, up to 100,000 presentations


def measure_cpu_seconds(functions, rounds=3):
    """Return each function's minimum CPU time. Calls are interleaved."""
    best = [float("inf")] * len(functions)
    for _ in range(rounds):
        for index, function in enumerate(functions):
            start = process_time()
            function()
            best[index] = min(best[index], process_time() - start)
    return best


def main() -> None:
    print(f"{describe_machine()}\nRackSOM.fit on one thread, synthetic data")
    print(f"{'map':12}{'settings':12}{'float, k/s':>11}{'8-bit, k/s':>11}{'time ratio':>11}")
    for shape, order in SIZES:
        table = make_synthetic_data(2000, order)
        passes = min(WEIGHTS_SEARCHED // (shape[0] * shape[-1] * order), 100_000)
        for name, options in VARIANTS.items():
            soms = [
                RackSOM(shape, passes, engine=e, n_jobs=1, **options) for e in ("float", "fast")
            ]
            exact, rack = measure_cpu_seconds([partial(som.fit, table) for som in soms])
            rates = f"{passes / exact / 1000:11,.1f}{passes / rack / 1000:11,.1f}"
            print(f"{format_shape(shape, order):12}{name:12}{rates}{exact / rack:11.1f}")
    table = make_synthetic_data(2000, 16)
    som = RackSOM((20, 20), 20_000, engine="float", **VARIANTS["paper"]).fit(table)
    vectors = som.run_.scaling.to_bytes(table)[0]
    exact, numpy = measure_cpu_seconds(
        [partial(som.fit, table), lambda: ReferenceRun(som.run_.settings, vectors).present(20_000)],
        1,
    )
    print(f"20x20x16: {numpy / exact:.0f} times as fast as the NumPy reference")


if __name__ == "__main__":
    main()
