"""Speaker normalisation, spectral peaks, and the marking of guesses."""

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter

from neuralrack.speech.bundled import RECORDINGS
from neuralrack.speech.peaks import read_peaks
from neuralrack.syren.normalisation import normalise_speakers


def test_normalisation_removes_each_formants_scale():
    tracks = [np.linspace([300, 2200], [700, 1100], 9), np.array([[400, np.nan]])]
    scaled = [track * [1.2, 0.9] for track in tracks]
    normalised = normalise_speakers(tracks + scaled, "aabb")
    np.testing.assert_allclose(np.vstack(normalised[:2]), np.vstack(normalised[2:]))
    assert np.exp(np.nanmean(np.log(np.vstack(normalised)), axis=0)) == pytest.approx([500, 1500])


def test_peaks_are_at_the_resonances_of_a_synthetic_vowel(tmp_path):
    resonances = np.array([600, 1300, 2500])
    poles = 0.96 * np.exp(2j * np.pi * resonances / 8000)
    vowel = lfilter([1], np.poly([*poles, *poles.conj(), 0.95]).real, np.arange(2400) % 80 == 0)
    soundfile.write(tmp_path / "a.wav", np.append(np.zeros(800), vowel / 100), 8000, "FLOAT")
    peaks = read_peaks(tmp_path / "a.wav")
    assert np.isnan(peaks[:15]).all()
    assert np.median(peaks[30:70, :3], axis=0) == pytest.approx(resonances, abs=40)


def test_model_records_its_input_and_guesses_are_marked(cli):
    trained, unseen = RECORDINGS / "awb" / "digits", RECORDINGS / "slt" / "digits"
    options = "--peaks", "--normalise", "folder", "--cycles", 8
    assert cli("syren", "train", trained, *options, "--out", "m.npz").status == 0
    results = cli("syren", "recognise", "m.npz", trained, "--json").json["utterances"]
    assert [result["guess"] for result in results] == [False] * 10
    results = cli("syren", "recognise", "m.npz", unseen, "--json").json["utterances"]
    guess_count = sum(result["guess"] for result in results)
    assert guess_count == sum(not result["fired"] for result in results) > 0
    assert cli("syren", "recognise", "m.npz", unseen).out.count("a guess") == guess_count
    assert "needs 5 utterances" in cli("syren", "recognise", "m.npz", unseen / "one.flac").error
