"""A Pareto local search for the racks with the best time for their cost, memory or cards."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from neuralrack import InputError, RackConfig, limits
from neuralrack.errors import validate_float, validate_int

from .costs import CostModel
from .design import Design
from .space import Choices, Point, Space

RESOURCES = ("cost", "memory_bytes", "cards")
# A count, and not a duration, so that the result is reproducible.
_MAX_EFFORT = 4000
_RUNS_PER_EFFORT = 40_000  # the workload that doubles the time to evaluate a rack
_PAGED_EFFORT = 5  # a paged rack is timed under several policies; a resident one counts 1
_MIN_SPEEDUP = 1.03  # over the previous member of a front, for a member to be expanded
_MAX_DEADLINE_RATIO = 4  # slower members are not expanded
_REFINED_MEMBERS = 4
_DEADLINE_MARGIN = 0.05  # real winners are not uniform, so a run differs from its prediction


class Candidate(NamedTuple):
    """One rack that the search evaluated.

    Attributes
    ----------
    design : Design
        The job on this rack.
    seconds : float
        The emulated time of the whole run, with loading and reading back.
    cost : float
        The total under the `CostModel`.
    rack, cards, memory_bytes
        The `RackConfig`, its card count, and the memory of all its cards.
    """

    design: Design
    seconds: float
    cost: float

    @property
    def rack(self) -> RackConfig:
        return self.design.rack

    @property
    def cards(self) -> int:
        return self.rack.cards

    @property
    def memory_bytes(self) -> int:
        return self.rack.cards * self.rack.card_bytes


@dataclass(frozen=True)
class Exploration:
    """The result of `explore_designs`.

    Attributes
    ----------
    front : list of Candidate
        The union of `fronts`, in ascending order of cost. Empty if no rack meets the constraints.
    fronts : dict of str to list of Candidate
        For "cost", "memory_bytes" and "cards": the Pareto front of time against that resource.
    chosen : Candidate or None
        The recommended member of `front`.
    criterion : str
        The reason for that choice.
    evaluated : list of Candidate
        Every rack that was timed, including those that are too slow for `within`.
    rack_count : int
        The size of the space that was searched.
    """

    front: list[Candidate]
    fronts: dict[str, list[Candidate]]
    chosen: Candidate | None
    criterion: str
    evaluated: list[Candidate]
    rack_count: int


def find_front(candidates: Iterable[Candidate], resource: str) -> list[Candidate]:
    """Return those that are faster than all with no more of `resource`. The cheaper wins a tie."""
    front: list[Candidate] = []
    for candidate in sorted(
        candidates, key=lambda c: (getattr(c, resource), c.seconds, c.cost, c.memory_bytes, c.cards)
    ):
        if not front or candidate.seconds < front[-1].seconds:
            front.append(candidate)
    return front


class _Search:
    def __init__(self, design: Design, space: Space, model: CostModel, max_cost: float) -> None:
        self._design, self._space, self._model, self._max_cost = design, space, model, max_cost
        self._effort = 0
        self._visited: set[Point] = set()
        self.points: dict[Candidate, Point] = {}

    def evaluate_points(self, points: Iterable[Point]) -> None:
        for point in points:
            if point not in self._visited:
                self._visited.add(point)
                try:
                    design = self._design.on(**self._space.get_keys(point))
                    cost = sum(self._model.compute_parts(design).values())
                    self._effort += _PAGED_EFFORT if design.job.partition.paged else 1
                    if cost <= self._max_cost:
                        self.points[Candidate(design, design.run_seconds, cost)] = point
                except InputError:  # these keys conflict, or this rack cannot run the job
                    continue

    def _select_members(self, max_seconds: float) -> Iterator[Point]:
        """Yield the members of the fronts that are worth expanding, each front's fastest first."""
        for resource in RESOURCES:
            front, selected = find_front(self.points, resource), []
            previous_seconds = _MAX_DEADLINE_RATIO * max_seconds
            for candidate in front:
                if _MIN_SPEEDUP * candidate.seconds <= previous_seconds or candidate is front[-1]:
                    selected.append(self.points[candidate])
                    previous_seconds = candidate.seconds
            yield from reversed(selected)

    def improve_fronts(self, max_seconds: float) -> None:
        """Evaluate the neighbours of the fronts' members until no new rack joins a front."""
        expanded: set[Point] = set()
        run_count = len(self._design.workload.run_starts) + self._design.neuron_count // 32
        max_effort = self._effort + _MAX_EFFORT / (1 + run_count / _RUNS_PER_EFFORT)
        while True:
            members = list(self._select_members(max_seconds))
            if expanded.issuperset(members):
                return
            for point in members:
                if self._effort >= max_effort:
                    return
                expanded.add(point)
                self.evaluate_points(self._space.list_neighbours(point))

    def refine_deadline(self, max_seconds: float) -> None:
        """Try slightly fewer cards than the smallest racks that finish in `max_seconds`."""
        feasible = [candidate for candidate in self.points if candidate.seconds <= max_seconds]
        for resource in RESOURCES:
            for candidate in find_front(feasible, resource)[:_REFINED_MEMBERS]:
                self.evaluate_points(self._space.add_smaller_racks(self.points[candidate]))


def _choose_design(
    front: list[Candidate], max_seconds: float, has_budget: bool
) -> tuple[Candidate | None, str]:
    if max_seconds < inf:
        if safe := [c for c in front if c.seconds <= (1 - _DEADLINE_MARGIN) * max_seconds]:
            return safe[0], f"the cheapest with {_DEADLINE_MARGIN:.0%} of the time to spare"
        return min(front, key=lambda c: c.seconds, default=None), "the fastest"
    if has_budget:
        return min(front, key=lambda c: c.seconds, default=None), "the fastest within the limits"
    best = min(front, key=lambda c: c.seconds * c.cost, default=None)
    return best, "the lowest product of time and cost"


def explore_designs(
    design: Design,
    *,
    within: float | None = None,
    max_cards: int | None = None,
    max_memory_bytes: int | None = None,
    max_cost: float | None = None,
    choices: Choices | None = None,
    cost_model: CostModel | None = None,
    exhaustive: bool = False,
) -> Exploration:
    """Search for the best racks for a job. All of them train the same weights.

    Parameters
    ----------
    design : Design
        The job. Its rack supplies the keys that are not searched, such as `clock_hz`.
    within : float, optional
        The longest acceptable run, in emulated seconds.
    max_cards, max_memory_bytes : int, optional
        Limits on the number of cards, and on the memory of all cards together.
    max_cost : float, optional
        A limit on the cost.
    choices : mapping of str to sequence, optional
        The values to search for some keys of a rack file. A single value fixes its key.
    cost_model : CostModel, default=CostModel()
    exhaustive : bool, default=False
        Whether to evaluate every rack of the space, instead of searching locally.

    Returns
    -------
    Exploration

    Examples
    --------
    >>> from neuralrack.host.settings import Settings
    >>> job = Design.of(Settings(shape=(8, 8)), order=16)
    >>> explore_designs(job, max_cards=2).chosen.cards
    2
    """
    has_budget = (max_cards, max_memory_bytes, max_cost) != (None, None, None)
    max_seconds = inf if within is None else validate_float("within", within, 0, inf)
    max_cost = inf if max_cost is None else validate_float("max_cost", max_cost, 0, inf)
    max_cards = limits.CARDS if max_cards is None else max_cards
    max_memory_bytes = 1 << 62 if max_memory_bytes is None else max_memory_bytes
    space = Space(
        design,
        choices or {},
        validate_int("max_cards", max_cards, 1, limits.CARDS),
        validate_int("max_memory_bytes", max_memory_bytes, 1, 1 << 62),
    )
    design.check_job()  # the search would take an invalid job for an unsuitable rack
    search = _Search(design, space, cost_model or CostModel(), max_cost)
    search.evaluate_points(space.list_points() if exhaustive else space.list_extremes())
    search.improve_fronts(max_seconds)
    if within is not None:
        search.refine_deadline(max_seconds)
        search.refine_deadline((1 - _DEADLINE_MARGIN) * max_seconds)

    evaluated = list(search.points)
    feasible = [candidate for candidate in evaluated if candidate.seconds <= max_seconds]
    fronts = {resource: find_front(feasible, resource) for resource in RESOURCES}
    members = dict.fromkeys(candidate for front in fronts.values() for candidate in front)
    front = sorted(members, key=lambda candidate: (candidate.cost, candidate.seconds))
    chosen, criterion = _choose_design(front, max_seconds, has_budget)
    return Exploration(front, fronts, chosen, criterion, evaluated, len(space))
