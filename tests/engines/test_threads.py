"""Threads and the look-ahead search do not change the results."""

from dataclasses import replace

import numpy as np
import pytest
from support.racks import assert_models_agree, make_random_vectors

from neuralrack.engines.fast import engine as fast
from neuralrack.engines.fast import shards
from neuralrack.host.controller import controller
from neuralrack.host.settings import Settings
from neuralrack.machine.job import Vectors

RUNS = [
    (Settings((13, 21), 45), 100),
    (Settings((40, 30), 45, "proportional", lateral="gaussian", search="euclidean"), 16),
    (Settings((700,), 45, "proportional", inhibition=0.5, inhibit_every=3, guard_bits=4), 40),
    (Settings((9, 31), 45, inhibition=0.5, overflow="wrap"), 200),
    (Settings((6, 5, 7), 45, inhibition=0.5, toroidal=True), 900),
    (Settings((11, 13), 45, preset="accurate"), 260),
]


@pytest.fixture(params=["large", "medium"])
def force_sharding(request, monkeypatch, force_blocks):
    """Make small maps take the code paths of larger ones, on any number of cores."""
    monkeypatch.setattr(shards, "_SMALL_MAP_BYTES", 0)
    monkeypatch.setattr(fast, "_BYTES_PER_THREAD", 1)
    monkeypatch.setattr(controller, "resolve_thread_count", lambda n_jobs: n_jobs)
    if request.param == "large":
        monkeypatch.setattr(shards, "_LOOK_AHEAD_BYTES", 0)


@pytest.mark.usefixtures("force_sharding")
@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize(("settings", "order"), RUNS)
def test_sharded_map_agrees_with_the_other_models(settings, order, threads):
    vectors = make_random_vectors(20, order)
    if order in (40, 260):
        vectors = vectors._replace(present=vectors.values % 5 > 0)
    assert_models_agree(replace(settings, n_jobs=threads), vectors, batch_sizes=(7, 18))


@pytest.mark.usefixtures("force_sharding")
@pytest.mark.parametrize(("settings", "order"), RUNS)
def test_barrier_timeout_falls_back_to_one_thread(settings, order, monkeypatch):
    """The first worker times out. The second reads its key and completes one presentation."""
    stops = []

    def map_sequentially(function, workers):
        stops.append([function(worker) for worker in workers])
        return stops[-1]

    monkeypatch.setattr(fast, "map_in_threads", map_sequentially)
    assert_models_agree(replace(settings, n_jobs=2), make_random_vectors(20, order), batch_sizes=())
    assert stops[0] == [0, 1]


@pytest.mark.usefixtures("force_sharding")
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("levels", [2, 4, 12, 60])
def test_skipped_segments_never_contain_the_winner(levels, threads, monkeypatch):
    """Constant vectors move all elements in one direction, so the drift reaches its bound."""
    monkeypatch.setattr(shards, "_MIN_SEGMENT_VECTORS", 1)
    rng = np.random.default_rng(levels)
    vectors, init = (rng.integers(0, levels, (n, 1), np.uint8).repeat(8, axis=1) for n in (50, 96))
    settings = Settings((96,), 1500, radius=(40, 2), init=init, n_jobs=threads)
    assert_models_agree(settings, Vectors(vectors))
