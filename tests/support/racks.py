"""Random training runs, and the comparison of the three models on one."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from neuralrack import RackConfig, Timing
from neuralrack.engines.fast.card_state import can_rebuild_cards
from neuralrack.host.controller.controller import Controller
from neuralrack.host.settings import CHOICES, Settings
from neuralrack.machine.config import PAGING_POLICIES, PLACEMENTS
from neuralrack.machine.job import Vectors

timings = st.builds(
    Timing,
    clock_hz=st.sampled_from([4e6, 2.5e6, 10e6]),
    bus_bits=st.sampled_from([8, 16, 32]),
    host_bits=st.sampled_from([32, 16, 8]),
    io_host_cycles=st.sampled_from([4, 1, 30]),
    wait_cycles=st.integers(0, 3),
    dma=st.booleans(),
    arbitration=st.sampled_from(["poll", "wired-and"]),
)


@st.composite
def partition_options(draw, settings):
    """Draw `settings` on a small rack with any supported combination of the partitioning keys."""
    cards, search_batch = draw(st.integers(1, 7)), draw(st.sampled_from([1, 1, 1, 2, 5, 30]))
    placement = draw(st.sampled_from(["blocked", *PLACEMENTS]))
    loads_pages = search_batch > 1 or placement == "interleaved"
    rack = replace(
        settings.rack,
        cards=cards,
        card_bytes=draw(st.sampled_from([400, 400, 512, 1024, 32_768])),
        placement=placement,
        vector_split=min(draw(st.sampled_from([1, 1, 1, 2, 3, 7])), cards),
        overlap=draw(st.booleans()),
        paging=draw(st.sampled_from(["auto", "naive", "host"] if loads_pages else PAGING_POLICIES)),
        paging_window=draw(st.sampled_from([0, 1, 3, 7])),
        sparse_update=draw(st.booleans()),
    )
    return replace(settings, rack=rack, search_batch=search_batch)


@st.composite
def partitioned_runs(draw):
    settings, vectors = draw(training_runs())
    return draw(partition_options(settings)), vectors


def make_random_vectors(row_count, order):
    return Vectors(np.random.default_rng(order).integers(0, 256, (row_count, order), np.uint8))


@st.composite
def training_runs(draw):
    """Draw (settings, vectors). Ties, overflows, masks, idle cards and paging are all frequent."""
    axes = draw(st.sampled_from([1, 2, 2, 2, 3, 4, 5, 6]))
    side = {1: 70, 2: 12, 3: 5}.get(axes, 3)
    shape = tuple(draw(st.integers(1, side)) for _ in range(axes))
    lattice = draw(st.sampled_from(CHOICES["lattice"][: 2 + (axes == 2)]))
    if (toroidal := draw(st.booleans())) and lattice != "rectangular":
        shape = (*(side + side % 2 for side in shape[:-1]), shape[-1])
    lateral = draw(st.sampled_from(["bubble", *CHOICES["lateral"], (1, 0, -0.5), (0.3, 1, 1, 0.1)]))
    order = draw(st.integers(1, 41))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    levels = np.array(draw(st.sampled_from([range(256), (0, 255), (0, 1, 254, 255), (7,)])), "u1")
    values = rng.choice(levels, (draw(st.integers(1, 12)), order))
    present = rng.random(values.shape) < 0.7 if draw(st.booleans()) else None
    radii = st.sampled_from([0.5, 1, 2**0.5, 1.5, 2, 3.3, 5, 40])
    radius = (draw(radii), draw(radii))
    gain_bits = draw(st.sampled_from([16, 16, 12, 9, 8]))
    settings = Settings(
        shape=shape,
        passes=draw(st.integers(1, 24)),
        radius=radius,
        gain=(draw(st.floats(0.1, 1)), draw(st.floats(0.1, 1))),
        inhibition=draw(st.sampled_from([0, 0, 0.1, 1][2 * (lateral == "mexican-hat") :])),
        inhibition_radius=min(radius) + draw(radii),
        gain_bits=gain_bits,
        init=rng.choice(levels, (*shape, order)) if draw(st.booleans()) else "random",
        shuffle=draw(st.booleans()),
        lattice=lattice,
        toroidal=toroidal,
        lateral=lateral,
        inhibit_every=draw(st.sampled_from([1, 1, 2, 5])),
        guard_bits=draw(st.sampled_from([0, 0, 0, 1, 5, 8])),
        neighbourhood=draw(st.sampled_from(["euclidean", "cityblock"])),
        rack=RackConfig(
            cards=draw(st.integers(1, 35)),
            card_bytes=draw(st.sampled_from([32_768, 400, 512, 1024, 131_072])),
            timing=draw(timings),
            difference_memory=draw(st.booleans()),
            paging="naive",
        ),
        random_state=draw(st.integers(0, 2**32)),
        **{
            name: draw(st.sampled_from(CHOICES[name]))
            for name in ("rule", "search", "decay", "rounding", "overflow")
        },
    )
    return settings, Vectors(values, present)


def assert_same_machine(first, second):
    assert first.counters == second.counters
    if not can_rebuild_cards(first.job.partition):
        return
    states = (engine.get_cards().get_bus_visible_state() for engine in (first, second))
    for actual, expected in zip(*states, strict=True):
        assert np.array_equal(actual, expected), np.argwhere(actual != expected)[:5]


def assert_models_agree(settings, vectors, batch_sizes=(1, 2)):
    """Run the three models in lock step. Compare them after each batch and at the end."""
    reference, fast, clocked = (
        Controller(replace(settings, engine=engine), vectors)
        for engine in ("reference", "fast", "clocked")
    )
    assert type(fast.engine).__name__ == "FastEngine"
    assert_same_machine(fast.engine, clocked.engine)
    for count in (*batch_sizes, settings.passes):
        winners = reference.present(count)
        assert_array_equal(clocked.present(count), winners)
        assert_array_equal(fast.present(count), winners)
        assert_same_machine(fast.engine, clocked.engine)
        for engine in (fast.engine, clocked.engine):
            assert_array_equal(engine.peek_weights(), reference.engine.peek_weights())
    weights = reference.finish()
    assert_array_equal(clocked.finish(), weights)
    assert_array_equal(fast.finish(), weights)
    assert_same_machine(fast.engine, clocked.engine)
    return fast
