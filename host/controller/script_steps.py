"""Single steps of the host's script, with sizes from the layout and clocks from the timing."""

from neuralrack.machine.card import Register
from neuralrack.machine.layout import bits_to_bytes
from neuralrack.machine.microcode import Routine
from neuralrack.machine.partition import Partition
from neuralrack.machine.script import HOST_COPY, Action, Loop, Phase, ScriptStep, Select
from neuralrack.machine.timing import Timing

type Steps = list[ScriptStep]


def build_loop(loop: Loop, *body: ScriptStep) -> ScriptStep:
    return ScriptStep(Action.LOOP, value=loop, body=body)


class StepBuilder:
    def __init__(self, partition: Partition, timing: Timing) -> None:
        self.partition, self.layout, self.timing = partition, partition.layout, timing
        layout = partition.layout
        address_bytes, index_bytes = layout.address_bytes, bits_to_bytes(partition.index_bits)
        count_bytes = bits_to_bytes(partition.max_slots.bit_length())
        # The host moves only the bytes of a register that this job can fill.
        self._sizes = {
            **dict.fromkeys((Register.COMMAND, Register.WRAP), 1),
            **dict.fromkeys((Register.GAIN_BITS, Register.GUARD_BITS), 1),
            **dict.fromkeys((Register.ADDRESS, Register.MASK_AT, Register.GAINS_AT), address_bytes),
            **dict.fromkeys((Register.BASE, Register.WINNER), index_bytes),
            **dict.fromkeys((Register.RUN_FIRST, Register.RUN_COUNT), index_bytes),
            **dict.fromkeys((Register.SLOTS, Register.NEURONS), count_bytes),
            **dict.fromkeys((Register.RUN_GAIN, Register.ROUND), layout.gain_bytes),
            Register.ORDER: 2,
            Register.BEST: bits_to_bytes(layout.distance_bits),
        }
        self._word_clocks, self._issue_clocks = timing.get_word_cycles(), timing.get_issue_cycles()

    def _access_register(
        self,
        action: Action,
        phase: Phase,
        register: Register,
        select: Select,
        value: int = HOST_COPY,
    ) -> ScriptStep:
        clocks, size = self._word_clocks, self._sizes[register]
        return ScriptStep(action, phase, clocks, select, register, size, value, self._issue_clocks)

    def write(
        self, phase: Phase, register: Register, value: int = HOST_COPY, select: Select = Select.ALL
    ) -> ScriptStep:
        return self._access_register(Action.WRITE, phase, register, select, value)

    def read(self, register: Register, select: Select) -> ScriptStep:
        return self._access_register(Action.READ, Phase.WINNER, register, select)

    def start_routine(self, phase: Phase, routine: Routine, has_slot: bool = False) -> ScriptStep:
        """With `has_slot`, COMMAND also carries the first slot that the routine visits."""
        step = self._access_register(Action.START, phase, Register.COMMAND, Select.ALL, routine)
        return step._replace(size=1 + self._sizes[Register.SLOTS]) if has_slot else step

    def compute(self, action: Action, host_cycles: int, select: Select = Select.ALL) -> ScriptStep:
        return ScriptStep(action, Phase.HOST, self.timing.to_card_cycles(host_cycles), select)

    def transfer_block(self, phase: Phase, action: Action, size: int, select: Select) -> Steps:
        timing = self.timing
        transfer = ScriptStep(
            action, phase, timing.get_word_cycles(block=True), select, Register.DATA, size
        )._replace(issue_clocks=timing.get_issue_cycles(block=True))
        if not timing.dma:
            return [transfer]
        setup = self.compute(Action.DELAY, timing.dma_setup_host_cycles)
        return [setup._replace(phase=phase), transfer]

    def repeat_for_parts(self, *body: ScriptStep) -> Steps:
        """Repeat `body` for each card of a group."""
        return [build_loop(Loop.PART, *body)] if self.layout.vector_split > 1 else [*body]

    def count_overlap_clocks(self, steps: tuple[ScriptStep, ...] | Steps) -> int:
        """Return the clocks that the cards can use while the host runs `steps`.

        Assumption: a word of a vector takes the cards' memory in its last clock, and they stall.
        """
        total = 0
        for step in steps:
            if step.action == Action.LOOP:
                repeats = self.layout.vector_split if step.value == Loop.PART else 1
                total += repeats * self.count_overlap_clocks(step.body)
            else:
                event_count = -(-step.size // self.timing.word_bytes) or 1
                total += event_count * (step.clocks - (step.action == Action.SEND_VECTOR))
        return total


def allow_overlap(step: ScriptStep) -> ScriptStep:
    """Let `step`, and its body, run while BUSY is high."""
    return step._replace(overlaps=True, body=tuple(map(allow_overlap, step.body)))
