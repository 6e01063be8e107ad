"""Tools that inspect and modify a running rack. docs/instruments.md describes them."""

from neuralrack.machine.faults import Faults
from neuralrack.machine.firmware import Firmware

from ..controller.checkpoints import Checkpoints
from .monitor import Monitor
from .rack import Rack
from .vcd import tracing

__all__ = ["Checkpoints", "Faults", "Firmware", "Monitor", "Rack", "tracing"]
