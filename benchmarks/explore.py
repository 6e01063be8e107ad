"""The local search of `explore` against the exhaustive one: its CPU time and what it misses."""

from time import process_time

from harness import describe_machine

from neuralrack.host.planning import Design, Exploration, explore_designs
from neuralrack.host.settings import Settings

# Shape, order and constraints.
JOBS = [
    ((20, 20), 16, {}),
    ((32, 32), 2048, {"max_cards": 30, "choices": {"host_hz": [4e6], "bus_bits": [8]}}),
]


def compute_worst_ratio(local: Exploration, exhaustive: Exploration, resource: str) -> float:
    """Return the largest ratio of the time found to the best time with as much of `resource`."""
    ratios = []
    for best in exhaustive.fronts[resource]:
        affordable = [c for c in local.front if getattr(c, resource) <= getattr(best, resource)]
        ratios.append(min((c.seconds for c in affordable), default=float("inf")) / best.seconds)
    return max(ratios)


def main() -> None:
    print(describe_machine())
    for shape, order, constraints in JOBS:
        design, results, seconds = Design.of(Settings(shape), order), [], []
        for exhaustive in (False, True):
            start = process_time()
            results.append(explore_designs(design, exhaustive=exhaustive, **constraints))
            seconds.append(process_time() - start)
        print(f"{design} {constraints}: {seconds[0]:.1f} s against {seconds[1]:.1f} s")
        for resource in results[0].fronts:
            print(f"  {resource}: at worst {compute_worst_ratio(*results, resource):.3f} times")


if __name__ == "__main__":
    main()
