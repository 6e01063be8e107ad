"""Applies the output guard to every command, according to the types of its path parameters."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import rich_click as click

from neuralrack._util.files import check_output
from neuralrack._util.output_guard import guard_outputs, protect_inputs, register_output


class PathType(click.Path):
    """A path that the guard ignores. The code that opens it reports any error."""

    def __init__(self) -> None:
        super().__init__(readable=False, path_type=Path)


class InputPath(PathType):
    """A file or directory whose contents the command must not replace."""


class OutputPath(PathType):
    """An output that the user names. With `suffixes`, it is validated before the command runs."""

    def __init__(self, suffixes: Iterable[str] = ()) -> None:
        super().__init__()
        self.suffixes = tuple(suffixes)


class GuardedCommand(click.RichCommand):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        for title in ("Arguments", "Options"):  # help lists these before the shared groups
            self.add_panel(click.RichOptionPanel(title))

    def _list_paths[T](self, ctx: Any, path_class: type[T]) -> list[tuple[Path, T]]:
        return [
            (path, parameter.type)
            for parameter in self.params
            if isinstance(parameter.type, path_class) and (value := ctx.params[parameter.name])
            for path in (value if isinstance(value, tuple) else [value])
        ]

    def invoke(self, ctx: Any) -> Any:
        with guard_outputs():
            protect_inputs(path for path, _ in self._list_paths(ctx, InputPath))
            for path, path_type in self._list_paths(ctx, OutputPath):
                register_output(path, explicit=True)
                if path_type.suffixes:
                    check_output(path, path_type.suffixes)
            return super().invoke(ctx)


class GuardedGroup(click.RichGroup):
    command_class = GuardedCommand


guarded_command = click.command(cls=GuardedCommand)
