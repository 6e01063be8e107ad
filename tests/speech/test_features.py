"""The mel and MFCC front ends, normalisation, feature files, and labels in `train`."""

import shutil

import numpy as np
import pytest
from scipy.fft import dct

from neuralrack import InputError
from neuralrack.host.io.datasets import read_inputs
from neuralrack.host.io.run_file import load_run
from neuralrack.speech.bundled import RECORDINGS, phrase_recording
from neuralrack.speech.frontend import FrontEnd

SMALL_MAP = ("--shape", "4x4", "--passes", 500)


@pytest.mark.parametrize("band", [2, 10, 22])
def test_tone_peaks_in_its_mel_band(band):
    mel = (band + 1) / 25 * 2595 * np.log10(1 + 4000 / 700)
    hz = 700 * (10 ** (mel / 2595) - 1)
    front_end = FrontEnd(features="mel")
    tone = np.sin(2 * np.pi * hz / 8000 * np.arange(2048)).astype(np.float32)
    assert (front_end.compute_vectors([tone]).argmax(axis=1) == band).all()
    assert front_end.list_element_names()[band] == f"{hz:.0f} Hz"


def test_mfcc_is_cosine_transform_of_mel_bands():
    mel, mfcc = (FrontEnd(features=name).read(phrase_recording("slt")) for name in ("mel", "mfcc"))
    assert mfcc == pytest.approx(dct(mel, norm="ortho")[:, :13], abs=1e-3)


@pytest.mark.parametrize("features", ["mel", "mfcc"])
def test_digital_silence_is_detected(features):
    front_end = FrontEnd(features=features)
    samples = np.append(np.zeros(512), np.random.default_rng(0).normal(size=512))
    vectors = front_end.compute_vectors([samples.astype(np.float32)])
    assert front_end.is_silent(vectors).tolist() == [True, True, False, False]


@pytest.mark.parametrize("values", [{"features": "plp"}, {"features": "mfcc", "coefficients": 25}])
def test_invalid_front_end_is_rejected(values):
    with pytest.raises(InputError, match="must be"):
        FrontEnd(**values)


@pytest.mark.parametrize(("normalise", "file_count"), [("recording", 1), ("speaker", 12)])
def test_each_group_is_standardised(normalise, file_count):
    dataset = read_inputs([RECORDINGS], FrontEnd(features="mfcc", normalise=normalise), print)
    rows = slice(dataset.sources[file_count - 1].rows.stop)
    vectors = dataset.vectors[rows][dataset.is_usable[rows]]
    assert vectors.mean(axis=0) == pytest.approx(0, abs=1e-4)
    assert vectors.std(axis=0) == pytest.approx(1, abs=1e-4)


def test_map_groups_speakers_as_training_did(cli, tmp_path):
    (tmp_path / "in").mkdir()
    for voice in ("awb", "slt"):
        shutil.copy(phrase_recording(voice), f"in/roy_{voice}.flac")
    options = "--features", "mfcc", "--normalise", "speaker", "--names", "{word}_{speaker}"
    trained = cli("train", "in", *options, *SMALL_MAP, "--out", "run.npz", "--json").json
    mapped = cli("map", "run.npz", "in", "--json").json
    pooled = cli("map", "run.npz", "in", "--names", "{speaker}/*", "--json").json
    assert mapped["quantisation_error"] == trained["quantisation_error"]
    assert pooled["quantisation_error"] != trained["quantisation_error"]


def test_feature_files_are_labelled_like_audio(cli, tmp_path):
    recording = phrase_recording("slt")
    vectors = FrontEnd().read(recording)
    np.save("roy.npy", vectors)
    shutil.copy(recording.with_suffix(".lab"), "roy.lab")
    shutil.copy(recording, "roy.flac")
    assert cli("train", ".", "--features", "file", *SMALL_MAP, "--out", "a.npz").status == 0
    assert cli("train", "roy.flac", *SMALL_MAP, "--out", "b.npz").status == 0
    from_features, from_audio = (load_run(name).labelling for name in ("a.npz", "b.npz"))
    assert from_features.classes.tolist() == from_audio.classes.tolist()
    assert "oy" in from_audio.classes
    assert "feature files" in cli("map", "a.npz", "roy.flac").error
    assert "--features file" in cli("train", "roy.npy", "--normalise", "recording").error
    vectors[2, 1] = np.nan
    np.save("roy.npy", vectors)
    assert "roy.npy: row 3" in cli("train", "roy.npy", "--features", "file").error


def test_damaged_label_file_does_not_stop_training(cli, tmp_path):
    shutil.copy(phrase_recording("slt"), "roy.flac")
    (tmp_path / "roy.lab").write_text("why were you away\n")
    outcome = cli("train", "roy.flac", *SMALL_MAP)
    assert outcome.status == 0
    assert "the map has no labels" in outcome.err
