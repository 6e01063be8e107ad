"""The backplane: it numbers the cards, combines their outputs and encodes the arbitration."""

from typing import Any

from amaranth import Cat, ClockSignal, Instance, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .card import Card, get_card_ports, get_host_lines
from .design import SELECT_BITS, Design


class Backplane(wiring.Component):
    """The cards of `design` on one bus.

    With `external_cards`, each card is an instance of the Verilog module `card`, so that generated
    code holds the card's logic once. Otherwise `cards` lists them.
    """

    def __init__(self, design: Design, external_cards: bool = False) -> None:
        self.design = design
        self.cards = [] if external_cards else [Card(design) for _ in range(design.rack.cards)]
        super().__init__(
            {
                **{name: In(width) for name, width in get_host_lines(design).items()},
                "read_data": Out(8 * design.bus_bytes),
                "busy": Out(1),
                "contest": Out(1),
                "grant": Out(SELECT_BITS),  # the lowest card that still contends
            }
        )

    def _add_card(self, m: Module, position: int) -> dict[str, Any]:
        """Add a card, and return its ports."""
        members, name = get_card_ports(self.design), f"card_{position}"
        if self.cards:
            m.submodules[name] = card = self.cards[position]
            return {port: getattr(card, port) for port in members}
        ports = {port: Signal(members[port].shape, name=f"{name}_{port}") for port in members}
        connections = (
            ("i" if members[port].flow == In else "o", port, ports[port]) for port in ports
        )
        m.submodules[name] = Instance("card", ("i", "clk", ClockSignal()), *connections)
        return ports

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        cards = [self._add_card(m, position) for position in range(self.design.rack.cards)]
        for position, ports in enumerate(cards):
            m.d.comb += ports["position"].eq(position)
            for line in (*get_host_lines(self.design), "contest"):
                m.d.comb += ports[line].eq(getattr(self, line))
        m.d.comb += [
            self.read_data.eq(_combine_by_or([ports["read_data"] for ports in cards])),
            self.busy.eq(Cat(ports["busy"] for ports in cards).any()),
            self.contest.eq(~Cat(ports["pulls_contest"] for ports in cards).any()),
        ]
        if self.design.has_arbiter:
            for position, ports in reversed(list(enumerate(cards))):
                with m.If(ports["contending"]):
                    m.d.comb += self.grant.eq(position)
        return m


def _combine_by_or(values: list[Any]) -> Any:
    """Build a balanced tree, as a chain of 4,096 terms would exceed the recursion limit."""
    half = len(values) // 2
    return _combine_by_or(values[:half]) | _combine_by_or(values[half:]) if half else values[0]
