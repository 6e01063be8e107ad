"""Compressed text files give the results of their contents."""

import bz2
import gzip
import io
import lzma
import zipfile
from compression import zstd
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from neuralrack import InputError, limits
from neuralrack.host import RackSOM
from neuralrack.host.io.datasets import read_inputs
from neuralrack.speech.frontend import FrontEnd

TEXT = "\N{BYTE ORDER MARK}size;mass\r\n1,5;12\r\n2,25;34\r\n".encode()
VALUES = [[1.5, 12], [2.25, 34]]


def compress_zip(data, names=("t.csv", "__MACOSX/._t.csv")):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, data)
    return buffer.getvalue()


COMPRESSORS = {
    "t.csv.gz": gzip.compress,
    "t.TSV.BZ2": bz2.compress,
    "t.txt.xz": lzma.compress,
    "t.csv.zst": zstd.compress,
    "t.zip": compress_zip,
}


@pytest.fixture
def read_vectors(tmp_path):
    def read_vectors(name, data):
        (tmp_path / name).write_bytes(data)
        return read_inputs([tmp_path / name], FrontEnd(), print).vectors

    return read_vectors


@pytest.mark.parametrize("name", COMPRESSORS)
def test_compressed_table_is_read_and_a_damaged_one_refused(read_vectors, name):
    data = COMPRESSORS[name](TEXT)
    assert_array_equal(read_vectors(name, data), VALUES)
    for damaged in (data[:-9], TEXT):
        with pytest.raises(InputError, match=f"{name}: it cannot be decompressed"):
            read_vectors(name, damaged)


def test_size_limit_applies_to_the_contents(read_vectors, monkeypatch):
    monkeypatch.setattr(limits, "TEXT_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to more than 1,000 bytes"):
        read_vectors("t.csv.gz", gzip.compress(TEXT * 100))


def test_other_contents_are_refused(read_vectors):
    with pytest.raises(InputError, match="got 2 files; unzip it"):
        read_vectors("t.zip", compress_zip(TEXT, ["a.csv", "b.csv"]))
    with pytest.raises(InputError, match="decompress this file"):
        read_vectors("t.wav.gz", gzip.compress(TEXT))


def test_compressed_sompak_data_and_codebooks_are_read(read_vectors, tmp_path):
    assert_array_equal(read_vectors("t.dat.gz", gzip.compress(b"2\n1.5 12\n2.25 34\n")), VALUES)
    (tmp_path / "m.cod.gz").write_bytes(gzip.compress(b"2 rect 2 1\n1.5 12\n2.25 34\n"))
    assert_array_equal(RackSOM.load(tmp_path / "m.cod.gz").predict(np.array(VALUES)), [0, 1])


def test_directory_supplies_compressed_tables_only_if_it_has_no_others(tmp_path):
    Path(tmp_path, "t.csv.gz").write_bytes(gzip.compress(TEXT))
    assert_array_equal(read_inputs([tmp_path], FrontEnd(), print).vectors, VALUES)
    Path(tmp_path, "t.csv").write_bytes(TEXT)
    notices = []
    assert_array_equal(read_inputs([tmp_path], FrontEnd(), notices.append).vectors, VALUES)
    assert "t.csv.gz: compressed" in notices[0]
