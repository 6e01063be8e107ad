"""Record the output of every command on synthetic data, to compare two versions of the code.

python benchmarks/record_runs.py OUTPUT_DIRECTORY [REGEX]

Each command line that matches REGEX leaves its JSON and its files in the directory. Compare two
directories with `diff -r`. The first two lines always run, because others read their runs.
"""

import json
import re
import shlex
import shutil
import sys
from contextlib import chdir, redirect_stdout, suppress
from pathlib import Path

import numpy as np

from neuralrack.host.cli import main
from neuralrack.speech.bundled import RECORDINGS

COMMANDS = """
train t.csv --label kind --shape 6x5 --out t.npz --picture t.png
train voices/slt --shape 8x8 --out speech.npz
train t.csv --preset paper --shape 4x4x3 --toroidal --init pca --passes 3000
train t.csv --shape 6x6 --lattice hexagonal --guard-bits 4 --rounding floor --passes 3000
train t.csv --rule sign --inhibition 0.01 --inhibit-every 3 --overflow wrap --passes 3000
train t.csv --shape 9x9 --cards 2 --card-bytes 256 --dma --passes 200 --engine clocked
train t.csv --shape 5x5 --passes 500 --engine reference --lateral 1:0.5:-0.01
train t.csv --shape 5x5 --passes 500 --firmware chebyshev.mc
train t.csv --shape 5x5 --passes 500 --dead-card random --bus-error-rate 1e-3
train t.csv --start t.npz --passes 500 --out started.cod
map t.npz t.csv --out winners.csv
map speech.npz voices/awb/roy.flac --picture path.png
segment t.npz --names x,y,z --out named.npz --profile profile.csv --picture segments.png
export t.npz --out weights.csv
export t.npz --out t.cod
report t.npz
report speech.npz
demo
asm chebyshev.mc --out chebyshev.rom
plan 32x32x2048 --plot plan.png
bus 20x20x16 --bus-bits 16 --host-bits 16 --plot bus.png
explore 8x8x16 --max-cards 4 --out explore.html --save-rack explored.toml
trace t.csv --shape 3x3 --passes 3 --vcd t.vcd --picture timing.png
monitor t.csv --shape 3x3 --passes 9 -c 'break update' -c continue -c registers -c counters
rtl verify t.csv --shape 2x2 --cards 2 --card-bytes 256 --passes 1 --simulator amaranth
sweep sweep.toml --jobs 1
study inhibition --seeds 2 --passes 1000 --jobs 1
study search --seeds 2 --passes 1000 --jobs 1
study lattice --seeds 2 --passes 1000 --jobs 1
study shrinkage --seeds 2 --passes 1000 --jobs 1
study rules --seeds 2 --passes 1000 --jobs 1
study ring --seeds 2 --passes 1000 --jobs 1
study faults --seeds 2 --passes 300 --jobs 1
experiment single-speaker --seeds 2 --shape 8x8 --passes 2000
experiment multi-speaker --seeds 2 --shape 8x8 --passes 2000
experiment block-length --seeds 1 --shape 8x8 --passes 2000 --lengths 8,32
experiment dimensionality --seeds 1 --passes 2000
experiment waveform --seeds 1 --shape 6x6 --passes 2000 --orders 32
experiment recognise --seeds 1 --shape 8x8 --passes 2000
boltzmann sample --sweeps 200
boltzmann anneal
boltzmann noise --sweeps 200
boltzmann peaks
boltzmann speech
boltzmann ridges --sweeps 20
boltzmann encoder --steps 50 --seeds 2
boltzmann phones --steps 5 --seeds 1 --shape 6x6 --passes 2000
recogniser train voices --unit phone --shape 8x8 --passes 2000 --out phones.npz
recogniser apply phones.npz voices/slt --out phones.csv
syren corpus --out corpus.csv
syren train corpus.csv --cycles 5 --out syren.npz
syren recognise syren.npz corpus.csv --picture stages.png
syren evaluate --cycles 3 --seeds 1
syren tracks corpus.csv --out tracks.csv
syren tuning --out tuning.png
""".strip().splitlines()
SETUP_COMMAND_COUNT = 2
SWEEP = """
data = "builtin:square"
seeds = 2
shape = "5x5"
passes = 500
[grid]
rule = ["sign", "proportional"]
engine = ["fast", "float"]
"""


def write_inputs() -> None:
    kinds = np.arange(400) % 3
    values = np.random.default_rng(0).normal(size=(400, 4)) * [1, 10, 0.1, 5] + 3 * kinds[:, None]
    values[::37, 1] = np.nan
    rows = (
        ",".join([*map(str, row), "xyz"[kind]]) for row, kind in zip(values, kinds, strict=True)
    )
    Path("t.csv").write_text("\n".join(["a,b,c,d,kind", *rows]))
    Path("sweep.toml").write_text(SWEEP)
    shutil.copy(Path(__file__).parent.parent / "firmware/chebyshev.mc", ".")
    shutil.copytree(RECORDINGS, "voices")


def record_commands(pattern: str) -> None:
    for index, command in enumerate(COMMANDS):
        if index < SETUP_COMMAND_COUNT or re.search(pattern, command):
            output = Path(f"{index:02}-{command.split()[0]}.out")
            with output.open("w") as file, redirect_stdout(file), suppress(SystemExit):
                main([*shlex.split(command), "--json"])
            text = output.read_text().replace(str(RECORDINGS), "RECORDINGS")
            output.write_text(json.dumps(json.loads(text), indent=1, sort_keys=True))


if __name__ == "__main__":
    directory, *patterns = sys.argv[1:]
    Path(directory).mkdir(parents=True)
    with chdir(directory):
        write_inputs()
        record_commands("|".join(patterns))
