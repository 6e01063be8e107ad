"""Audio files are decoded completely, or rejected with the cause."""

import io
import os
import re
import sys
import warnings
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import wavfile

from neuralrack import InputError
from neuralrack.speech.audio import read_sample_rate, stream_audio
from neuralrack.speech.bundled import phrase_recording

NOISE = np.random.default_rng(0).normal(size=24_000) / 10
FORMATS = ["WAV", "WAVEX", "RF64", "W64", "AIFF", "AU", "CAF", "VOC", "FLAC", "OGG", "MP3", "NIST"]


def read_samples(path, rate=8000):
    return np.concatenate(list(stream_audio(path, rate)))


@pytest.mark.parametrize(
    ("kind", "subtype"), [*((kind, None) for kind in FORMATS), ("OGG", "OPUS")]
)
def test_complete_file_is_read_and_truncated_file_is_rejected(tmp_path, kind, subtype):
    path = tmp_path / "sound"
    soundfile.write(path, NOISE, 8000, subtype, format=kind)
    assert len(read_samples(path)) == len(NOISE)
    content = path.read_bytes()
    for kept_bytes in (len(content) - 50, len(content) * 6 // 10, 30):
        path.write_bytes(content[:kept_bytes])
        with pytest.raises(InputError, match=r"truncated|not audio that can be read"):
            read_samples(path)


@pytest.mark.parametrize("size", [b"\xff\xff\xff\xff", b"\x00\xf0\xff\x7f"])
def test_wav_with_placeholder_size_is_read_to_the_end(tmp_path, size):
    path = tmp_path / "a.wav"
    soundfile.write(path, NOISE, 8000)
    content = path.read_bytes()
    path.write_bytes(content[:4] + size + content[8:40] + size + content[44:])
    assert len(read_samples(path)) == len(NOISE)


@pytest.mark.parametrize("kind", ["WAV", "OGG", "MP3", "FLAC"])
def test_trailing_tag_is_ignored(tmp_path, kind):
    path = tmp_path / "sound"
    soundfile.write(path, NOISE, 8000, format=kind)
    path.write_bytes(path.read_bytes() + b"TAG".ljust(128))
    assert len(read_samples(path)) == len(NOISE)


def encode_audio(samples=NOISE, rate_hz=8000, kind="WAV", subtype=None, **options):
    soundfile.write(file := io.BytesIO(), samples, rate_hz, subtype, format=kind, **options)
    return file.getvalue()


@pytest.fixture
def decode(tmp_path):
    def decode_bytes(content, rate_hz=8000, name="sound"):
        (tmp_path / name).write_bytes(content)
        return read_samples(tmp_path / name, rate_hz)

    return decode_bytes


def build_id3_tag(payload):
    frame = b"PRIV" + len(payload).to_bytes(4) + bytes(2) + payload
    return b"ID3\3\0\0" + bytes(len(frame) >> shift & 127 for shift in (21, 14, 7, 0)) + frame


@pytest.mark.parametrize("channel_count", [1, 2, 3, 8])
@pytest.mark.parametrize(
    ("kind", "subtype", "endian"),
    [
        *(("FLAC", subtype, None) for subtype in ("PCM_S8", "PCM_16", "PCM_24")),
        ("WAV", "PCM_16", "BIG"),
        ("CAF", "ALAC_16", None),
    ],
)
def test_lossless_chunks_equal_libsndfile_chunks(tmp_path, kind, subtype, endian, channel_count):
    signal = np.random.default_rng(0).normal(0, 0.1, (140_000 // channel_count, channel_count))
    soundfile.write(path := tmp_path / "sound", signal, 8000, subtype, endian, kind)
    expected = soundfile.blocks(path, (1 << 17) // channel_count, dtype="float32", always_2d=True)
    for chunk, block in zip(stream_audio(path, 8000), expected, strict=True):
        assert_array_equal(chunk, block.mean(axis=1), strict=True)


def test_low_bitrate_mp3_is_continuous_across_chunks(decode):
    signal = np.tile(NOISE, 12)
    content = encode_audio(signal, 22_050, "MP3", bitrate_mode="CONSTANT", compression_level=0.9)
    assert_allclose(decode(content, 22_050), soundfile.read(io.BytesIO(content))[0], atol=1e-4)


def test_vbr_mp3_without_xing_header_is_read_to_the_end(decode):
    signal = np.concatenate([NOISE, np.zeros(24_000), NOISE / 9])
    content = encode_audio(signal, kind="MP3").replace(b"Xing", bytes(4), 1)
    assert 0 <= len(decode(content)) - len(signal) < 2500


@pytest.mark.parametrize("second_shape", [(8000, 1), (16_000, 2)])
@pytest.mark.parametrize(
    ("kind", "subtype"), [("MP3", None), ("OGG", "VORBIS"), ("OGG", "OPUS"), ("FLAC", None)]
)
def test_concatenated_streams_are_all_read(decode, capfd, kind, subtype, second_shape):
    rate_hz, channel_count = second_shape
    second = encode_audio(np.tile(NOISE[:, None], channel_count), rate_hz, kind, subtype)
    content = encode_audio(NOISE, 8000, kind, subtype) + second
    if kind == "OGG" and rate_hz != 8000:
        with pytest.raises(InputError, match="streams that differ in rate"):
            decode(content)
        return
    samples = decode(content)
    assert len(samples) / 8000 == pytest.approx(3 + len(NOISE) / rate_hz, abs=0.3)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("tag_bytes", [20, 40_000])
def test_tags_between_mp3_streams_are_skipped(decode, tag_bytes):
    tag = build_id3_tag(b"owner\0" + np.random.default_rng(0).bytes(tag_bytes))
    samples = decode(2 * (tag + encode_audio(kind="MP3") + b"TAG".ljust(128)))
    assert len(samples) / 8000 == pytest.approx(6, abs=0.3)
    assert abs(samples).max() < 1


def test_truncated_second_ogg_stream_is_refused(decode):
    with pytest.raises(InputError, match="truncated"):
        decode(encode_audio(kind="OGG") + encode_audio(kind="OGG")[:-50])


@pytest.mark.parametrize("kind", ["FLAC", "OGG", "MP3"])
def test_zeroed_bytes_inside_a_stream_are_refused(decode, capfd, kind):
    content = bytearray(encode_audio(np.tile(NOISE, 4), kind=kind))
    content[len(content) // 2 : len(content) // 2 + 2000] = bytes(2000)
    with pytest.raises(InputError, match="damaged"):
        decode(content)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("declared_count", [0, 5000])
def test_flac_with_unknown_or_stale_length_is_read_to_the_end(decode, declared_count):
    content = encode_audio(kind="FLAC")
    edited = content[:22] + declared_count.to_bytes(4) + content[26:]
    assert_array_equal(decode(edited), decode(content))
    with pytest.raises(InputError, match="truncated"):
        decode(edited[:-50])


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "FLOAT", "DOUBLE", "ULAW"])
@pytest.mark.parametrize("data_bytes", [None, 0, 2400])
def test_wav_with_zero_or_stale_sizes_is_read_to_the_end(decode, subtype, data_bytes):
    content = encode_audio(subtype=subtype)
    edited, data_offset = bytearray(content), content.index(b"data") + 8
    riff_bytes = 0 if data_bytes is None else data_offset - 8 + data_bytes
    edited[4:8] = riff_bytes.to_bytes(4, "little")
    edited[data_offset - 4 : data_offset] = (data_bytes or 0).to_bytes(4, "little")
    assert_array_equal(decode(edited), decode(content))


def test_rf64_with_zero_sizes_is_read_to_the_end(decode):
    content = encode_audio(kind="RF64")
    edited = content[:20] + bytes(24) + content[44:]
    assert_array_equal(decode(edited), decode(content))


@pytest.mark.parametrize("kind", ["WAV", "AIFF", "FLAC"])
def test_leading_id3_tag_is_skipped(decode, kind):
    content = encode_audio(kind=kind)
    assert_array_equal(decode(build_id3_tag(bytes(20)) + content), decode(content))


def test_large_trailer_is_not_read_as_wav_samples(decode):
    for trailer in (
        bytes(9000),
        build_id3_tag(bytes(9000)),
        b"LIST" + (9000).to_bytes(4, "little") * 2251,
    ):
        assert len(decode(encode_audio() + trailer)) == len(NOISE)
    with pytest.raises(InputError, match="not audio that can be read"):
        decode(encode_audio() * 2)


@pytest.mark.parametrize("noise_gain", [0, 0.01, 0.2])
def test_channels_that_cancel_are_refused(decode, noise_gain):
    noise = np.random.default_rng(1).normal(0, noise_gain / 10, (len(NOISE), 2))
    with pytest.raises(InputError, match="channels cancel"):
        decode(encode_audio(np.outer(NOISE, [1, -1]) + noise + 0.1))


@pytest.mark.parametrize(("start", "stop"), [(0, 6), (6, 12), (9.1, 9.7)])
@pytest.mark.parametrize("gain", [-1, -0.95])
def test_channels_that_cancel_in_part_of_a_file_are_refused(decode, start, stop, gain):
    signal = np.outer(np.tile(NOISE, 4), [1, 1])
    signal[round(start * 8000) : round(stop * 8000), 1] *= gain
    with pytest.raises(InputError, match=r"channels cancel at [\d.]+ s") as error_info:
        decode(encode_audio(signal))
    assert start <= float(re.search(r"at (\S+) s", str(error_info.value))[1]) <= start + 0.4


def test_faint_hum_that_cancels_in_a_pause_is_accepted(decode):
    hum = np.outer(np.sin(np.arange(8000) / 25) / 300, [1, -1])
    assert len(decode(encode_audio(np.vstack([hum, np.outer(NOISE, [1, 1])])))) == 8000 + len(NOISE)


@pytest.mark.parametrize("delay_samples", [2, 8, 23])
def test_speech_from_spaced_microphones_is_accepted(decode, delay_samples):
    speech = read_samples(phrase_recording("slt"))
    stereo = np.column_stack([speech, np.roll(speech, delay_samples)])
    assert_allclose(decode(encode_audio(stereo)), stereo.mean(axis=1), atol=1e-4)


@pytest.mark.parametrize("gains", [(1, 0), (1, -0.7), (1, 1, -1), (0, 0)])
def test_channels_whose_mean_keeps_the_signal_are_averaged(decode, gains):
    assert_allclose(decode(encode_audio(np.outer(NOISE, gains))), NOISE * np.mean(gains), atol=1e-4)


def test_opus_reports_its_original_sample_rate(tmp_path):
    soundfile.write(path := tmp_path / "a.ogg", NOISE, 16_000, "OPUS")
    assert read_sample_rate(path) == 16_000


@pytest.mark.skipif(sys.platform != "linux", reason="needs arbitrary bytes in file names")
def test_file_names_and_tags_need_not_be_utf8(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with av.open("tagged.flac", "w") as container:
        container.metadata["title"] = "caf?"
        stream = container.add_stream("flac", rate=8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.ones((1, 999), np.int16), "s16", "mono")
        frame.sample_rate = 8000
        container.mux(stream.encode(frame) + stream.encode(None))
    content = Path("tagged.flac").read_bytes().replace(b"caf?", b"caf\xe9")
    for name in ("take:1.flac", "100%d.flac", os.fsdecode(b"caf\xe9.flac")):
        Path(name).write_bytes(content)
        assert len(read_samples(Path(name))) == 999


def read_independently(path):
    """The rate and the samples, by SciPy or from a SPHERE file's bytes."""
    content = path.read_bytes()
    if content.startswith(b"NIST"):
        fields = {w[0]: w[-1] for w in map(bytes.split, content[:1024].split(b"\n")) if w}
        order = {b"01": "<i2", b"10": ">i2"}[fields[b"sample_byte_format"]]
        return int(fields[b"sample_rate"]), np.frombuffer(content[1024:], order) / 2**15
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", wavfile.WavFileWarning)
        rate, values = wavfile.read(path)
    if values.dtype.kind != "f":
        values = values / 2 ** (8 * values.itemsize - 1) - (values.dtype.kind == "u")
    return rate, values.reshape(len(values), -1).mean(axis=1)


def test_third_party_files_match_scipy(data):
    refused = set()
    for path in (data / "formats").rglob("*.wav"):
        if "ulaw" in path.name:  # which SciPy does not read
            assert len(read_samples(path)) == 9
            continue
        rate, expected = read_independently(path)
        try:
            assert_allclose(read_samples(path, rate), expected, atol=1e-6, err_msg=path.name)
        except InputError as error:
            refused.add((path.stem[-5:], "unimplemented format" in str(error)))
    assert refused == {(f"{bits}bit", True) for bits in (36, 45, 53, 64)}
