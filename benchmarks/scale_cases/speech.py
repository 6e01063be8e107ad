"""Audio, the recogniser, the experiments, Boltzmann networks and SYREN, on synthetic speech."""

import shutil

import numpy as np
import soundfile

from neuralrack.host.recogniser import Recogniser
from neuralrack.speech.bundled import RECORDINGS, VOICES, phrase_recording
from neuralrack.speech.labels import label_file_of, read_labels
from scale_cases import Case

NAMES = "--names '{{word}}_{{speaker}}_*'"
DIGITS = sorted(RECORDINGS.glob("*/digits/*.flac"))
SENTENCES = sorted(RECORDINGS.glob("*/*.flac"))


def write_noisy_copies(paths, copy_count, get_target):
    """Write each recording `copy_count` times, with different noise, beside its label file."""
    rng = np.random.default_rng(0)
    for path in paths:
        samples, rate_hz = soundfile.read(path)
        for index in range(copy_count):
            (target := get_target(path, index)).parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(target, samples + rng.normal(0, 1e-3, len(samples)), rate_hz)
            shutil.copyfile(label_file_of(path), target.with_suffix(".lab"))


def build_digits(directory, scale, copy_count=1):
    """The 40 digits, `copy_count` times for each unit of scale."""
    write_noisy_copies(
        DIGITS,
        copy_count * scale,
        lambda p, i: directory / "audio" / f"{p.stem}_{p.parts[-3]}_{i}.wav",
    )


def build_words(directory, scale):
    """200 words for each unit of scale, and a model."""
    build_digits(directory, scale, 5)
    words, speakers = [path.stem for path in DIGITS], [path.parts[-3] for path in DIGITS]
    Recogniser().fit(DIGITS, words, speakers).save(directory / "model.npz")


def build_sentences(directory, scale, copy_count=1):
    """Two sentences of each of four speakers, `copy_count` times for each unit of scale."""
    write_noisy_copies(
        SENTENCES,
        copy_count * scale,
        lambda p, i: directory / "audio" / p.parent.name / f"{p.stem}{i}.wav",
    )


def build_corpus(directory, scale):
    build_sentences(directory, scale, 5)


def save_phone_model(directory, decoder):
    labels = [read_labels(label_file_of(path)) for path in SENTENCES]
    Recogniser("phone", decoder=decoder).fit(SENTENCES, labels).save(directory / "model.npz")


def build_viterbi_corpus(directory, scale):
    build_corpus(directory, scale)
    save_phone_model(directory, "viterbi")


def build_network_corpus(directory, scale):
    build_sentences(directory, scale)
    save_phone_model(directory, "network")


def build_long_recordings(directory, scale):
    """A minute of stereo at 22,050 Hz for each unit of scale, in each format."""
    speech = np.concatenate([soundfile.read(phrase_recording(voice))[0] for voice in VOICES])
    second_count, rate_hz = 60 * scale, 22_050
    samples = np.outer(np.resize(speech, second_count * rate_hz), [0.9, 0.7])
    for suffix in ("wav", "flac", "mp3"):
        soundfile.write(directory / f"long.{suffix}", samples, rate_hz)
    save_phone_model(directory, "viterbi")


def make_decoding_case(suffix):
    setup = (
        "from neuralrack.speech.bundled import phrase_recording\n"
        "from neuralrack.speech.frontend import FrontEnd\n"
        "FrontEnd().read(phrase_recording('slt'))"
    )
    snippet = f"FrontEnd().read('long.{suffix}')"
    return Case(f"FrontEnd.read {suffix}", build_long_recordings, snippet=snippet, setup=setup)


RECOGNISE_SETUP = """
from pathlib import Path
from neuralrack.host.recogniser import Recogniser
recogniser, paths = Recogniser.load("model.npz"), sorted(Path("audio").rglob("*.wav"))
recogniser.recognise(paths[:1])
"""
APPLY = "recogniser apply model.npz"
CASES = [
    *map(make_decoding_case, ("wav", "flac", "mp3")),
    Case("recogniser train words", build_words, f"recogniser train audio {NAMES} --out new.npz"),
    Case("recogniser apply words", build_words, f"{APPLY} audio {NAMES}"),
    Case(
        "Recogniser.recognise words",
        build_words,
        snippet="recogniser.recognise(paths)",
        setup=RECOGNISE_SETUP,
    ),
    Case("recogniser train phones", build_corpus, "recogniser train audio --out new.npz"),
    Case("recogniser apply phones", build_viterbi_corpus, f"{APPLY} audio"),
    Case("recogniser apply one long file", build_long_recordings, f"{APPLY} long.wav"),
    Case("recogniser apply network", build_network_corpus, f"{APPLY} audio"),
    Case("experiment recognise", build_corpus, "experiment recognise audio --seeds 1"),
    Case("experiment multi-speaker", build_corpus, "experiment multi-speaker audio --seeds 1"),
    Case("experiment dimensionality", build_corpus, "experiment dimensionality audio --seeds 1"),
    Case("boltzmann speech", build_sentences, "boltzmann speech audio"),
    Case(
        "syren train --peaks --normalise",
        build_digits,
        "syren train audio --peaks --normalise folder --cycles 3 --out syren.npz",
    ),
]
