"""Single-port synchronous memories that serve one access in every clock.

A synchronous read must start at the edge before the clock that uses its data, and a write can start
only at the edge after the clock that computes its data. A write that a read follows therefore
competes with it for one edge. The read wins, and the write waits in a one-entry buffer for the next
edge without a read. The buffer cannot overflow, because a clock that reads does not also write.
"""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out


class ByteLane(wiring.Component):
    """One byte-wide block RAM that holds `addresses`. `next_*` refer to the next clock."""

    def __init__(self, addresses: range, address_bits: int) -> None:
        self.addresses = addresses
        self.ram = memory.Memory(shape=8, depth=len(addresses), init=[])
        super().__init__(
            {
                "next_address": In(address_bits),
                "next_read": In(1),
                "write": In(1),
                "write_data": In(8),
                "read_data": Out(8),  # 0 for an address that another memory holds
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.ram = self.ram
        reader = self.ram.read_port()
        writer = self.ram.write_port()  # at the same address, so the two are one port
        start, stop, stride = self.addresses.start, self.addresses.stop, self.addresses.step
        next_row, row, pending_row, port_row = (
            Signal.like(reader.addr, name=name)
            for name in ("next_row", "row", "pending_row", "port_row")
        )
        selected = Signal()
        pending = Signal()
        pending_data = Signal(8)
        m.d.comb += next_row.eq(self.next_address[stride.bit_length() - 1 :] - start // stride)
        m.d.sync += [
            row.eq(next_row),
            selected.eq((self.next_address >= start - start % stride) & (self.next_address < stop)),
        ]

        writes = self.write & selected
        with m.If(~self.next_read):
            m.d.sync += pending.eq(0)
        with m.Elif(writes):
            m.d.sync += [pending.eq(1), pending_row.eq(row), pending_data.eq(self.write_data)]
        m.d.comb += [
            port_row.eq(Mux(self.next_read, next_row, Mux(pending, pending_row, row))),
            reader.addr.eq(port_row),
            reader.en.eq(self.next_read),
            writer.addr.eq(port_row),
            writer.en.eq(~self.next_read & (pending | writes)),
            writer.data.eq(Mux(pending, pending_data, self.write_data)),
        ]
        stored = Mux(pending & (pending_row == row), pending_data, reader.data)
        m.d.comb += self.read_data.eq(Mux(selected, stored, 0))
        return m


class Bank(wiring.Component):
    """A memory of interleaved byte lanes, which accesses `lane_count` bytes at any alignment."""

    def __init__(self, addresses: range, lane_count: int, address_bits: int) -> None:
        # One more address bit, so that the last bytes of a word cannot wrap to address 0.
        self.lanes = [
            ByteLane(
                addresses[(lane - addresses.start) % lane_count :: lane_count], address_bits + 1
            )
            for lane in range(lane_count)
        ]
        super().__init__(
            {
                "next_address": In(address_bits),
                "next_read": In(1),
                "write_mask": In(lane_count),
                "write_data": In(8 * lane_count),
                "read_data": Out(8 * lane_count),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        lane_bits = len(self.lanes).bit_length() - 1
        next_alignment = self.next_address[:lane_bits]
        alignment = Signal(max(lane_bits, 1))  # Verilog has no empty vectors
        m.d.sync += alignment.eq(next_alignment)
        for index, lane in enumerate(self.lanes):
            m.submodules[f"lane_{index}"] = lane
            byte_index = (index - alignment)[:lane_bits]
            m.d.comb += [
                lane.next_address.eq(self.next_address + (index - next_alignment)[:lane_bits]),
                lane.next_read.eq(self.next_read),
                lane.write.eq(self.write_mask.bit_select(byte_index, 1)),
                lane.write_data.eq(self.write_data.word_select(byte_index, 8)),
            ]
        lane_data = Cat(lane.read_data for lane in self.lanes)
        m.d.comb += self.read_data.eq(
            Cat(
                lane_data.word_select((alignment + index)[:lane_bits], 8)
                for index in range(len(self.lanes))
            )
        )
        return m
