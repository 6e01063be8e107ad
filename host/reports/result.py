"""The result of a command: JSON values, and the text, tables and figures that present them."""

import base64
import hashlib
import json
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.resources import files
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neuralrack._util.files import check_output, write_text

from .formatting import format_key, format_table, format_value, to_json_value
from .plots import encode_svg, save_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Values = dict[str, Any]


@dataclass
class Block:
    """A heading, paragraph, list, table, figure or explorer. `text` captions a table or figure."""

    kind: str
    text: str
    rows: Sequence[Sequence[object]] = ()  # the first row is the header
    plot: Callable[[], Figure] | None = None
    name: str = ""
    label_columns: Sequence[int] = ()  # aligned to the left, like the first
    data: Any = None  # a list's items, or an explorer's JSON values

    @cached_property
    def figure(self) -> Figure:
        assert self.plot is not None
        return self.plot()


@dataclass
class Result:
    """Blocks are presented in the order of their addition. Their text is escaped in HTML."""

    title: str = ""
    values: Values = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    animations: dict[str, Callable[[Path], None]] = field(default_factory=dict)  # GIF writers

    def add_heading(self, text: str) -> None:
        self.blocks.append(Block("heading", text))

    def add_text(self, text: str) -> None:
        self.blocks.append(Block("text", text))

    def add_preformatted(self, text: str) -> None:
        self.blocks.append(Block("preformatted", text))

    def add_list(self, items: Sequence[str]) -> None:
        self.blocks.append(Block("list", "\n".join(items), data=items))

    def add_explorer(self, data: Values) -> None:
        """Add the interactive map of `explorer.build_explorer_data`. A page has at most one."""
        self.blocks.append(Block("explorer", "", data=data))

    def add_table(
        self,
        header: Sequence[object],
        rows: Iterable[Sequence[object]],
        caption: str = "",
        label_columns: Sequence[int] = (),
        name: str = "",
    ) -> None:
        """Add a table whose first column labels the rows. `format_value` formats the cells."""
        cells = [list(map(format_value, row)) for row in rows]
        block = Block("table", caption, [header, *cells], name=name, label_columns=label_columns)
        self.blocks.append(block)

    def add_records(self, title: str, records: Sequence[Mapping[str, Any]]) -> None:
        """Add `records` to `values["tables"]`, and as text with a column for each key."""
        self.values.setdefault("tables", {})[title] = records
        label_count = [isinstance(value, str) for value in records[0].values()].index(False)
        rows = [list(map(format_value, record.values())) for record in records]
        table = format_table([list(map(format_key, records[0])), *rows], label_count)
        self.add_preformatted(f"{title.capitalize()}\n{table}")

    def add_figure(
        self, figure: Figure | Callable[[], Figure], caption: str = "", name: str = ""
    ) -> None:
        """Add a figure, or a function that is called only if its figure is written."""
        plot = figure if callable(figure) else lambda: figure
        self.blocks.append(Block("figure", caption, plot=plot, name=name))

    @property
    def figures(self) -> list[Block]:
        return [block for block in self.blocks if block.plot]

    def format_summary(self) -> str:
        """Format the text and tables before the first heading for a terminal."""
        parts = []
        for block in takewhile(lambda block: block.kind != "heading", self.blocks):
            if block.kind == "text":
                parts.append(textwrap.fill(block.text, 100))
            elif block.kind != "figure":
                parts.append(format_table(block.rows, 1, block.label_columns) or block.text)
        return "\n\n".join(parts)

    def render_html(self) -> str:
        from jinja2 import Environment, FunctionLoader

        def read_template(name: str) -> str:
            return (files(__package__) / "templates" / name).read_text("utf-8")

        has_explorer = any(block.kind == "explorer" for block in self.blocks)
        script = read_template("explorer.js") if has_explorer else ""
        loader = FunctionLoader(read_template)
        environment = Environment(loader=loader, autoescape=True, trim_blocks=True)
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
        return environment.get_template("page.html").render(
            title=self.title,
            blocks=self.blocks,
            encode_svg=encode_svg,
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )

    def write_json(self, path: Path) -> None:
        write_text(path, json.dumps(to_json_value(self.values), indent=1) + "\n")

    def write_page(self, path: Path) -> None:
        """Write the self-contained page NAME.html, and `values` as NAME.json."""
        check_page_path(path)
        page = self.render_html()
        self.write_json(path.with_suffix(".json"))
        write_text(path, page)

    def write_picture(self, path: Path) -> None:
        """Write the first figure, in the format that the suffix of `path` names."""
        save_figure(self.figures[0].figure, path)

    def write_pictures(self, prefix: Path) -> list[Path]:
        """Write each figure as PREFIX-NAME.png, and each animation as PREFIX-NAME.gif."""
        paths = []
        for block in self.figures:
            paths.append(Path(f"{prefix}-{block.name}.png"))
            save_figure(block.figure, paths[-1])
        for name, write_animation in self.animations.items():
            paths.append(Path(f"{prefix}-{name}.gif"))
            write_animation(paths[-1])
        return paths


def check_page_path(path: Path, title_prefix: str = "") -> None:
    """Check a page's two files. `title_prefix` identifies an earlier page of the same command."""
    check_output(path, [".html"], marker=f"<title>{title_prefix}".encode())
    check_output(path.with_suffix(".json"))


def resolve_page_path(requested: Path | None, default: Path, title_prefix: str) -> Path:
    """Return a page's checked path. `requested` is a file, a directory, or None for `default`."""
    path = requested or default
    if requested and (requested.is_dir() or not requested.suffix):
        path = requested / default.name
    check_page_path(path, title_prefix)
    return path
