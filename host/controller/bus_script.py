"""Builds the host's program: every bus transaction of a run. It is our reconstruction."""

from functools import lru_cache

from neuralrack.machine.card import Register
from neuralrack.machine.metrics import SEARCH_METRICS
from neuralrack.machine.microcode import Routine
from neuralrack.machine.partition import Partition
from neuralrack.machine.script import Action, Loop, Phase, Script, ScriptStep, Select
from neuralrack.machine.timing import Timing

from .script_steps import StepBuilder, Steps, allow_overlap, build_loop


@lru_cache(maxsize=64)
def build_script(
    partition: Partition, timing: Timing, wrap: bool, rounding: int | None, rule: str = "sign"
) -> Script:
    """`rounding` is a fixed fraction for ROUND, or None to send one with each presentation."""
    builder, layout = _ScriptBuilder(partition, timing, rounding is None, rule), partition.layout
    load = [
        builder.write(Phase.LOADING, Register.ORDER, layout.card_order),
        builder.write(Phase.LOADING, Register.GAIN_BITS, layout.gain_bits),
        builder.write(Phase.LOADING, Register.GUARD_BITS, layout.guard_bits),
        builder.write(Phase.LOADING, Register.WRAP, int(wrap)),
        builder.write(Phase.LOADING, Register.MASK_AT, layout.mask_address),
        builder.write(Phase.LOADING, Register.GAINS_AT, layout.gains_address),
        builder.write(Phase.LOADING, Register.ROUND, rounding or 0),
    ]
    read_back = []
    if not builder.swaps_pages:
        load.append(build_loop(Loop.PAGE, *builder.load_page(Phase.LOADING)))
        read_back.append(build_loop(Loop.PAGE, *builder.fetch_page(Phase.LOADING)))

    resume: Steps = []
    if partition.stale:
        present = builder.present_stale_window()
    elif partition.policy == "window":
        present, resume = builder.present_in_window(), [builder.search_window()]
    elif partition.overlap:
        present, resume = builder.present_with_overlap(), builder.send_vector()
    else:
        present = builder.present_in_sequence()
    return Script(
        tuple(load),
        (build_loop(Loop.PRESENTATION, *present),),
        tuple(read_back),
        (build_loop(Loop.PRESENTATION, *resume),) if resume else (),
    )


class _ScriptBuilder(StepBuilder):
    """Each `present_*` method builds the steps of one presentation."""

    def __init__(self, partition: Partition, timing: Timing, dithered: bool, rule: str) -> None:
        super().__init__(partition, timing)
        self._rule, self.swaps_pages = rule, partition.card_page_count > 1
        self._choose_vector = self.compute(Action.DELAY, timing.presentation_host_cycles)
        self._clip_run = self.compute(Action.DELAY, timing.run_host_cycles)
        self._send_dither = [self.write(Phase.BROADCAST, Register.ROUND)] * dithered
        self._updated_cards = Loop.CARD_TO_UPDATE if partition.loads_blocks else Loop.CARD

    def present_in_sequence(self) -> Steps:
        cards, swaps_pages = self._updated_cards, self.swaps_pages
        # Loading another page overwrote the differences that the update needs.
        update = [*self._page_in(cards), *self._update(swaps_pages), *self._page_out(cards)]
        return [
            self._choose_vector,
            *self.send_vector(),
            *self._send_dither,
            build_loop(Loop.PAGE, *self._page_in(), *self._search()),
            *self._search_on_host(),
            *self._update_on_host(),
            build_loop(Loop.PAGE_TO_UPDATE, *update),
        ]

    def present_with_overlap(self) -> Steps:
        """The host prepares the next presentation during the update, and searches with the cards.

        An update without difference memory reads the input, so the next one cannot replace it.
        """
        prepare, broadcast = [self._choose_vector], self.send_vector()
        if self.layout.difference_memory:
            prepare, broadcast = prepare + broadcast, []
        prepare_next = allow_overlap(build_loop(Loop.NEXT_VECTOR, *prepare))
        update = self._update(False, self.count_overlap_clocks([prepare_next]))
        return [
            build_loop(Loop.FIRST_PRESENTATION, *prepare),
            *broadcast,
            *self._send_dither,
            build_loop(Loop.PAGE, *self._search(meanwhile=self._search_on_host())),
            *self._update_on_host(),
            build_loop(Loop.PAGE_TO_UPDATE, *update)._replace(overlaps=True),
            prepare_next,
        ]

    def search_window(self) -> ScriptStep:
        """Record each block's nearest neuron for each vector of the window."""
        search = build_loop(Loop.VECTOR, *self.send_vector(), *self._search())
        return build_loop(Loop.PAGE, *self._page_in(), search)

    def present_in_window(self) -> Steps:
        """The updated blocks are searched again, so the recorded results stay exact."""
        cards, scan_cycles = self._updated_cards, self.timing.compare_host_cycles
        return [
            self._choose_vector,
            build_loop(Loop.WINDOW, self.search_window()),
            self.compute(Action.SCAN_BLOCKS, self.partition.block_count * scan_cycles),
            *self._send_dither,
            build_loop(
                Loop.PAGE_TO_UPDATE,
                *self._page_in(cards),
                *self.send_vector(),
                *self._update(restores=True),
                *self._page_out(cards),
                build_loop(Loop.LATER_VECTOR, *self.send_vector(), *self._search(cards)),
            ),
        ]

    def present_stale_window(self) -> Steps:
        """A window's first presentation finds all of its winners, and then makes all updates."""
        search = build_loop(Loop.VECTOR, *self.send_vector(), *self._search())
        update = [*self.send_vector(), *self._send_dither, *self._update(restores=True)]
        updates = build_loop(Loop.VECTOR, build_loop(Loop.PAGE_IF_UPDATED, *update))
        window = build_loop(
            Loop.WINDOW,
            build_loop(Loop.PAGE, *self._page_in(), search),
            build_loop(Loop.VECTOR, *self._search_on_host()),
            build_loop(Loop.VECTOR, *self._update_on_host()),
            build_loop(Loop.PAGE, *self._page_in(), updates, *self._page_out()),
        )
        return [self._choose_vector, window]

    def send_vector(self) -> Steps:
        layout, phase = self.layout, Phase.BROADCAST
        select = Select.PART if layout.vector_split > 1 else Select.ALL
        transfer = self.transfer_block(phase, Action.SEND_VECTOR, layout.vector_bytes, select)
        address = self.write(phase, Register.ADDRESS, layout.input_address)
        return [address, *self.repeat_for_parts(*transfer)]

    def load_page(self, phase: Phase, cards: Loop = Loop.CARD) -> Steps:
        size = self.layout.card_neuron_bytes
        load_group = self.repeat_for_parts(
            self.write(phase, Register.BASE, select=Select.CARD),
            self.write(phase, Register.NEURONS, select=Select.CARD),
            *self.transfer_block(phase, Action.SEND_WEIGHTS, size, Select.CARD),
        )
        return [
            self.write(phase, Register.SLOTS),
            self.write(phase, Register.NEURONS, 0),  # for the cards that this page leaves idle
            self.write(phase, Register.ADDRESS, 0),
            build_loop(cards, *load_group),
        ]

    def fetch_page(self, phase: Phase, cards: Loop = Loop.CARD) -> Steps:
        size = self.layout.card_neuron_bytes
        transfer = self.transfer_block(phase, Action.FETCH_WEIGHTS, size, Select.CARD)
        fetch = build_loop(cards, *self.repeat_for_parts(*transfer))
        return [self.write(phase, Register.ADDRESS, 0), fetch]

    def _page_in(self, cards: Loop = Loop.CARD) -> Steps:
        return self.load_page(Phase.PAGING, cards) if self.swaps_pages else []

    def _page_out(self, cards: Loop = Loop.CARD) -> Steps:
        return self.fetch_page(Phase.PAGING, cards) if self.swaps_pages else []

    def _start_search(self, has_slot: bool) -> ScriptStep:
        routine = Routine.SEARCH_MASKED if self.layout.masked else Routine.SEARCH
        return self.start_routine(Phase.SEARCH, routine, has_slot)

    def _search(self, cards: Loop = Loop.CARD, meanwhile: Steps | None = None) -> Steps:
        """Search the page and read the results. `meanwhile` runs during the search, if it can."""
        set_slots, meanwhile = self.write(Phase.SEARCH, Register.SLOTS), meanwhile or []
        if self.layout.vector_split > 1:
            # A card keeps only its smallest sum, so the host reads partial sums slot by slot.
            cycles = self.timing.compare_host_cycles
            add = self.read(Register.BEST, Select.CARD), self.compute(Action.ADD_PART, cycles)
            merge = self.compute(Action.MERGE_SUM, cycles)
            sums = build_loop(cards, *self.repeat_for_parts(*add), merge)
            return [build_loop(Loop.SLOT, set_slots, self._start_search(True), sums), *meanwhile]
        start = self._start_search(False)
        return [
            *[set_slots] * self.partition.sparse,
            start._replace(overlap_clocks=self.count_overlap_clocks(meanwhile)),
            *map(allow_overlap, meanwhile),
            *self._find_winner(cards),
        ]

    def _find_winner(self, cards: Loop) -> Steps:
        timing, partition = self.timing, self.partition
        is_polled, cycles = timing.arbitration == "poll", timing.compare_host_cycles
        # A window needs every block's result. With interleaving, only WINNER can break a tie.
        if partition.policy == "window" or (is_polled and partition.interleaved):
            reads = (self.read(name, Select.CARD) for name in (Register.BEST, Register.WINNER))
            return [build_loop(cards, *reads, self.compute(Action.MERGE_CARD, cycles))]

        def compare(select: Select) -> Steps:
            return [self.read(Register.BEST, select), self.compute(Action.COMPARE, cycles, select)]

        if is_polled:
            find_card = [build_loop(Loop.CARD, *compare(Select.CARD))]
        else:
            arbitration = ScriptStep(Action.ARBITRATE, Phase.WINNER, timing.arbitration_bit_cycles)
            distance_bits = self.layout.distance_bits
            find_card = [
                arbitration._replace(register=Register.BEST, size=distance_bits, value=1),
                arbitration._replace(register=Register.WINNER, size=partition.index_bits),
                *compare(Select.NEAREST),
            ]
        choose = self.compute(Action.CHOOSE, cycles)
        return [*find_card, self.read(Register.WINNER, Select.NEAREST), choose]

    def _update(self, restores: bool, overlap_clocks: int = 0) -> Steps:
        """Send the page's gains and update it. `restores` first stores its differences again."""
        sparse = self.partition.sparse
        update = self.start_routine(Phase.UPDATE, Routine.UPDATE, sparse)
        steps = [
            *[self._start_search(sparse)] * (restores and self.layout.difference_memory),
            build_loop(
                Loop.RUN,
                self._clip_run,
                self.write(Phase.GAINS, Register.RUN_FIRST),
                self.write(Phase.GAINS, Register.RUN_COUNT),
                self.write(Phase.GAINS, Register.RUN_GAIN),
                self.start_routine(Phase.GAINS, Routine.GAINS, sparse),
            ),
            update._replace(overlap_clocks=overlap_clocks),
        ]
        if not sparse:
            return steps
        slot_range = build_loop(Loop.SLOT_RANGE, self.write(Phase.GAINS, Register.SLOTS), *steps)
        return [slot_range._replace(overlaps=overlap_clocks > 0)]

    def _search_on_host(self) -> Steps:
        if not (neurons := self.partition.host_neurons):
            return []
        is_squared = SEARCH_METRICS[self.layout.search].is_squared
        cycles = self.timing.get_neuron_search_host_cycles(self.layout.order, is_squared)
        return [self.compute(Action.HOST_SEARCH, neurons * cycles)]

    def _update_on_host(self) -> Steps:
        if not self.partition.host_neurons:
            return []
        cycles = self.timing.get_neuron_update_host_cycles(self.layout.order, self._rule)
        neurons = build_loop(Loop.HOST_NEURON, self.compute(Action.HOST_UPDATE, cycles))
        return [build_loop(Loop.HOST_RUN, self._clip_run, neurons)]
