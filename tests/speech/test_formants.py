import sys

import numpy as np
import pytest
import soundfile
from support.voice import RATE_HZ, synthesise_voice

from neuralrack import InputError
from neuralrack.speech.formants import read_formants, track_formants

parselmouth = pytest.importorskip("parselmouth")


@pytest.mark.parametrize("higher", [(), (3500,), (3500, 4500)], ids=str)
@pytest.mark.parametrize("pitch_hz", [100, 190])
@pytest.mark.parametrize("vowel", [(730, 1090, 2440), (300, 2290, 3010), (380, 900, 2300)], ids=str)
def test_synthetic_vowel_gives_its_formants(vowel, pitch_hz, higher):
    tracks = track_formants(synthesise_voice([*vowel, *higher], pitch_hz), RATE_HZ)
    assert tracks.shape == (60, 3)
    assert np.abs(tracks[5:-5] - vowel).max() < 40 + pitch_hz / 4


def test_praat_without_tracking_reports_a_spurious_formant():
    vowel = (300, 2290, 3010)
    formant = parselmouth.Sound(synthesise_voice(vowel), RATE_HZ).to_formant_burg()
    actual = [formant.get_value_at_time(number, 0.15) for number in (1, 2, 3)]
    assert np.abs(np.subtract(actual, vowel)).max() > 500


@pytest.mark.parametrize("rate_hz", [8000, 44_100])
def test_glide_is_tracked_and_silence_is_nan(tmp_path, rate_hz):
    pause = np.zeros(rate_hz // 5)
    glide = synthesise_voice([500, (1000, 1900), 2500, 3500], rate_hz=rate_hz)
    soundfile.write(tmp_path / "a.wav", np.concatenate([pause, glide, pause]), rate_hz)
    f2 = read_formants(tmp_path / "a.wav")[:, 1]
    assert np.isnan(f2[:36]).all()
    assert np.isnan(f2[104:]).all()
    assert f2[44:96] == pytest.approx(np.linspace(1000, 1900, 61)[4:56], abs=50)


@pytest.mark.parametrize(
    "samples", [[], [0.1], np.zeros(4000), np.random.default_rng(0).normal(0, 0.1, 4000)]
)
def test_unvoiced_audio_is_rejected(samples):
    with pytest.raises(InputError, match="no voiced sound"):
        track_formants(np.array(samples), RATE_HZ)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "parselmouth", None)
    with pytest.raises(InputError, match=r"neuralrack\[formants\]"):
        track_formants(np.zeros(100), RATE_HZ)


def test_real_vowels_have_the_expected_formant_ranges(data):
    def compute_median_formants(name):
        return np.nanmedian(read_formants(data / "syllables" / "gcin" / f"{name}.wav"), axis=0)

    a, i, u = map(compute_median_formants, ["ba1", "bi1", "du1"])
    assert a[0] > 700 > 450 > max(i[0], u[0])
    assert i[1] > 2000 > a[1] > 1000 > u[1]
    creaky = read_formants(data / "syllables" / "gcin" / "dai4.wav")
    assert np.isfinite(creaky[:, 0]).sum() > 20
