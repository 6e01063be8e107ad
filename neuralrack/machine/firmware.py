"""Custom firmware, which replaces the shipped routines that it defines."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from .._util.files import prefix_errors
from .._util.output_guard import protect_inputs
from ..errors import InputError
from .assembler import ParsedSource, assemble, parse_source
from .card import Register
from .layout import Layout
from .microcode import ControlWord, Modifier, Operand, Operation, Rom, Routine

_MAX_SOURCE_BYTES = 1 << 20  # well above a full ROM with a long comment on every word


@dataclass(frozen=True)
class Firmware:
    """Custom firmware. A run stores the source text, so it does not depend on the file.

    Parameters
    ----------
    source : str
        Source text that defines at least one routine. The shipped firmware supplies the others.
    name : str, default="firmware"
        The name that error messages and reports show.

    Raises
    ------
    InputError
        If `source` is invalid. The message gives the line number.
    """

    source: str
    name: str = "firmware"

    def __post_init__(self) -> None:
        if not self.routines:
            raise InputError(f"{self.name}: the source defines no routine")

    def __repr__(self) -> str:
        return f"<Firmware {self.name}>"

    @staticmethod
    def read(path: str | PathLike[str]) -> Firmware:
        """Read firmware from a file.

        Parameters
        ----------
        path : str or path-like
            A UTF-8 text file of at most 1 MiB.

        Returns
        -------
        Firmware
        """
        protect_inputs([Path(path)])
        with prefix_errors(str(path)), Path(path).open("rb") as file:
            if len(data := file.read(_MAX_SOURCE_BYTES + 1)) > _MAX_SOURCE_BYTES:
                raise InputError(f"firmware source must be at most {_MAX_SOURCE_BYTES:,} bytes")
            if b"\0" in data:
                raise InputError("firmware source must be UTF-8 text, not UTF-16 or binary")
        # Only comments can contain non-ASCII characters, so replacing them is harmless.
        source = data.decode("utf-8-sig", "replace")
        parse_source(source, str(path))  # errors show the full path; a run records only the name
        return Firmware(source, Path(path).name)

    @cached_property
    def _parsed(self) -> ParsedSource:
        return parse_source(self.source, self.name)

    @property
    def routines(self) -> dict[Routine, list[ControlWord]]:
        """The control words of each routine that the source defines."""
        return self._parsed.routines

    @cached_property
    def expectations(self) -> dict[str, str]:
        """The rule and the search that the source declares, or that its update implies."""
        words = self.routines.get(Routine.UPDATE, [])
        # The sign rule's gains are -1, 0 and 1, and have no fraction to round or shift away.
        if any({word.left, word.right} & {Operand.FRACTION, Register.ROUND} for word in words):
            return {"rule": "proportional"} | self._parsed.declarations
        return self._parsed.declarations

    @property
    def reads_round(self) -> bool:
        """Whether the update reads ROUND, through which the host selects the rounding."""
        words = self.routines.get(Routine.UPDATE, [])
        return any(Register.ROUND in (word.left, word.right) for word in words)

    @property
    def needs_rule(self) -> bool:
        """Whether the update reads a gain's magnitude and shifts right, which fits either rule."""
        words = self.routines.get(Routine.UPDATE, [])
        reads_magnitude = any(
            word.left == Operand.GAIN
            or (word.right == Operand.GAIN and word.modifier != Modifier.SIGN)
            for word in words
        )
        shifts_right = any(word.operation == Operation.SHIFT_RIGHT for word in words)
        return reads_magnitude and shifts_right and "rule" not in self.expectations

    def check_expectations(self, **settings: object) -> None:
        """Raise `InputError` if `settings` conflict with `expectations`."""
        for name, expected in self.expectations.items():
            if settings[name] != expected:
                raise InputError(
                    f"{self.name} expects {name} {expected}, not {settings[name]}: "
                    f"omit the {name}, or write 'expects {name} {settings[name]}' in the firmware"
                )

    def build_rom(self, shipped: Rom, layout: Layout) -> Rom:
        """Assemble the source over the `shipped` ROM, and check that it can run with `layout`."""
        used, unused = Routine.SEARCH, Routine.SEARCH_MASKED
        if layout.masked:
            used, unused = unused, used
        if used not in self.routines and unused in self.routines:
            raise InputError(
                f"{self.name}: vectors {'with' if layout.masked else 'without'} missing elements "
                f"need routine {used.name.lower()}, but it defines only {unused.name.lower()}"
            )
        for routine, words in self.routines.items():
            reads_mask = any(Operand.PRESENT in (word.left, word.right) for word in words)
            if reads_mask and routine != unused and not layout.masked:
                raise InputError(
                    f"{self.name}: routine {routine.name.lower()} reads present, "
                    "but vectors without missing elements have no mask"
                )
        return assemble(self.source, self.name, shipped)


def validate_firmware(value: Any) -> Firmware | None:
    """Convert a path or a stored record to a `Firmware`."""
    if value is None or isinstance(value, Firmware):
        return value
    if isinstance(value, Mapping):
        return Firmware(**value)
    if isinstance(value, PathLike) or (isinstance(value, str) and "\n" not in value):
        return Firmware.read(value)
    raise InputError(f"firmware must be a file's path or Firmware(source), not {value!r:.60}")
