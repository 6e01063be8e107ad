import pytest

from neuralrack.engines.fast import blocks


@pytest.fixture
def force_blocks(monkeypatch):
    """Make short runs cluster the elements of long vectors, as long runs do."""
    counts = dict.fromkeys(blocks._MIN_DISTANCE_COUNTS, 0)
    monkeypatch.setattr(blocks, "_MIN_DISTANCE_COUNTS", counts)
