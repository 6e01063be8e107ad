"""The front end against librosa's STFT alone, with the same rate, block and hop.

python benchmarks/frontend.py
"""

import tempfile
from functools import partial
from pathlib import Path

import librosa
import numpy as np
import soundfile
from harness import describe_machine, measure_best_seconds

from neuralrack.speech.frontend import FrontEnd

CASES = {
    "the paper's, 10 min": (FrontEnd(), 600),
    "the paper's, 3 s": (FrontEnd(), 3),
    "4 ms blocks, 2 min": (FrontEnd(8000, 32, 32), 120),
    "25 ms every 10 ms, 40 bands, 2 min": (FrontEnd(16_000, 400, 160, 40), 120),
}


def compute_stft(samples: np.ndarray, front_end: FrontEnd) -> np.ndarray:
    return librosa.stft(
        samples, n_fft=front_end.block_samples, hop_length=front_end.hop_samples, center=False
    )


def load_and_compute_stft(path: Path, front_end: FrontEnd) -> np.ndarray:
    return compute_stft(librosa.load(path, sr=front_end.rate_hz)[0], front_end)


def main() -> None:
    print(describe_machine())
    print("librosa's time over ours; ours includes the bands, logarithms and level")
    print(f"{'':36}{'in memory':>12}{'from a file':>14}")
    for name, (front_end, seconds) in CASES.items():
        samples = np.random.default_rng(0).normal(0, 0.1, seconds * front_end.rate_hz).astype("f4")
        with tempfile.TemporaryDirectory() as directory:
            soundfile.write(path := Path(directory) / "noise.wav", samples, front_end.rate_hz)
            best = measure_best_seconds(
                {
                    "ours": partial(front_end.compute_vectors, [samples]),
                    "librosa": partial(compute_stft, samples, front_end),
                    "ours, file": partial(front_end.read, path),
                    "librosa, file": partial(load_and_compute_stft, path, front_end),
                },
                rounds=15,
            )
        in_memory, from_file = (
            best[f"librosa{suffix}"] / best[f"ours{suffix}"] for suffix in ("", ", file")
        )
        print(f"{name:36}{in_memory:12.2f}{from_file:14.2f}")


if __name__ == "__main__":
    main()
