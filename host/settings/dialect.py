"""The options for reading a table, which a run keeps so that later commands reuse them."""

from dataclasses import dataclass

from neuralrack.errors import InputError, validate_choice

SEPARATORS = {"tab": "\t", ";": ";", "|": "|", ",": ",", "space": " "}  # a tie goes to the first


@dataclass(frozen=True)
class Dialect:
    """The user's options for reading a file. A field that is None is detected."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str = "utf-8"
    sheet: str | None = None  # of a workbook

    def __post_init__(self) -> None:
        if self.separator is not None:
            validate_choice("--separator", self.separator, SEPARATORS)
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be a point or a comma, not {self.decimal!r}")
        if self.header not in (None, True, False) or not isinstance(self.encoding, str):
            raise InputError(f"header must be a boolean and encoding a string, got {self}")
        if not isinstance(self.sheet, str | None):
            raise InputError(f"sheet must be a name, not {self.sheet!r}")

    def fill_from(self, defaults: Dialect) -> Dialect:
        """These options, with those of `defaults` for any that the user omitted."""
        return Dialect(
            self.separator or defaults.separator,
            self.decimal or defaults.decimal,
            defaults.header if self.header is None else self.header,
            defaults.encoding if self.encoding == "utf-8" else self.encoding,
            self.sheet or defaults.sheet,
        )
