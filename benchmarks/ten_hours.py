"""Peak memory of `neuralrack train` on ten hours of audio in one file, and its progress bar.

python benchmarks/ten_hours.py

The audio is the bundled synthetic speech repeated, with noise, at 16 kHz so that it is
resampled. It takes 1.2 GB in the temporary directory. This needs Linux.
"""

import os
import pty
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from time import perf_counter

import numpy as np
import soundfile
import soxr
from harness import describe_machine

from neuralrack.speech.bundled import RECORDINGS

HOURS = 10
RATE_HZ = 16_000


def write_audio(path: Path) -> None:
    speech = np.concatenate(
        [soundfile.read(file)[0] for file in sorted(RECORDINGS.rglob("*.flac"))]
    )
    speech = soxr.resample(speech, 8000, RATE_HZ)
    noisy = speech + np.random.default_rng(0).normal(0, 0.002, len(speech))
    samples = (noisy * 30_000 / np.abs(noisy).max()).astype(np.int16)
    with soundfile.SoundFile(path, "w", RATE_HZ, 1) as audio:
        while (remaining := HOURS * 3600 * RATE_HZ - audio.frames) > 0:
            audio.write(samples[:remaining])


def main() -> None:
    print(describe_machine())
    with tempfile.TemporaryDirectory() as directory:
        write_audio(path := Path(directory) / "long.wav")
        program = [sys.executable, "-c", "from neuralrack.host.cli import main; main()"]
        master_fd, slave_fd = pty.openpty()  # the bar is drawn only on a terminal
        start, output = perf_counter(), b""
        child = subprocess.Popen(
            [*program, "train", path, "--out", path.with_suffix(".npz")],
            stderr=slave_fd,
            env=os.environ | {"TERM": "xterm"},
        )
        os.close(slave_fd)
        with suppress(OSError):  # how Linux reports that the other end has closed
            while chunk := os.read(master_fd, 1 << 16):
                output += chunk
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(output.decode())
    percentages = set(re.findall(rb"(\d+)%", output))
    print(
        f"{HOURS} hours in {perf_counter() - start:.1f} s, with {usage.ru_maxrss * 1024 / 1e6:.0f} "
        f"MB at the peak; the bar showed {len(percentages)} different percentages"
    )


if __name__ == "__main__":
    main()
