"""Finds winners with the search that a map was trained with, which may be custom firmware."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from neuralrack import RackConfig, limits
from neuralrack._util.arrays import Bytes, Indices
from neuralrack.engines.clocked.engine import CLOCKS_BETWEEN_INTERRUPTS, ClockedRack, HostProgram
from neuralrack.engines.fast.nearest import find_nearest_neurons
from neuralrack.machine.assembler import get_shipped_rom
from neuralrack.machine.card import CARD_LANES, Register
from neuralrack.machine.job import Vectors
from neuralrack.machine.layout import Layout
from neuralrack.machine.metrics import SEARCH_METRICS
from neuralrack.machine.microcode import Operand, Rom, Routine
from neuralrack.machine.partition import Partition
from neuralrack.machine.script import Action, ScriptStep
from neuralrack.machine.sequencer import create_bare_host

from ..settings import ResolvedSettings

_BATCH_BYTES = 1 << 22


def find_nearest_as_trained(
    settings: ResolvedSettings,
    weights: Bytes,
    vectors: Vectors,
    count: int = 1,
    n_jobs: int | None = None,
) -> Indices:
    """Return the `count` nearest neurons, [rank, row]. Injected faults are ignored."""
    if not settings.firmware:
        return find_nearest_neurons(weights, vectors, count, n_jobs, settings.search)
    vectors.validate(weights.shape[1])
    masked, guarded = vectors.present is not None, settings.guard_bits > 0
    layout = Layout(
        settings.rack.card_bytes, weights.shape[1], settings.gain_bits, masked, settings.guard_bits
    )
    routine = Routine.SEARCH_MASKED if masked else Routine.SEARCH
    rom = settings.firmware.build_rom(
        get_shipped_rom(settings.rule, settings.search, guarded), layout
    )
    for search in SEARCH_METRICS:
        shipped = get_shipped_rom(settings.rule, search, guarded)
        if rom.get_routine(routine) == shipped.get_routine(routine):
            return find_nearest_neurons(weights, vectors, count, n_jobs, search)

    # A key is `distance << 32 | neuron`, so that a tie goes to the lowest index.
    keys = np.full((len(vectors.values), count), np.iinfo(np.int64).max)
    for rows, neurons, distances in _iter_distance_blocks(rom, routine, layout, weights, vectors):
        candidates = np.hstack([keys[rows], distances << 32 | neurons])
        keys[rows] = np.partition(candidates, range(count), axis=1)[:, :count]
    return np.asarray(keys & 0xFFFF_FFFF).T


def _iter_distance_blocks(
    rom: Rom, routine: Routine, layout: Layout, weights: Bytes, vectors: Vectors
) -> Iterator[tuple[slice, Indices, Indices]]:
    """Yield blocks of distances [row, neuron]: BEST on a reset card with that pair alone."""
    if Operand.BYTE_AT_B not in rom.operands:  # no absolute addresses, so a small card suffices
        layout = replace(layout, card_bytes=4 * (2 * layout.order + 4))
    Partition(1, 1, layout)  # refuses a card that has no room for these vectors' mask
    card_count = int(np.clip(_BATCH_BYTES // layout.card_bytes, CARD_LANES, limits.CARDS))
    block_neurons = min(len(weights), card_count)
    block_rows = max(min(card_count // block_neurons, len(vectors.values)), 1)
    rack = ClockedRack(RackConfig(block_neurons * block_rows, layout.card_bytes), rom)
    host, cards = create_bare_host(rack.rack), rack.get_cards()
    memory = cards.memory[:, : cards.card_count].reshape(-1, block_rows, block_neurons)
    registers = cards.registers[:, : cards.card_count].reshape(-1, block_rows, block_neurons)
    start = (ScriptStep(Action.START, clocks=1, register=Register.COMMAND, size=1, value=routine),)
    setup = np.zeros(len(Register), np.int32)
    for name in ("order", "gain_bits", "guard_bits"):
        setup[Register[name.upper()]] = getattr(layout, name)
    setup[[Register.MASK_AT, Register.GAINS_AT]] = layout.mask_address, layout.gains_address
    setup[[Register.SLOTS, Register.NEURONS]] = 1

    inputs = vectors.to_bus_bytes()
    for first in range(0, len(weights), block_neurons):
        weight_bytes = layout.pack_weights(weights[first : first + block_neurons]).T
        neurons = first + np.arange(neuron_count := weight_bytes.shape[1])
        for row in range(0, len(inputs), block_rows):
            input_bytes = inputs[row : row + block_rows].T
            cards.memory[:] = 0
            memory[: len(weight_bytes), :, :neuron_count] = weight_bytes[:, None]
            memory[layout.input_address : layout.gains_address, : input_bytes.shape[1]] = (
                input_bytes[..., None]
            )
            registers[:] = setup[:, None, None]
            registers[Register.BASE, :, :neuron_count] = neurons
            program = HostProgram.create(host, start)
            while not rack.run_program(program, CLOCKS_BETWEEN_INTERRUPTS):
                pass
            best = registers[Register.BEST, : input_bytes.shape[1], :neuron_count]
            yield slice(row, row + block_rows), neurons, best.astype(np.int64)
