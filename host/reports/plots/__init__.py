"""Creating and saving figures. Matplotlib is imported on first use, and pyplot never."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neuralrack._util.files import check_output, write_atomically
from neuralrack._util.output_guard import GENERATOR

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SUFFIXES = (".png", ".svg", ".pdf")
# Control characters are invalid in SVG, and FreeType rejects the surrogates of undecoded bytes.
_INVALID_CHARACTERS = re.compile(r"[\0-\t\x0b-\x1f\ud800-\udfff]")
# A GIF comment extension and the trailer. Matplotlib's writer stores no metadata.
_GIF_ENDING = b"!\xfe%c%b\0;" % (len(GENERATOR), GENERATOR.encode())


def create_panels(
    rows: int, columns: int, size: tuple[float, float] = (4.2, 3.1), title: str = "", **options: Any
) -> tuple[Figure, Any]:
    """Return a figure and its axes [row, column]. `size` is one panel's, in inches."""
    from matplotlib.figure import Figure

    title_height = 0.5 if title else 0
    figure = Figure((size[0] * columns, size[1] * rows + title_height), layout="constrained")
    if title:
        figure.suptitle(title)
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def plot_row(*draws: Callable[[Axes], object], height: float = 4.2) -> Figure:
    """Return a figure of the page's width, with a panel drawn by each function."""
    figure, (axes,) = create_panels(1, len(draws), (10 / len(draws), height))
    for draw, axis in zip(draws, axes, strict=True):
        draw(axis)
    return figure


def sanitise_text(figure: Figure) -> None:
    """Replace the characters of users' text that cannot be rendered."""
    from matplotlib.text import Text

    for text in figure.findobj(Text):
        text.set_text(_INVALID_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", text.get_text()))


def encode_svg(figure: Figure) -> str:
    """Return a reproducible data URL. Text stays text, so that the browser renders any script."""
    from matplotlib import rc_context

    sanitise_text(figure)
    image = io.BytesIO()
    options = {"svg.fonttype": "none", "svg.hashsalt": "neuralrack"}
    with rc_context(options), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(image, format="svg", dpi=130, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


def save_figure(figure: Figure, path: Path) -> None:
    check_output(path, SUFFIXES)
    sanitise_text(figure)
    metadata = {"Software" if path.suffix.lower() == ".png" else "Creator": GENERATOR}
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=110, bbox_inches="tight", metadata=metadata)


def save_animation(figure: Figure, frames: Iterable[object], path: Path) -> None:
    """Write a GIF with one frame of `figure` after each step of the iterator `frames`."""
    from matplotlib.animation import PillowWriter

    writer = PillowWriter(fps=8)
    with write_atomically(path) as temporary_path:
        with writer.saving(figure, str(temporary_path), dpi=80):
            for _ in frames:
                writer.grab_frame()
        temporary_path.write_bytes(temporary_path.read_bytes()[:-1] + _GIF_ENDING)
