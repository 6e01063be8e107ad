"""The tasks on which accuracy.py compares map quality: data, splits and a score from 0 to 1."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import GroupKFold, RepeatedStratifiedKFold

SEED_COUNT = 5
NEWS_GROUPS = ("comp.graphics", "rec.autos", "rec.sport.hockey", "sci.med", "sci.space")


@dataclass(frozen=True)
class Task:
    name: str
    X: np.ndarray
    y: np.ndarray | None = None  # without labels, the score is the explained variance
    groups: np.ndarray | None = None  # rows that a fold keeps together
    side: int = 20
    repeat_count: int = 2
    score_labels: Callable[[np.ndarray, np.ndarray], float] = accuracy_score
    shared_unit: bool = False  # MiniSom does better on such columns without standardising

    def split_rows(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The training and test rows of each trial. A trial's index is its seed."""
        if self.y is None:
            return [(np.arange(len(self.X)),) * 2] * SEED_COUNT
        if self.groups is None:
            folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=self.repeat_count, random_state=0)
            return list(folds.split(self.X, self.y))
        repeats = (GroupKFold(5, shuffle=True, random_state=s) for s in range(self.repeat_count))
        return [split for folds in repeats for split in folds.split(self.X, self.y, self.groups)]


def compute_explained_variance(X: np.ndarray, winners: np.ndarray) -> float:
    """The share of a column's variance that lies between neurons, averaged over the columns."""
    frame = pd.DataFrame(X)
    residuals = frame - frame.groupby(winners).transform("mean")
    return float(1 - (residuals.var() / frame.var()).mean())


def score_rare_cell_type(expected: np.ndarray, actual: np.ndarray) -> float:
    """F1 on the rarest cell type."""
    names, counts = np.unique(expected, return_counts=True)
    rare = names[counts.argmin()]
    return float(f1_score(expected == rare, actual == rare))


def load_vowel_tasks(directory: Path) -> Iterator[Task]:
    for name, file_name, columns in (
        ("peterson-barney", "peterson_barney1952.csv", slice("f0", "f3")),
        ("hillenbrand", "hillenbrand1995.csv", slice("dur", "f3_8")),
    ):
        frame = pd.read_csv(directory / file_name).rename(columns=str.lower)
        yield Task(name, frame.loc[:, columns].to_numpy(float), frame["vowel"].to_numpy(str))
    rows = np.loadtxt(directory / "deterding-vowel-context.data", delimiter=",")
    yield Task("deterding", rows[:, 3:13], rows[:, 13])
    yield Task("deterding-speakers", rows[:, 3:13], rows[:, 13], rows[:, 1])


def load_table_tasks(directory: Path) -> Iterator[Task]:
    credit = pd.read_csv(directory / "credit_data.csv").drop(columns=["rownames", "Status"])
    yield Task("credit", pd.get_dummies(credit).to_numpy(float), side=10)
    spending = pd.read_csv(directory / "wholesale.csv").loc[:, "Fresh":]
    yield Task("wholesale", spending.to_numpy(float), side=10)
    cells = pd.read_csv(directory / "cytometry.csv")
    cell_types = cells.pop("cell").to_numpy(str)
    yield Task("cytometry", cells.to_numpy(), cell_types, None, 10, 1, score_rare_cell_type)


def load_tasks(data: Path | None, mnist: Path | None, news: Path | None) -> Iterator[Task]:
    for name in ("iris", "wine", "breast_cancer", "digits"):
        yield Task(name, *getattr(datasets, f"load_{name}")(return_X_y=True))
    if data:
        yield from load_vowel_tasks(data / "vowels")
        yield from load_table_tasks(data / "tables")
    options = {"side": 10, "repeat_count": 1, "shared_unit": True}
    if mnist:
        rows = np.loadtxt(mnist, delimiter=",")
        yield Task("mnist", rows[:, :-1] / 255, rows[:, -1], **options)
    if news:
        posts = pd.read_csv(news, sep="\t", skiprows=3, names=["group", "text"]).dropna()
        posts = posts[posts["group"].isin(NEWS_GROUPS)]
        vectoriser = TfidfVectorizer(max_features=1000, stop_words="english")
        X = vectoriser.fit_transform(posts["text"]).toarray()
        yield Task("news", X, posts["group"].to_numpy(str), **options)
