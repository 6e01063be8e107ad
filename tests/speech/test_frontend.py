import numpy as np
import pytest
import soundfile
import soxr
from scipy.signal import welch

from neuralrack import InputError
from neuralrack.speech.blocks import iter_centred_blocks
from neuralrack.speech.bundled import phrase_recording
from neuralrack.speech.frontend import FrontEnd

SPEECH = soundfile.read(phrase_recording("rms"))[0]


def test_bands_match_scipy_welch():
    blocks = SPEECH[: len(SPEECH) // 256 * 256].reshape(-1, 256)
    blocks = blocks - blocks.mean(axis=1, keepdims=True)
    blocks[:, 1:] -= 0.95 * blocks[:, :-1]
    spectra = welch(blocks, nperseg=64, detrend=False, return_onesided=False)[1][:, :33]
    triangles = np.maximum(
        1 - np.abs(np.arange(33)[:, None] * 125 - np.arange(125, 4000, 250)) / 250, 0
    )
    powers = spectra @ triangles / triangles.sum(axis=0)
    totals = np.sort(powers.sum(axis=1))
    level = totals[totals.cumsum() >= totals.sum() / 2][0]
    expected = 10 * np.log10(np.maximum(powers / level, 1e-6))
    np.testing.assert_allclose(FrontEnd().compute_vectors([SPEECH]), expected, atol=1e-3)


@pytest.mark.parametrize(
    "front_end", [FrontEnd(), FrontEnd(8000, 101, 7, 3), FrontEnd(8000, 32, 32)]
)
def test_vectors_are_independent_of_chunk_boundaries(front_end):
    chunks = np.split(SPEECH, [0, 1, 100, 101, 5000, 5003])
    np.testing.assert_allclose(
        front_end.compute_vectors(chunks), front_end.compute_vectors([SPEECH]), atol=1e-3
    )


@pytest.mark.parametrize(("gain", "offset"), [(1e-3, 0), (1e-30, 0), (1e30, 0), (1, 0.2)])
def test_neither_level_nor_offset_changes_the_vectors(gain, offset):
    changed = FrontEnd().compute_vectors([(SPEECH * gain + offset).astype(np.float32)])
    np.testing.assert_allclose(changed, FrontEnd().compute_vectors([SPEECH]), atol=0.02)


@pytest.mark.parametrize("rate_hz", [11_025, 16_000, 44_100, 96_000])
def test_any_rate_gives_the_same_vectors(tmp_path, rate_hz):
    soundfile.write(tmp_path / "a.wav", soxr.resample(SPEECH, 8000, rate_hz), rate_hz, "FLOAT")
    errors = np.abs(FrontEnd().read(tmp_path / "a.wav") - FrontEnd().compute_vectors([SPEECH]))
    assert errors[:, :14].max() < 0.5  # resampling attenuates the last two
    assert errors.mean() < 0.1


def test_low_gain_and_digital_silence_keep_the_map_quality(cli):
    silence, speech = np.zeros(256 * 300), SPEECH[: len(SPEECH) // 256 * 256]
    results = {}
    for name, samples in {
        "normal": speech,
        "quiet": speech / 30,  # in 16 bits, so with 30 dB more rounding noise
        "gaps": np.concatenate([silence, speech[:5120], silence, speech[5120:], silence]),
    }.items():
        soundfile.write(f"{name}.wav", samples, 8000)
        results[name] = cli("train", f"{name}.wav", "--shape", "6x6", "--json").json
    assert results["gaps"]["weights_sha256"] == results["normal"]["weights_sha256"]
    assert results["quiet"]["quantisation_error"] < 1.1 * results["normal"]["quantisation_error"]
    assert results["quiet"]["topographic_error"] <= 0.1


@pytest.mark.parametrize(
    ("samples", "cause"),
    [(np.zeros(999), "only silence"), (np.full(999, 0.3), "only silence"), (SPEECH[:255], "short")],
)
def test_silent_or_short_recording_is_rejected(samples, cause):
    with pytest.raises(InputError, match=cause):
        FrontEnd().compute_vectors([samples])


def test_raw_blocks_are_centred_and_padded_with_zeros():
    chunks = np.split(np.arange(1.0, 11), [1, 2, 7])
    blocks = np.concatenate(list(iter_centred_blocks(chunks, np.array([0, 4, 4, 9]), 4)))
    assert blocks.tolist() == [[0, 0, 1, 2], [3, 4, 5, 6], [3, 4, 5, 6], [8, 9, 10, 0]]


@pytest.mark.parametrize("block_samples", [128, 256, 512])
def test_hop_defaults_to_the_block_length(block_samples):
    assert FrontEnd(block_samples=block_samples).hop_samples == block_samples
