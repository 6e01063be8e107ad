"""The memory map, and the assignment of neurons to cards."""

from itertools import pairwise

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from neuralrack import InputError
from neuralrack.machine.layout import Layout
from neuralrack.machine.partition import Partition


def test_memory_map_of_the_published_card():
    layout = Layout(32_768, 16, masked=True)
    assert (layout.differences_address, layout.input_address) == (0x2000, 0x6000)
    assert (layout.mask_address, layout.gains_address, layout.capacity) == (0x6010, 0x6012, 512)
    assert 30 * layout.weight_area_bytes == 240 * 1024


@given(
    st.integers(4, 3000),
    st.integers(1, 300),
    st.integers(2, 16),
    st.booleans(),
    st.sampled_from([0, 1, 8]),
)
def test_capacity_and_max_order_are_maximal(quarter, order, gain_bits, masked, guard_bits):
    def can_hold(neurons, order):
        working = order + masked * -(-order // 8) + neurons * -(-gain_bits // 8)
        return neurons * order * (1 + (guard_bits > 0)) <= quarter and working <= quarter

    layout = Layout(4 * quarter, order, gain_bits, masked, guard_bits)
    assert layout.capacity == 0 or can_hold(layout.capacity, order)
    assert not can_hold(layout.capacity + 1, order)
    assert layout.find_max_order(3) == 0 or can_hold(3, layout.find_max_order(3))
    assert not can_hold(3, layout.find_max_order(3) + 1)


@given(st.integers(1, 500), st.integers(1, 40), st.integers(4, 100), st.integers(1, 20))
def test_neurons_are_assigned_once_in_order_and_evenly(neurons, cards, quarter, order):
    layout = Layout(4 * quarter, order)
    assume(layout.capacity)
    partition, assigned = Partition(neurons, cards, layout), []
    for page in range(partition.page_count):
        counts = partition.count_card_neurons(page)
        assert all(more >= fewer for more, fewer in pairwise(counts))
        assert 0 < counts[0] <= min(counts[-1] + 1, layout.capacity)
        assert page == partition.page_count - 1 or counts[-1] == layout.capacity
        for base, count in zip(partition.compute_bases(page), counts, strict=True):
            assigned += range(base, base + count)
    assert assigned == list(range(neurons))


def test_neuron_larger_than_a_card_is_rejected():
    assert Partition(1, 30, Layout(32_768, 8190)).page_count == 1
    with pytest.raises(InputError, match="holds at most order 8,190"):
        Partition(1, 30, Layout(32_768, 8191))
