"""Assembles the host's Z80 programs with pyz80, and runs them on SkoolKit's simulator."""

import subprocess
import sys
from collections import Counter
from functools import cache
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from skoolkit.simulator import Simulator
from skoolkit.simutils import PC, REGISTERS, SP, T

from neuralrack.machine.card import Register
from neuralrack.machine.microcode import Routine

_ORIGIN = 0x4000  # the simulator treats lower addresses as ROM
_STACK = 0xFFFE  # holds the return address, 0
_SELECT_PORT = 128
_MAX_T_STATES = 20_000_000


@cache
def assemble_program(name, **symbols):
    """Return the machine code of host/controller/z80/`name`.z80s, and its labels' addresses."""
    source = files("neuralrack.host.controller") / "z80" / f"{name}.z80s"
    with TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "pyz80.pyz80", "--obj=code", "--mapfile=map"]
        command += [f"-D{symbol}={value}" for symbol, value in symbols.items()]
        result = subprocess.run(
            [*command, str(source)], cwd=directory, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        entries = (line.split("=") for line in Path(directory, "map").read_text().splitlines())
        labels = {label.lower(): int(address, 16) for address, label in entries}
        return Path(directory, "code").read_bytes(), labels


class Z80:
    """A processor with one program loaded. `t_states` counts T-states by instruction address."""

    def __init__(self, name, ports=None, **symbols):
        code, self.labels = assemble_program(name, **symbols)
        self.memory, self._ports, self.t_states = bytearray(1 << 16), ports, Counter()
        self.store(_ORIGIN, np.frombuffer(code, np.uint8))

    def store(self, address, values, dtype="u1"):
        data = np.asarray(values).astype(dtype).tobytes()
        assert address + len(data) < _STACK - 16
        self.memory[address : address + len(data)] = data

    def load(self, address, count, dtype="u1"):
        return np.frombuffer(self.memory, dtype, count, address).copy()

    def call(self, label, **pairs):
        """Run a subroutine, and return its T-states. `pairs` sets registers: HL, or xHL for HL'."""
        simulator = Simulator(self.memory)
        simulator.set_tracer(self._ports)
        registers = simulator.registers
        registers[PC], registers[SP] = self.labels[label], _STACK
        for pair, value in pairs.items():
            high = REGISTERS[pair[:-1].replace("x", "^")]
            registers[high], registers[high + 1] = divmod(value, 256)
        while address := registers[PC]:
            start = registers[T]
            assert start < _MAX_T_STATES, f"{label} did not return"
            simulator.run()
            self.t_states[address] += registers[T] - start
        return registers[T]

    def sum_t_states(self, start_label, stop_label):
        addresses = range(self.labels[start_label], self.labels[stop_label])
        return sum(self.t_states[address] for address in addresses)


class RackPorts:
    """The bus interface that present.z80s describes, wired to a `Rack`.

    `Rack` transfers whole registers and blocks, so this collects the bytes of each. `sizes` gives
    each register's width in bytes.
    """

    def __init__(self, rack, sizes):
        self._rack, self._sizes, self._card = rack, sizes, None
        self._written, self._unread, self.word_count = bytearray(), [], 0

    def write_port(self, _registers, port, value, _t_state_offset):
        if port & 0xFF == _SELECT_PORT:
            assert not self._written
            assert not self._unread
            self._card = value - 1 if value else None
            return
        register, lane = self._decode_port(port)
        assert lane == (0 if register == Register.DATA else len(self._written))
        self._written.append(value)
        if len(self._written) < self._sizes[register]:
            return
        data, self._written = bytes(self._written), bytearray()
        if register == Register.DATA:
            self._rack.send(data, self._card)
        elif register == Register.COMMAND:
            assert self._card is None
            self._rack.start(Routine(value).name.lower())
        else:
            self._rack.write(register.name, int.from_bytes(data, "little"), self._card, len(data))

    def read_port(self, _registers, port):
        register, lane = self._decode_port(port)
        size = self._sizes[register]
        if lane == 0:
            value = self._rack.read(register.name, self._card, size)
            self._unread = list(value.to_bytes(size, "little"))
        assert lane == size - len(self._unread)
        return self._unread.pop(0)

    def _decode_port(self, port):
        self.word_count += 1
        number, lane = divmod(port & 0xFF, 4)
        return Register(number), lane
