"""Reading TOML files."""

import tomllib
from pathlib import Path
from typing import Any

from ..errors import InputError
from .output_guard import protect_inputs


def read_toml(path: Path, max_bytes: int = 1 << 20) -> dict[str, Any]:
    """Parse a TOML file. Call it inside `prefix_errors(path)`."""
    protect_inputs([path])
    with path.open("rb") as file:
        content = file.read(max_bytes + 1)
    if len(content) > max_bytes:
        raise InputError(f"a TOML file may have at most {max_bytes:,} bytes")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"not TOML in UTF-8: {error}") from None
