"""The update rules, on one vector of weights. Each 64-bit lane belongs to one neuron."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..._jit.compilation import inline
from ..._jit.vector import (
    Vector,
    add_saturating,
    count_true_lanes,
    maximum,
    minimum,
    multiply_rounding,
    select,
    splat,
    subtract_saturating,
    view,
)

_HALF = 1 << 14  # gains and rounding offsets are fractions of 2**15


class UpdateKind(IntEnum):
    """The variants of the update. Each is compiled to its own specialised loop."""

    SIGN = 0
    SIGN_INHIBITED = 1
    PROPORTIONAL = 2
    PROPORTIONAL_INHIBITED = 3  # or truncating, which keeps a branch out of the loop above
    GUARDED = 4  # either rule, with guard bits


class Arithmetic(NamedTuple):
    sign: bool
    wrap: bool
    gain_bits: int
    guard_bits: int
    truncate: bool


@inline
def apply_sign_rule(weights: Vector, inputs: Vector, steps: Vector) -> Vector:
    """Apply the sign rule without inhibition: clamp the input to the weight +/- `steps`."""
    old, step = view(weights, np.uint8), view(steps, np.uint8)
    lower_bounded = maximum(view(inputs, np.uint8), subtract_saturating(old, step))
    return view(minimum(lower_bounded, add_saturating(old, step)), np.int64)


@inline
def _round_product(difference: Vector, gain: Vector, offset: int) -> Vector:
    """Return (gain * difference + offset) >> 15, plus 1 if `offset` is below one half."""
    # The product rounded to nearest, plus 1 where its remainder exceeds a threshold. The low half
    # of the doubled product is twice that signed remainder. A true comparison is -1.
    carry = difference * (gain + gain) > -2 * offset - 1  # modulo 2**16
    return view(multiply_rounding(difference, gain) - carry, np.uint16)


@inline
def split_bytes(vector: Vector) -> tuple[Vector, Vector]:
    """Return the even bytes and the odd bytes, each widened to 16 bits."""
    pairs = view(vector, np.uint16)
    return view(pairs & 0xFF, np.int64), view(pairs >> 8, np.int64)


@inline
def _subtract_weights(input_parts: tuple[Vector, Vector], weights: Vector) -> tuple[Vector, Vector]:
    even, odd = split_bytes(weights)
    return (
        view(input_parts[0], np.int16) - view(even, np.int16),
        view(input_parts[1], np.int16) - view(odd, np.int16),
    )


@inline
def _compute_change(weights: Vector, inputs: Vector, gain: Vector, offset: int) -> Vector:
    """Return each weight's change modulo 256."""
    even, odd = _subtract_weights(split_bytes(inputs), weights)
    even, odd = _round_product(even, gain, offset), _round_product(odd, gain, offset)
    return view(even & 0xFF | odd << 8, np.uint8) - int(offset < _HALF)


@inline
def apply_proportional_rule(
    weights: Vector,
    inputs: Vector,
    input_parts: tuple[Vector, Vector],
    gains: Vector,
    has_gain: Vector,
    offset: int,
) -> tuple[Vector, int]:
    """Apply the proportional rule without inhibition, which is the default and cannot overflow.

    `input_parts` is `split_bytes(inputs)`. Return the new weights, and the count of changes that
    were rounded to zero.
    """
    (even, odd), gain = _subtract_weights(input_parts, weights), view(gains, np.int16)
    change = _round_product(even, gain, offset) + (_round_product(odd, gain, offset) << 8)
    new = view(view(weights, np.uint16) + change - 0x0101 * (offset < _HALF), np.uint8)
    old, target = view(weights, np.uint8), view(inputs, np.uint8)
    is_underflow = (new == old) & (target != old) & view(has_gain, np.uint8)
    return view(new, np.int64), count_true_lanes(is_underflow)


@inline
def apply_rule(
    weights: Vector,
    inputs: Vector,
    gains: Vector,
    offset: int,
    arithmetic: Arithmetic,
    kind: UpdateKind,
) -> tuple[Vector, int, int]:
    """Return the new weights, the count of changes rounded to zero, and the overflow count.

    Only inhibition can overflow: any other change leaves a weight between its value and the input.
    """
    old, target, gain = view(weights, np.uint8), view(inputs, np.uint8), view(gains, np.int16)
    inhibited, has_gain = view(gains < 0, np.uint8), view(gains != 0, np.uint8)
    if kind == UpdateKind.SIGN_INHIBITED:
        change = view(apply_sign_rule(weights, inputs, has_gain & 1), np.uint8) - old
        change, underflows = (change ^ inhibited) - inhibited, 0
    else:
        if arithmetic.truncate:  # a negative product rounds up
            floor = _compute_change(weights, inputs, gain, 0)
            ceiling = _compute_change(weights, inputs, gain, 2 * _HALF - 1)
            change = select((target > old) ^ inhibited, floor, ceiling)
        else:
            change = _compute_change(weights, inputs, gain, offset)
        underflows = count_true_lanes((change == 0) & (target != old) & has_gain)
    wrapped = old + change
    lowered = subtract_saturating(old, splat(0, np.uint8) - change)
    clamped = select((target > old) ^ inhibited, add_saturating(old, change), lowered)
    new = wrapped if arithmetic.wrap else clamped
    return view(new, np.int64), underflows, count_true_lanes(clamped != wrapped)


@inline
def apply_guarded_rule(
    weights: Vector,
    guards: Vector,
    inputs: Vector,
    gains: Vector,
    offset: int,
    arithmetic: Arithmetic,
) -> tuple[Vector, Vector, int, int]:
    """Like `apply_rule`, but return the new guard bits too. Bytes use 32-bit lanes in turn."""
    sign, wrap, _, bits, truncate = arithmetic
    gain, max_value = view(gains, np.int32) >> 16, (256 << bits) - 1
    new_weights = new_guards = splat(0, np.int32)
    underflows = overflows = 0
    for shift in range(0, 32, 8):
        old = view(weights, np.int32) >> shift & 0xFF
        difference = (view(inputs, np.int32) >> shift & 0xFF) - old
        if sign:
            change = minimum(maximum(difference, -1), 1) * gain
        else:
            product = (gain << bits) * difference
            rounded = product + (product >> 31 & 0x7FFF) if truncate else product + offset
            change = rounded >> 15
            underflows += count_true_lanes((change == 0) & (product != 0))
        new = (old << bits) + (view(guards, np.int32) >> shift & 0xFF) + change
        clamped = minimum(maximum(new, 0), max_value)
        overflows += count_true_lanes(clamped != new)
        new = new & max_value if wrap else clamped
        new_weights = new_weights | new >> bits << shift
        new_guards = new_guards | (new & max_value >> 8) << shift
    return view(new_weights, np.int64), view(new_guards, np.int64), underflows, overflows


@inline
def mask_inputs(weights: Vector, inputs: Vector, mask: Vector) -> Vector:
    """Replace each missing input element with the neuron's own weight, so that it is unchanged."""
    return weights & (mask ^ -1) | inputs
