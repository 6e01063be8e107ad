"""The host's own arithmetic, for the neurons that the "host" paging policy leaves to it."""

import numpy as np

from .._jit.compilation import inline
from .._util.arrays import Bytes
from .card import Cards, Register
from .host_state import HostState


@inline
def _read_element(host: HostState, vector: Bytes, neuron: int, element: int) -> tuple[int, int]:
    """Return the offset of a weight's byte, and its difference. `element` counts any padding."""
    constants = host.constants[0]
    order, part_count = constants["card_order"], constants["vector_split"]
    offset = neuron * order * part_count + element
    offset = 2 * offset + 1 if constants["guard_bits"] else offset
    part, index = divmod(element, order)
    start = part * (len(vector) // part_count)
    if constants["masked"] and not vector[start + order + (index >> 3)] >> (index & 7) & 1:
        return offset, 0
    return offset, int(np.int64(vector[start + index]) - np.int64(host.weights[offset]))


@inline
def compute_distance(host: HostState, vector: Bytes, neuron: int) -> int:
    constants, distance = host.constants[0], 0
    for element in range(constants["card_order"] * constants["vector_split"]):
        _, difference = _read_element(host, vector, neuron, element)
        distance += difference * difference if constants["is_squared"] else abs(difference)
    return distance


@inline
def update_neuron(host: HostState, cards: Cards, vector: Bytes, neuron: int) -> None:
    """Apply the current run's gain. The emulator's probes count as they do on a card."""
    constants, probes, weights = host.constants[0], cards.control[0], host.weights
    gain, guard_bits = host.registers[Register.RUN_GAIN.value], constants["guard_bits"]
    max_value = (256 << guard_bits) - 1
    for element in range(constants["card_order"] * constants["vector_split"]):
        offset, difference = _read_element(host, vector, neuron, element)
        if constants["sign"]:
            increment = np.sign(gain) * np.sign(difference)
        else:
            product, shift = (gain << guard_bits) * difference, constants["gain_bits"] - 1
            if constants["truncates"]:
                increment = np.sign(product) * (abs(product) >> shift)
            else:
                increment = product + host.registers[Register.ROUND.value] >> shift
            probes["rounded_to_nothing"] += product != 0 and increment == 0
        value = (np.int64(weights[offset]) << guard_bits) + increment
        if guard_bits:
            value += np.int64(weights[offset - 1])
        if not 0 <= value <= max_value:
            if constants["wrap"]:
                probes["wraps"] += 1
                value &= max_value
            else:
                probes["saturations"] += 1
                value = max_value if value > 0 else 0
        weights[offset] = value >> guard_bits
        if guard_bits:
            weights[offset - 1] = value & max_value >> 8
