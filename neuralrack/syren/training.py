"""SYREN's training settings."""

from dataclasses import dataclass

from ..errors import validate_float, validate_int, validate_seed


@dataclass(eq=False, repr=False)
class SyrenSettings:
    """`Syren` documents each field. The field names are keys of the model file."""

    rate: float = 0.002
    cycles: int = 60
    spread: float = 1.0
    random_state: int | None = 0

    def validate(self) -> SyrenSettings:
        """Return a copy with range-checked values of built-in types."""
        seed = self.random_state
        return SyrenSettings(
            validate_float("rate", self.rate, 1e-6, 0.02),
            validate_int("cycles", self.cycles, 1, 100_000),
            validate_float("spread", self.spread, 0, 3),
            None if seed is None else validate_seed("seed", seed),
        )
