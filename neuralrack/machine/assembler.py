"""The assembler and disassembler. docs/machine.md describes the language."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

from ..errors import InputError, suggest_match, validate_choice
from .metrics import SEARCH_METRICS
from .microcode import ENTRY_BITS, ROM_WORDS, WORD_BITS, ControlWord, Rom, Routine
from .statements import disassemble_word, parse_word

_ROUTINES = {routine.name.lower(): routine for routine in Routine}
RULES = ("sign", "proportional")
_DECLARABLE = {"rule": RULES, "search": SEARCH_METRICS}
_LOOPS = {"for neuron": "neurons", "for element": "elements"}


class _Block(NamedTuple):
    heading: str
    first_word: int  # index in its routine
    line_number: int


class _Parser:
    """A line-by-line parser. `blocks` is the stack of the open routine and its open loops."""

    def __init__(self) -> None:
        self.routines: dict[Routine, list[ControlWord]] = {}
        self.words: list[ControlWord] = []
        self.blocks: list[_Block] = []
        self.declarations: dict[str, str] = {}

    def parse_line(self, line: str, line_number: int) -> None:
        if line.startswith("expects ") and "=" not in line:
            self._add_declaration(*line.removeprefix("expects ").partition(" ")[::2])
        elif not self.blocks:
            self._begin_routine(line)
            self.blocks.append(_Block(line, 0, line_number))
        elif line.startswith("routine "):
            raise InputError(f"the preceding {self.blocks[-1].heading!r} has no 'end'")
        elif line in _LOOPS:
            if len(self.blocks) > 1 and (self.blocks[-1].heading, line) != tuple(_LOOPS):
                raise InputError(f"{line!r} cannot be nested in {self.blocks[-1].heading!r}")
            self.blocks.append(_Block(line, len(self.words), line_number))
        elif line == "end":
            self._end_block()
        elif line.split()[0] == "for":
            raise InputError(f"unknown loop {line!r}; the loops are 'for neuron' and 'for element'")
        else:
            self.words.append(parse_word(line))
            if sum(map(len, self.routines.values())) > ROM_WORDS:
                raise InputError(f"too many control words: the ROM holds {ROM_WORDS} words")

    def _add_declaration(self, setting: str, value: str) -> None:
        validate_choice("the setting after 'expects'", setting, _DECLARABLE)
        validate_choice(setting, value, _DECLARABLE[setting])
        if self.declarations.setdefault(setting, value) != value:
            raise InputError(f"an earlier line expects {setting} {self.declarations[setting]}")

    def _begin_routine(self, line: str) -> None:
        name = line.removeprefix("routine ")
        if line == "end":
            raise InputError("'end' has no open routine or loop to close")
        if "=" in line or line in _LOOPS:
            raise InputError(f"{line!r} is outside a routine: expected 'routine NAME' before it")
        if name == line or name not in _ROUTINES:
            raise InputError(
                f"expected 'routine' and one of {', '.join(_ROUTINES)}, not {line!r}"
                + ("" if name == line else suggest_match(name, _ROUTINES))
            )
        if _ROUTINES[name] in self.routines:
            raise InputError(f"routine {name} is defined twice")
        self.words = self.routines[_ROUTINES[name]] = []

    def _end_block(self) -> None:
        heading, first, _ = self.blocks.pop()
        if first == len(self.words):
            raise InputError(f"{heading!r} is empty")
        if loop := _LOOPS.get(heading):
            self.words[first] = self.words[first]._replace(**{f"begins_{loop}": 1})
        self.words[-1] = self.words[-1]._replace(**{f"ends_{loop}" if loop else "halts": 1})


class ParsedSource(NamedTuple):
    routines: dict[Routine, list[ControlWord]]
    declarations: dict[str, str]  # the value of each setting that an `expects` line names


def parse_source(source: str, name: str = "firmware") -> ParsedSource:
    """Parse firmware source text. `name` is for error messages."""
    parser = _Parser()
    for line_number, text in enumerate(re.split(r"\r\n?|\n", source), 1):
        if line := " ".join(text.partition("#")[0].lower().split()):
            try:
                parser.parse_line(line, line_number)
            except InputError as error:
                raise InputError(f"{name}, line {line_number}: {error}") from None
    if parser.blocks:
        heading, _, line_number = parser.blocks[-1]
        raise InputError(f"{name}, line {line_number}: {heading!r} has no 'end'")
    return ParsedSource(parser.routines, parser.declarations)


@lru_cache(maxsize=16)
def assemble(source: str, name: str = "firmware", base: Rom | None = None) -> Rom:
    """Assemble firmware source into a ROM.

    Parameters
    ----------
    source : str
        Source text in the language of docs/machine.md.
    name : str, default="firmware"
        The file name that error messages show.
    base : Rom, optional
        Supplies the routines that `source` does not define.

    Returns
    -------
    Rom

    Raises
    ------
    InputError
        If a line is invalid, a routine is missing or the ROM overflows.
    """
    routines = {routine: base.get_routine(routine) for routine in Routine} if base else {}
    routines |= parse_source(source, name).routines
    if missing := [key for key, routine in _ROUTINES.items() if routine not in routines]:
        raise InputError(f"{name}: routine {missing[0]} is missing")
    if (word_count := sum(map(len, routines.values()))) > ROM_WORDS:
        raise InputError(f"{name}: the ROM holds {ROM_WORDS} words, not {word_count}")
    return Rom.from_routines(routines)


def _iter_source_lines(rom: Rom) -> Iterator[tuple[int | None, str]]:
    """Yield (ROM address, text) for each line. Only a control word has an address."""
    for name, routine in _ROUTINES.items():
        yield None, f"routine {name}"
        depth = 1
        for address, word in enumerate(rom.get_routine(routine), int(rom.entries[routine])):
            for heading, loop in _LOOPS.items():
                if getattr(word, f"begins_{loop}"):
                    yield None, "    " * depth + heading
                    depth += 1
            yield address, "    " * depth + disassemble_word(word)
            for _ in range(word.ends_elements + word.ends_neurons + word.halts):
                depth -= 1
                yield None, "    " * depth + "end"
        yield None, ""


def disassemble(rom: Rom) -> str:
    """Convert a ROM to source text.

    Parameters
    ----------
    rom : Rom

    Returns
    -------
    str
        Text without comments, which assembles to the same ROM.
    """
    return "\n".join(text for _, text in _iter_source_lines(rom))


def format_listing(rom: Rom, marked_address: int | None = None) -> str:
    """Disassemble with each word's address and encoding, and an arrow at `marked_address`."""
    words, lines = rom.image[ENTRY_BITS // 8 :].hex(" ", WORD_BITS // 8).split(), []
    for address, text in _iter_source_lines(rom):
        arrow = "->" if address == marked_address else ""
        margin = "" if address is None else f"{arrow:2}{address:4}  {words[address]}"
        lines.append(f"{margin:22}{text}".rstrip())
    return "\n".join(lines).rstrip()


def shipped_source(rule: str, search: str = "cityblock", guarded: bool = False) -> str:
    """Return the source of the shipped firmware: both searches, the gain loader and the update.

    Parameters
    ----------
    rule : {"sign", "proportional", "truncating"}
        The update rule. "truncating" is the proportional rule that rounds towards zero.
    search : {"cityblock", "euclidean"}, default="cityblock"
        The search metric.
    guarded : bool, default=False
        Whether the update keeps guard bits.

    Returns
    -------
    str
    """
    directory = files("neuralrack.firmware")
    parts = (search, "gains", f"{rule}_guarded" if guarded else rule)
    return "\n".join((directory / f"{part}.mc").read_text("utf-8") for part in parts)


@cache
def get_shipped_rom(rule: str, search: str = "cityblock", guarded: bool = False) -> Rom:
    return assemble(shipped_source(rule, search, guarded))
