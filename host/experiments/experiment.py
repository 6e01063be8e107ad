"""The settings, seeds and result that every experiment has."""

from collections.abc import Iterable, Iterator
from copy import replace
from dataclasses import asdict, dataclass
from typing import Any

from neuralrack._util.arrays import Floats
from neuralrack._util.progress import Progress
from neuralrack._util.text import format_count, format_list
from neuralrack.errors import validate_int
from neuralrack.speech.frontend import FrontEnd

from ..io.corpus import Corpus
from ..reports.map_sections import add_map_sections
from ..reports.result import Result, Values
from ..run import Run, train
from ..settings import Settings

JSON_VERSION = 1


@dataclass(frozen=True, eq=False)
class Experiment:
    settings: Settings
    seed_count: int  # seeds count up from `settings.random_state`
    result: Result
    progress: Progress | None = None

    @property
    def seeds(self) -> list[int]:
        first = self.settings.resolve().random_state
        count = validate_int("seeds", self.seed_count, 1, 1000)
        return [(first + offset) % 2**64 for offset in range(count)]

    @property
    def seed_note(self) -> str:
        if self.seed_count == 1:
            return "There is one seed, so no standard deviation."
        return f"Values are the mean and standard deviation of {self.seed_count} seeds."

    def track_progress[Item](self, items: Iterable[Item]) -> Iterator[Item]:
        steps = list(items)
        for index, item in enumerate(steps):
            if self.progress:
                self.progress(index, len(steps))
            yield item

    def train_map(
        self, vectors: Floats, seed: int, front_end: FrontEnd | None = None, **changes: Any
    ) -> Run:
        """Train one map. The default scaling is "common", which preserves the data's geometry."""
        changes |= {"random_state": seed, "scaling": self.settings.scaling or "common"}
        settings = replace(self.settings, **changes).resolve(row_count=len(vectors))
        return train(vectors, settings, front_end)

    def train_maps(
        self, vectors: Floats, front_end: FrontEnd | None = None, **changes: Any
    ) -> Iterator[Run]:
        return (self.train_map(vectors, seed, front_end, **changes) for seed in self.seeds)

    def add_introduction(self, corpus: Corpus) -> None:
        summary = corpus.build_summary()
        settings = self.settings.resolve(row_count=len(corpus.vectors))
        labels = "none labelled"
        if summary["labels"]:
            labels = f"{summary['labelled_vectors']:,} labelled with "
            labels += format_count(len(summary["labels"]), corpus.label_kind)
        self.result.add_text(
            f"{'Synthetic speech' if corpus.is_synthetic else 'Speech'} of "
            f"{format_list(corpus.speakers, 8)}: "
            f"{format_count(summary['recordings'], 'recording')}, {summary['vectors']:,} vectors, "
            f"{labels}. Maps are {settings.geometry}, from {settings.passes:,} passes of the "
            f"{settings.rule} rule with {settings.decay} decay. {self.seed_note}"
        )
        if not corpus.front_end.is_in_decibels:
            self.result.add_text("These features are not in dB: read dB as their own unit.")

    def to_record(self, front_end: FrontEnd | None, row_count: int) -> Values:
        return {
            "version": JSON_VERSION,
            "settings": self.settings.resolve(row_count=row_count).to_record()[0],
            "front_end": front_end and asdict(front_end),
            "seeds": self.seeds,
        }

    def finish(self, data: Corpus | Floats, values: Values, run: Run | None = None) -> None:
        """Add `values`, and `run`: the first seed's map of all `data`, trained here if None."""
        if isinstance(data, Corpus):
            vectors, front_end, summary = data.vectors, data.front_end, data.build_summary()
        else:
            vectors, front_end, summary = data, None, {"synthetic": False, "vectors": len(data)}
        run = run or self.train_map(vectors, self.seeds[0], front_end)
        self.result.add_heading("One of the maps")
        self.result.add_text("The rest of the page shows the first seed's map of all the vectors.")
        map_values = add_map_sections(self.result, run, data)
        self.result.values |= values | {"corpus": summary} | self.to_record(front_end, len(vectors))
        self.result.values["map"] = {
            **map_values,
            **run.stats,
            "weights_sha256": run.weights_sha256,
        }
