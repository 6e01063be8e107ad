"""The wall-time cost of paging on the fast engine, and the latency of the planning commands."""

from functools import partial

import numpy as np
from harness import (
    describe_machine,
    format_shape,
    measure_best_seconds,
    print_startup_times,
    run_cli,
)

from neuralrack import RackConfig
from neuralrack.host import RackSOM

# Shape, order, presentations, and a rack that must page them.
JOBS = [
    ((32, 32), 2048, 10_000, RackConfig()),
    ((64, 64), 128, 20_000, RackConfig()),
    ((20, 20), 16, 400_000, RackConfig(cards=4, card_bytes=1024)),
]
COMMANDS = [
    "plan 32x32x2048",
    "bus 20x20x16",
    "bus 32x32x2048",
    "bus 1024x1024x1024",
    "bus 10x10x10x10x10x10x16",
    "explore 20x20x16",
    "explore 32x32x2048",
    "explore 1024x1024x16",
]


def measure_paging() -> None:
    for shape, order, passes, rack in JOBS:
        vectors = np.random.default_rng(0).random((500, order))
        paged, resident = (
            RackSOM(shape, passes, preset="paper", rack=r) for r in (rack, RackConfig(cards=256))
        )
        seconds = measure_best_seconds(
            {"paged": partial(paged.fit, vectors), "resident": partial(resident.fit, vectors)}
        )
        assert np.array_equal(paged.weights_, resident.weights_)
        assert resident.stats_["pages"] == 1
        print(
            f"{format_shape(shape, order):11} in {paged.stats_['pages']} pages: "
            f"{seconds['paged'] / seconds['resident']:.2f} times the resident run's "
            f"{seconds['resident'] * 1e3:.0f} ms"
        )


def measure_commands() -> None:
    commands = {command: partial(run_cli, *command.split()) for command in COMMANDS}
    print_startup_times(commands, rounds=2)


def main() -> None:
    print(describe_machine())
    measure_paging()
    measure_commands()


if __name__ == "__main__":
    main()
