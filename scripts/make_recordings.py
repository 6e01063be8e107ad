"""Make the bundled recordings with the Flite speech synthesiser (Debian's package `flite`).

python scripts/make_recordings.py
"""

import subprocess
import tempfile
from pathlib import Path

import soundfile
import soxr

OUTPUT_DIRECTORY = Path(__file__).resolve().parent.parent / "neuralrack" / "speech" / "recordings"
VOICES = {"awb": "awb", "kal": "kal16", "rms": "rms", "slt": "slt"}
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
TEXTS = {
    "roy": "Why were you away a year, Roy?",
    "fishermen": "Some fishermen sang those hymns in the early morning sunshine.",
    **{f"digits/{digit}": digit for digit in DIGITS},
}
RATE_HZ = 8000


def synthesise_recording(voice: str, text: str, target: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        wave = Path(temporary_directory) / "speech.wav"
        command = ["flite", "-voice", voice, "-psdur", "-t", text, "-o", str(wave)]
        phones = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        samples, rate_hz = soundfile.read(wave)
    target.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(target.with_suffix(".flac"), soxr.resample(samples, rate_hz, RATE_HZ), RATE_HZ)
    phone_ends = (entry.split(":") for entry in phones.split())
    lines = ["#", *(f"{seconds} 125 {phone}" for phone, seconds in phone_ends)]
    target.with_suffix(".lab").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    for speaker, voice in VOICES.items():
        for name, text in TEXTS.items():
            synthesise_recording(voice, text, OUTPUT_DIRECTORY / speaker / name)
