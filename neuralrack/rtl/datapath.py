"""The operand multiplexers and the arithmetic. Only what the ROM uses is built."""

from collections.abc import Callable, Mapping
from typing import Any

from amaranth import Const, Module, Mux, Signal, Value, signed

from ..machine.microcode import Modifier, Operation, Rom
from .cells import needs_multiplier

WORD = signed(32)

MODIFIERS: dict[int, Callable[[Any], Any]] = {
    Modifier.NONE: lambda value: value,
    Modifier.MAGNITUDE: lambda value: Mux(value[-1], -value, value),
    Modifier.SIGN: lambda value: Mux(value[-1], -1, value.any()),
}
OPERATIONS: dict[int, Callable[[Any, Any], Any]] = {
    Operation.MOVE: lambda left, right: right,
    Operation.ADD: lambda left, right: left + right,
    Operation.SUBTRACT: lambda left, right: left - right,
    Operation.MULTIPLY: lambda left, right: left.as_unsigned() * right.as_unsigned(),
    Operation.SHIFT_RIGHT: lambda left, right: left >> right[:5],
    Operation.SHIFT_LEFT: lambda left, right: left.as_unsigned() << right[:5],
    Operation.AND: lambda left, right: left & right,
    Operation.OR: lambda left, right: left | right,
    Operation.XOR: lambda left, right: left ^ right,
    Operation.LESS: lambda left, right: left < right,
    Operation.GREATER: lambda left, right: left > right,
    Operation.MIN: lambda left, right: Mux(left < right, left, right),
    Operation.MAX: lambda left, right: Mux(left < right, right, left),
}


def _multiply_by_sign(left: Value, right: Value) -> Value:
    return Mux(right[0], Mux(right[1], -left, left), 0)


def add_multiplexer(
    m: Module, name: str, selector: Value, choices: Mapping[Any, Any], shape: Any = WORD
) -> Any:
    """Return a signal that equals `choices[selector]`, or 0 if there is no such choice."""
    output = Signal(shape, name=name)
    with m.Switch(selector):
        for code, value in sorted(choices.items()):
            with m.Case(code):
                m.d.comb += output.eq(value)
    return output


def add_arithmetic(m: Module, rom: Rom, word: Any, operands: Mapping[int, Any]) -> Any:
    """Return the result of the control word `word`, which is one of `rom`."""

    def add_stage(field: str, get_choice: Callable[[int], Any]) -> Any:
        codes = {getattr(rom_word, field) for rom_word in rom.words}
        choices = {code: get_choice(code) for code in codes}
        return add_multiplexer(m, f"{field}_output", word[field], choices)

    operations = OPERATIONS
    if not needs_multiplier(rom):
        operations = operations | {Operation.MULTIPLY: _multiply_by_sign}
    left, right = (add_stage(field, operands.__getitem__) for field in ("left", "right"))
    modified = add_stage("modifier", lambda code: MODIFIERS[code](right))
    return add_stage("operation", lambda code: operations[code](left, modified))


def limit_weight(result: Any, wraps: Value) -> Value:
    """Return the byte that a write to `weight` stores."""
    return Mux(wraps | ~result[8:].any(), result[:8], Mux(result[-1], 0, 255))


def limit_guard(result: Any, wraps: Value, guard_bits: Value) -> Value:
    """Return the byte that a write to `guard` stores. `result` is a weight with its guard bits."""
    mask = ~(Const(0xFFFFFF) << guard_bits[:4])[:24]
    overflows = (result[8:] & ~mask).any()
    return (Mux(wraps | ~overflows, result[:8], Mux(result[-1], 0, 255)) & mask)[:8]
