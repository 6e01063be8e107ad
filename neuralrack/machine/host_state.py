"""The host's memory, as the sequencer uses it."""

from typing import NamedTuple

from .. import limits
from .._util.arrays import Bytes, Flags, Indices, Records, make_int64_record
from .partition import NeuronMap
from .stencil import Stencil

GAIN_RUN = make_int64_record("first", "count", "gain")
NO_WINNER = -1
INFINITY = 1 << 48  # greater than any distance, and than any sum of replies
KEY_SHIFT = limits.NEURONS.bit_length()
# `elapsed` counts the clocks of the current event, and `done` the bytes or rounds of its step.
# `vector` indexes the batch: it is `presentation`, unless a loop over vectors has moved it.
# `card` is a group of cards, and `part` a card of that group.
STATE = make_int64_record(
    *("pc", "elapsed", "done", "presentation", "presentation_clocks", "vector"),
    *("page", "card", "part", "first_slot", "run", "run_count", "host_neuron"),
    *("nearest_card", "page_best", "sum", "best", "winner"),
)
# Constant during a run. They are a record because each member of a tuple slows compilation.
CONSTANTS = make_int64_record(
    *("page_neurons", "page_count", "card_page_count", "vector_split", "window", "stale"),
    *("card_order", "masked", "is_squared", "sign", "wrap", "gain_bits", "guard_bits"),
    *("truncates", "word_bytes"),
    "checks_replies",  # raise an alarm if a distance or a winner is out of range
)


class HostState(NamedTuple):
    """The part of the host's memory that its script uses."""

    state: Records  # one STATE
    constants: Records  # one CONSTANTS
    registers: Indices  # [register]: the value to write next, or the last one read
    loop_counts: Indices  # [Loop]: iterations started
    runs: Records  # of the current vector
    contending: Flags  # [card]
    has_gains: Flags  # [group]: on the current page
    weights: Bytes  # flat [neuron, part, byte], in the cards' format
    vectors: Bytes  # [row, byte on the bus]
    card_neurons: Indices  # [is last page, group]
    bases: Indices  # [is last page, group]: relative to the page's first neuron
    block_keys: Indices  # [vector of the window, block]: distance << KEY_SHIFT | nearest neuron
    window_results: Indices  # [vector of the window, 2]: `best` and `winner`, for stale winners
    neuron_map: NeuronMap
    stencil: Stencil
