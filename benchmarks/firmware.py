"""Own firmware and faults through `RackSOM.fit` and `train`: translated against interpreted.

The data is synthetic. Times are CPU seconds, after a run that loads the kernels. The first fit
includes the translation of its routines, and later fits in the same process reuse them.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from unittest.mock import patch

import numpy as np
from harness import (
    describe_machine,
    format_shape,
    make_synthetic_data,
    measure_best_seconds,
    run_cli,
)

from neuralrack import RackConfig, Timing
from neuralrack.engines.clocked import dispatch
from neuralrack.host import RackSOM
from neuralrack.host.instruments import Faults, Firmware

CHEBYSHEV = Path(__file__).resolve().parent.parent / "firmware" / "chebyshev.mc"
DEAD_ZONE = Firmware("""
routine update
    for neuron
        k = gain
        gain = 0
        for element
            flag = 0x2 < abs(diff)
            a = k * diff
            a = a + round
            a = a >> fraction
            a = a + weight
            weight = a if flag
        end
    end
end
""")
SEARCH = {"firmware": CHEBYSHEV}
WIRED_AND = RackConfig(timing=Timing(arbitration="wired-and"))
CASES = (  # name, shape, order, presentations, options
    ("own search", (20, 20), 16, 20_000, SEARCH),
    ("own search", (7, 9), 3, 100_000, SEARCH),
    ("own search", (31, 33), 39, 10_000, SEARCH),
    ("own search", (12, 12), 300, 5_000, SEARCH),
    ("own search, paged", (40, 40), 200, 300, SEARCH),
    ("own search, 100 cards", (50, 50), 12, 5_000, SEARCH | {"rack": RackConfig(100)}),
    ("own search, wired AND", (20, 20), 16, 20_000, SEARCH | {"rack": WIRED_AND}),
    ("own update", (20, 20), 16, 20_000, {"firmware": DEAD_ZONE}),
    ("stuck bits", (20, 20), 16, 20_000, {"faults": Faults(stuck_bit_rate=1e-3)}),
    ("bus errors", (20, 20), 16, 20_000, {"faults": Faults(bus_error_rate=1e-4)}),
)


def measure_fit(som: RackSOM, data: np.ndarray) -> float:
    start = process_time()
    som.fit(data)
    return process_time() - start


def compare_fits() -> None:
    print(f"{'':34}interpreted   first   later  speed-up  M card clocks/s  presentations/s")
    for name, shape, order, passes, options in CASES:
        som, data = (
            RackSOM(shape, passes, preset="paper", **options),
            make_synthetic_data(500, order),
        )
        dispatch._get_profile.cache_clear()
        with patch.object(dispatch, "_CLOCKS_PER_TRANSLATED_WORD", 1 << 50):
            RackSOM(shape, 1, preset="paper", **options).fit(data)
            interpreted, expected = measure_fit(som, data), som.weights_
        dispatch._get_profile.cache_clear()
        first, *others = (measure_fit(som, data) for _ in range(4))
        assert np.array_equal(som.weights_, expected), name
        later = min(others)
        print(
            f"{name:23}{format_shape(shape, order):11}{interpreted:11.3f}{first:8.3f}{later:8.3f}"
            f"{interpreted / later:10.1f}{som.stats_['card_busy_cycles'] / later / 1e6:17.0f}"
            f"{passes / later:17,.0f}"
        )


def compare_commands() -> None:
    with TemporaryDirectory() as directory:
        np.save(data := Path(directory, "data.npy"), make_synthetic_data(500, 24))
        command = ("train", data, "--shape", "16x24", "--passes", 200_000, "--preset", "paper")
        functions = {
            "shipped": lambda: run_cli(*command),
            "own": lambda: run_cli(*command, "--firmware", CHEBYSHEV),
        }
        seconds = measure_best_seconds(functions, rounds=2)
    print(
        f"train --firmware, 200,000 presentations of 16x24x24: {seconds['own']:.2f} s elapsed, "
        f"{seconds['own'] / seconds['shipped']:.2f} times the shipped firmware on the fast engine"
    )


if __name__ == "__main__":
    print(describe_machine())
    compare_fits()
    compare_commands()
