"""Translates one routine to an LLVM function, which runs it on a vector of cards.

Registers stay in the processor, and a write to one ignores whether the card has a neuron in the
slot. The lanes of a card that has none hold arbitrary values, which nothing stores. Its registers
were saved after its last neuron. So a register's range need only cover the occupied cards.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from llvmlite import ir

from ..._jit.codegen import emit_call
from ...machine.card import CARD_LANES, SHARED_REGISTERS, Cards, Register
from ...machine.microcode import Condition, ControlWord, Operand
from .datapath import CardPointers, Datapath, WordFields
from .lanes import INT16, INT32, SCALAR, WIDE_LANES, Range, Value

FUNCTION_NAME = "routine"
# The arguments are `CardPointers`, the first card and the most clocks to run. It returns the clocks
# that it ran, or DECLINED if it needs more or the registers do not match its `Specialisation`.
FUNCTION_TYPE = ir.FunctionType(
    SCALAR, [*(ir.IntType(bits).as_pointer() for bits in (8, 32, 64, 8, 8)), SCALAR, SCALAR]
)
DECLINED = -1
_CONSTANT_REGISTERS = [Register(code) for code in SHARED_REGISTERS if code != Register.SLOTS]

type _Ranges = dict[int, Range]  # by register
type _Words = Sequence[tuple[int, ControlWord]]  # each with its offset in the routine


class Specialisation(NamedTuple):
    """What a translation treats as constant. None of it changes during a training run."""

    card_bytes: int
    lane_count: int
    neuron_stride: int
    has_stuck_bits: bool
    register_values: tuple[int, ...]  # of _CONSTANT_REGISTERS

    @classmethod
    def from_cards(cls, cards: Cards) -> Specialisation:
        card_bytes, lane_count = cards.memory.shape
        values = tuple(cards.registers[_CONSTANT_REGISTERS, 0].tolist())
        has_stuck_bits = len(cards.faults.stuck_mask) > 0
        return cls(card_bytes, lane_count, cards.neuron_stride, has_stuck_bits, values)


@dataclass
class _Analysis:
    """The results of range analysis for a routine's loops, and the limit on its time."""

    results: dict[Any, _Ranges] = field(default_factory=dict)
    remaining_words: int = 1000  # to emit; after them, a loop's registers get 32-bit lanes


def _split_loops(words: _Words, loop: str) -> Iterator[tuple[bool, _Words]]:
    """Yield (True, body) for each loop of the kind `loop`, and (False, words) between them."""
    start = 0
    for index, (_, word) in enumerate(words):
        if getattr(word, f"begins_{loop}") and index > start:
            yield False, words[start:index]
            start = index
        if getattr(word, f"ends_{loop}"):
            yield True, words[start : index + 1]
            start = index + 1
    if start < len(words):
        yield False, words[start:]


def _get_written_registers(words: _Words) -> list[int]:
    return sorted({word.target for _, word in words if word.target < len(Register)})


class _Translator(Datapath):
    def __init__(self, specialisation: Specialisation, analysis: _Analysis) -> None:
        function = ir.Function(ir.Module(), FUNCTION_TYPE, FUNCTION_NAME)
        *pointers, first_card, self._max_clocks = function.args
        for pointer in pointers[:3]:
            pointer.add_attribute("noalias")
        builder = ir.IRBuilder(function.append_basic_block())
        super().__init__(builder, CardPointers(*pointers), first_card)
        self._specialisation, self._analysis = specialisation, analysis
        self.card_bytes, self.lane_count, self.neuron_stride, self.has_stuck_bits = map(
            self.make_constant, specialisation[:-1]
        )
        self._constants = dict(
            zip(_CONSTANT_REGISTERS, specialisation.register_values, strict=True)
        )
        self._order = self._constants[Register.ORDER]
        self._max_slots = specialisation.card_bytes // self._order
        self._slots = Value(builder, self.load_shared(Register.SLOTS).cast(SCALAR))
        self.slot = self.element = self.make_constant(0)
        self._load_registers()
        self._unsaved_registers: list[int] = []
        self._stored_difference: Value | None = None  # while the memory still equals it
        self._offset = 0  # of the current word
        # Before the current word. LLVM takes minutes if many loops each increment it.
        self._clocks = SCALAR(0)

    def read_shared(self, register: Register) -> Value:
        if register == Register.SLOTS:
            return self._slots
        return self.make_constant(self._constants[register])

    def read_register(self, code: Value | int) -> Value:
        code = code.bounds.low if isinstance(code, Value) else code
        if code in SHARED_REGISTERS:
            return self.read_shared(Register(code))
        return self._registers[code]

    def write_register(self, code: Value, value: Value, condition: Value) -> None:
        self._registers[code.bounds.low] = condition.select(value, self.read_register(code))

    def load_difference(self) -> Value:
        stored = self._stored_difference
        return super().load_difference() if stored is None else stored

    def store_byte(self, address: Value, value: Value, enabled: Value) -> None:
        super().store_byte(address, value, enabled)
        self._stored_difference = None

    def store_difference(self, value: Value, enabled: Value) -> None:
        super().store_difference(value, enabled)
        if value.bounds.fits(INT16) and not self._specialisation.has_stuck_bits:
            self._stored_difference = value

    def record_overflow(self, value: Value, overflowed: Value) -> None:
        pass  # a rack with breakpoints runs on the interpreter

    def emit_exit(self) -> None:
        self._save_registers()
        self._emit_return(busy=1)

    def _emit_return(self, busy: int) -> None:
        builder, pc = self.builder, self.builder.load(self.get_control_pointer("pc"))
        self.set_control("busy", SCALAR(busy))
        self.set_control("pc", builder.add(pc, SCALAR(self._offset)))
        self.set_control("slot", self.slot.cast(SCALAR))
        self.set_control("element", self.element.cast(SCALAR))
        builder.ret(self._clocks)

    def _load_registers(self) -> None:
        """Load every register outside the loops. LLVM removes the loads that no word needs."""
        self._registers = {int(r): self.load_register(self.make_constant(r)) for r in Register}

    def _save_registers(self) -> None:
        occupied = self.test_occupied()
        for code in self._unsaved_registers:
            self.store_register(self.make_constant(code), self._registers[code], occupied)

    def emit_routine(self, words: _Words) -> None:
        self._emit_guard(words)
        first_slot = self.builder.load(self.get_control_pointer("slot"))
        self.slot = Value(self.builder, first_slot, Range(0, self._max_slots - 1))
        for is_loop, part in _split_loops(words, "neurons"):
            self._unsaved_registers = _get_written_registers(part)
            if is_loop:
                self._emit_neuron_loop(part)
                self._load_registers()
            else:
                self._emit_slot(part)
                self._save_registers()
        self._offset = len(words)
        self._emit_return(busy=0)

    def _count_slot_clocks(self, words: _Words) -> int:
        parts = _split_loops(words, "elements")
        return sum(len(part) * (self._order if is_loop else 1) for is_loop, part in parts)

    def _emit_guard(self, words: _Words) -> None:
        builder, clocks = self.builder, SCALAR(0)
        for is_neuron_loop, part in _split_loops(words, "neurons"):
            count = SCALAR(self._count_slot_clocks(part))
            repeats = self._slots.cast(SCALAR) if is_neuron_loop else SCALAR(1)
            clocks = builder.add(clocks, builder.mul(count, repeats))
        declines = builder.icmp_signed(">", clocks, self._max_clocks)
        for register, value in self._constants.items():
            differs = self.load_shared(register).differs_from(value)
            declines = builder.or_(declines, differs.instruction)
        with builder.if_then(declines, likely=False):
            builder.ret(SCALAR(DECLINED))

    def _emit_words(self, words: _Words) -> None:
        builder, self._stored_difference = self.builder, None
        for offset, word in words:
            self._offset = offset
            fields = (self.make_constant(getattr(word, name)) for name in WordFields._fields)
            self.emit_word(WordFields(*fields))
            if word.target == Operand.DIFF and word.condition != Condition.ALWAYS:
                self._stored_difference = None
            self._clocks = builder.add(self._clocks, SCALAR(1))

    def _emit_slot(self, words: _Words) -> None:
        for is_loop, part in _split_loops(words, "elements"):
            if is_loop:
                self._emit_loop(part, "element", _Translator._emit_words)
            else:
                self._emit_words(part)

    def _emit_neuron_loop(self, words: _Words) -> None:
        builder, neurons = self.builder, self._registers[Register.NEURONS]
        # As an unsigned number, the last slot of a card without neurons exceeds all others.
        last_slots = (neurons.minimum(self._slots) - 1).cast(WIDE_LANES)
        name = f"llvm.vector.reduce.umin.v{CARD_LANES}i32"
        first_saved_slot = builder.zext(
            emit_call(builder, name, WIDE_LANES.element, last_slots), SCALAR
        )

        def save_finished_cards() -> None:
            is_needed = builder.icmp_signed(">=", self.slot.cast(SCALAR), first_saved_slot)
            with builder.if_then(is_needed, likely=False):
                self._save_registers()

        self._emit_loop(words, "slot", _Translator._emit_slot, save_finished_cards)

    def _emit_loop(
        self,
        words: _Words,
        counter: str,
        emit_body: Callable[[_Translator, _Words], None],
        end_iteration: Callable[[], None] = lambda: None,
    ) -> None:
        """Emit a loop of at least one iteration over the attribute named `counter`."""
        builder, is_inner = self.builder, counter == "element"
        trip_count = self.make_constant(self._order) if is_inner else self._slots
        counter_range = Range(0, (self._order if is_inner else self._max_slots) - 1)
        ranges = self._analyse_loop(words, counter, counter_range, emit_body)
        initial = {code: self._registers[code].cast(ranges[code].lane_type) for code in ranges}
        first_index = getattr(self, counter).cast(SCALAR)
        entry, header = builder.block, builder.append_basic_block()
        builder.branch(header)
        builder.position_at_end(header)
        index = builder.phi(SCALAR)
        index.add_incoming(first_index, entry)
        phis = {code: builder.phi(value.type) for code, value in initial.items()}
        for code, phi in phis.items():
            phi.add_incoming(initial[code], entry)
            self._registers[code] = Value(builder, phi, ranges[code])
        setattr(self, counter, Value(builder, index, counter_range))
        start = self._clocks
        period = SCALAR(len(words) if is_inner else self._count_slot_clocks(words))

        def count_clocks_before(index: Any) -> Any:
            return builder.add(start, builder.mul(builder.sub(index, first_index), period))

        self._clocks = count_clocks_before(index)
        emit_body(self, words)
        end_iteration()
        for code, phi in phis.items():
            phi.add_incoming(self._registers[code].cast(phi.type), builder.block)
        next_index, end = builder.add(index, SCALAR(1)), builder.append_basic_block()
        index.add_incoming(next_index, builder.block)
        builder.cbranch(builder.icmp_signed("<", next_index, trip_count.cast(SCALAR)), header, end)
        builder.position_at_end(end)
        self._clocks = count_clocks_before(trip_count.cast(SCALAR))
        setattr(self, counter, self.make_constant(0))

    def _analyse_loop(
        self,
        words: _Words,
        counter: str,
        counter_range: Range,
        emit_body: Callable[[_Translator, _Words], None],
    ) -> _Ranges:
        """Bound the registers that a loop writes, at the start of every iteration.

        It emits one iteration after another into a discarded function, until no range grows or
        the loop ends. A range that would outgrow 16 bits at its present rate, or that grows
        for more iterations than the analysis can afford, becomes INT32.
        """
        entry_ranges = {code: value.bounds for code, value in self._registers.items()}
        key = counter, words[0][0], self.slot.bounds, *entry_ranges.values()
        analysis = self._analysis
        if key in analysis.results:
            return analysis.results[key]
        scratch = _Translator(self._specialisation, analysis)
        lanes, scalar = WIDE_LANES(ir.Undefined), SCALAR(ir.Undefined)
        scratch.slot = Value(scratch.builder, scalar, self.slot.bounds)
        setattr(scratch, counter, Value(scratch.builder, scalar, counter_range))
        ranges = {code: entry_ranges[code] for code in _get_written_registers(words)}
        for iteration in range(counter_range.high):
            if analysis.remaining_words < len(words):
                return dict.fromkeys(ranges, INT32)
            analysis.remaining_words -= len(words)
            scratch._registers = {
                code: Value(scratch.builder, lanes, bounds)
                for code, bounds in (entry_ranges | ranges).items()
            }
            emit_body(scratch, words)
            grown = {
                code: old.join(scratch._registers[code].bounds) for code, old in ranges.items()
            }
            if grown == ranges:
                break
            remaining = counter_range.high - iteration - 1
            for code, new in grown.items():
                ends = zip(ranges[code], new, strict=True)
                projected = Range(*(end + (end - start) * remaining for start, end in ends))
                is_bounded = (
                    projected.fits(INT16) and remaining * len(words) < analysis.remaining_words
                )
                ranges[code] = new if new == ranges[code] or iteration == 0 or is_bounded else INT32
        analysis.results[key] = ranges
        return ranges


def translate_routine(words: Sequence[ControlWord], specialisation: Specialisation) -> Any:
    """Return an LLVM module with the function FUNCTION_NAME.

    Call it only at the routine's first word, with `element` 0, and if `loops_fit_memory`.
    """
    translator = _Translator(specialisation, _Analysis())
    translator.emit_routine(list(enumerate(words)))
    return translator.builder.module
