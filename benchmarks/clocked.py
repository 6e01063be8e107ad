"""The clocked engine against Verilator on the generated Verilog, for 20x20x16 on 30 cards.

It needs the extra `rtl`, `verilator`, `make` and `g++`. Both run the same user-written firmware.
The test bench checks the winners and weights that the bus carries, and no registers. The host is so
fast that the cards seldom wait. Every clock of the Verilog counts. Of the engine's, only those in
which the cards work count, though its time includes the bus and the host. Each rate is the best of
ROUNDS in CPU time, so it excludes Verilator's build and the translation of the firmware.
"""

import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
from harness import describe_machine

from neuralrack import RackConfig, Timing
from neuralrack.host.controller.controller import Controller
from neuralrack.host.instruments import Monitor
from neuralrack.host.instruments.lockstep import get_design, record_run
from neuralrack.host.settings import Settings
from neuralrack.machine.firmware import Firmware
from neuralrack.machine.job import Vectors
from neuralrack.rtl.vectors import write_vectors
from neuralrack.rtl.verilator import build_testbench, parse_verdict

VERILATOR_PASSES, ENGINE_PASSES, ROUNDS = 300, 20_000, 3
RACK = RackConfig(timing=Timing(host_hz=1e10))
FIRMWARE = Firmware("""
routine search
    best = 0xffff
    for neuron
        b = 0
        for element
            diff = input - weight
            b = b + abs(diff)
        end
        flag = best > b
        winner = neuron if flag
        best = min(best, b)
    end
end

routine update
    for neuron
        b = sign(gain)
        gain = 0
        for element
            k = b * sign(diff)
            a = weight + k
            weight = a
        end
    end
end
""")
OPTIONS = {"shape": (20, 20), "preset": "paper", "rack": RACK, "firmware": FIRMWARE}
TABLE = np.random.default_rng(0).integers(0, 256, (1000, 16), np.uint8)


def measure_verilator(executable: Path, directory: str) -> float:
    """Return the clocks per CPU second."""
    start = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run([executable], cwd=directory, capture_output=True, text=True).stdout
    stop = resource.getrusage(resource.RUSAGE_CHILDREN)
    cycles, mismatch = parse_verdict(output)
    if mismatch:
        sys.exit(f"the two models differ at {mismatch}")
    return cycles / (stop.ru_utime - start.ru_utime)


def measure_engine() -> float:
    """Return the cards' working clocks per CPU second."""
    run = Controller(Settings(passes=ENGINE_PASSES, **OPTIONS), Vectors(TABLE))
    start = process_time()
    run.present(ENGINE_PASSES)
    return run.stats["card_busy_cycles"] / (process_time() - start)


def main() -> None:
    monitor = Monitor(TABLE, passes=VERILATOR_PASSES, **OPTIONS)
    with TemporaryDirectory() as directory:
        with Path(directory, "vectors.bin").open("wb") as file:
            write_vectors(record_run(monitor, with_registers=False), file)
        options = ("-GCHECK_REGISTERS=0", "-CFLAGS", "-march=native")
        executable = build_testbench(get_design(monitor), Path(directory), *options)
        rates = [
            (measure_verilator(executable, directory), measure_engine()) for _ in range(ROUNDS)
        ]
    verilator_rate, engine_rate = np.max(rates, axis=0)
    print(describe_machine())
    print(f"The same {VERILATOR_PASSES:,} winners and the same weights from both.")
    print(f"Verilator {verilator_rate / 1e6:8.2f} M clocks/s")
    print(f"clocked   {engine_rate / 1e6:8.2f} M clocks/s")
    print(f"{engine_rate / verilator_rate:,.0f} times Verilator")


if __name__ == "__main__":
    main()
