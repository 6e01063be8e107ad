"""Options that locate a corpus's speaker names, words and label files."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from neuralrack.errors import InputError, suggest_match
from neuralrack.speech.bundled import RECORDINGS, get_word

NO_LABELS_MESSAGE = (
    "there are no labels: put .TextGrid, .lab or .phn files beside the recordings, or name "
    "the words with a pattern like --names '{word}_{speaker}_*'"
)
_FIELDS = ("speaker", "word")
_WILDCARDS = {"*": "[^/]*?", "?": "[^/]"}


class NamePattern:
    """A pattern for the end of a path, such as `{word}_{speaker}_*` or `{speaker}/{word}?`.

    The file's suffix is optional. Any other `{field}` matches text without capturing it.
    """

    def __init__(self, text: str) -> None:
        self.text, expressions, captured = text, [], set()
        for index, token in enumerate(re.split(r"(\{\w+\}|[*?])", text.replace("\\", "/"))):
            field = token[1:-1].lower()
            if index % 2 == 0 or token in _WILDCARDS:
                expressions.append(_WILDCARDS.get(token) or re.escape(token))
            elif field in _FIELDS:
                expressions.append(f"(?P={field})" if field in captured else f"(?P<{field}>[^/]+?)")
                captured.add(field)
            elif suggestion := suggest_match(field, _FIELDS):
                raise InputError(f"the pattern {text!r} has the field {field!r}{suggestion}")
            else:
                expressions.append("[^/]+?")
        if not captured:
            raise InputError(
                f"the pattern {text!r} has neither {{speaker}} nor {{word}}, "
                "as '{word}_{speaker}_*' has"
            )
        self.fields = frozenset(captured)
        self._expression = re.compile(f"/{''.join(expressions)}$", re.IGNORECASE)

    def parse_path(self, path: Path) -> dict[str, str]:
        """Return the captured `speaker` and `word`."""
        absolute = Path(os.path.abspath(path))  # noqa: PTH100 - symbolic links stay unresolved
        for candidate in (absolute.with_suffix(""), absolute):
            if match := self._expression.search(candidate.as_posix()):
                return match.groupdict()
        raise InputError(f"{path}: the name does not fit the pattern {self.text!r}")


@dataclass(frozen=True)
class AnnotationOptions:
    name_pattern: NamePattern | None = None  # without {speaker}, each directory is a speaker
    tier: str | None = None
    label_directory: Path | None = None  # mirrors the audio's directory, which is the default
    use_label_files: bool = True


def _split_common_directory(paths: Sequence[Path]) -> tuple[Path, dict[Path, Path]]:
    """Return the deepest directory that contains all `paths`, and their parents relative to it."""
    resolved = {parent: parent.resolve() for parent in {path.parent for path in paths}}
    common = Path(os.path.commonpath(list(resolved.values())))
    return common, {parent: path.relative_to(common) for parent, path in resolved.items()}


class Recording(NamedTuple):
    path: Path
    name: str  # the path relative to the corpus's directory
    speaker: str
    word: str  # "" if the path names none


def identify_recordings(paths: Sequence[Path], pattern: NamePattern | None) -> list[Recording]:
    """Find each path's speaker and word. Without `{speaker}`, each directory is a speaker."""
    recordings = []
    root, directories = _split_common_directory(paths)
    speakers = {parent: d.as_posix() if d.name else root.name for parent, d in directories.items()}
    bundled_parents = {parent for parent in directories if parent.is_relative_to(RECORDINGS)}
    for path in paths:
        parent = path.parent
        fields, name = {"speaker": speakers[parent]}, (directories[parent] / path.name).as_posix()
        if parent in bundled_parents:
            fields = {"speaker": path.relative_to(RECORDINGS).parts[0], "word": get_word(path)}
        fields |= pattern.parse_path(path) if pattern else {}
        speaker, word = fields["speaker"], fields.get("word", "")
        recordings.append(Recording(path, name, speaker, word))
    return recordings
