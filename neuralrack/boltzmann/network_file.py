"""Reading and writing networks as TOML files. docs/boltzmann.md gives the format."""

import json
from pathlib import Path
from typing import Any

from scipy import sparse

from .._util.files import prefix_errors, write_text
from .._util.toml import read_toml
from ..errors import InputError, validate_choice, validate_float, validate_int
from .checks import MAX_MAGNITUDE
from .network import Network

VERSION = 1
_MAX_FILE_BYTES = 1 << 26
_TABLES = "units", "weights", "clamps"


def load_network(path: Path | str) -> Network:
    """Read a network from a TOML file.

    Parameters
    ----------
    path : Path or str
        A file with the tables ``[units]`` and, optionally, ``[weights]`` and ``[clamps]``.

    Returns
    -------
    Network
    """
    with prefix_errors(path):
        document = read_toml(Path(path), _MAX_FILE_BYTES)
        version = validate_int("version", document.pop("version", VERSION), 1, 10**6)
        if version > VERSION:
            raise InputError(f"cannot read format {version}; the newest supported is {VERSION}")
        for key in document:
            validate_choice("table name", key, _TABLES)
        units, rows, clamps = (_check_table(f"[{key}]", document.get(key, {})) for key in _TABLES)
        if not units:
            raise InputError("the file has no [units] table, which lists each unit with its bias")
        biases = {name: _check_number(f"the bias of {name}", bias) for name, bias in units.items()}
        weights = {
            (source, target): _check_number(f"the weight between {source} and {target}", weight)
            for source, row in rows.items()
            for target, weight in _check_table(f"{source} under [weights]", row).items()
        }
        return Network.from_names(biases, weights, clamps)


def save_network(network: Network, path: Path | str) -> None:
    """Write a network to a TOML file that `load_network` reads.

    Parameters
    ----------
    network : Network
        Unnamed units are written under their indices.
    path : Path or str
    """
    keys = [_quote_key(network.get_name(unit)) for unit in range(network.unit_count)]
    upper = sparse.triu(network.weights, format="csr").tocoo()
    entries = zip(upper.row, upper.col, upper.data.tolist(), strict=True)
    lines = [
        f"version = {VERSION}\n\n[units]",
        *(f"{key} = {bias}" for key, bias in zip(keys, network.biases.tolist(), strict=True)),
        "\n[weights]",
        *(f"{keys[row]}.{keys[column]} = {weight}" for row, column, weight in entries),
        "\n[clamps]",
        *(f"{keys[unit]} = {value}" for unit, value in network.clamps.items()),
    ]
    text = "\n".join(lines) + "\n"
    if (size := len(text.encode())) > _MAX_FILE_BYTES:
        raise InputError(f"{path}: needs {size:,} bytes; the limit is {_MAX_FILE_BYTES:,}")
    write_text(path, text)


def phonetic_network() -> Network:
    """Load the paper's network of four phones and their features, reconstructed from its text.

    Returns
    -------
    Network
        With the units P, T, K, S, STOP, FRIC, BILAB, ALV and VELAR.
    """
    return load_network(Path(__file__).with_name("phonetic.toml"))


def _quote_key(name: str) -> str:
    return json.dumps(name, ensure_ascii=False).replace("\x7f", r"\u007f")


def _check_table(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{name} must be a table of names and numbers, got {value!r:.60}")
    return value


def _check_number(name: str, value: Any) -> float:
    return validate_float(name, value, -MAX_MAGNITUDE, MAX_MAGNITUDE)
