"""SYREN on one core: recognition against real time and time warping, and both protocols."""

from time import perf_counter

from harness import describe_machine, measure_best_seconds

from neuralrack.host.syren.baselines import classify_by_warping
from neuralrack.host.syren.evaluation import PAPER, build_paper_protocol, evaluate_recognisers
from neuralrack.syren import Syren
from neuralrack.syren.corpus import stand_in
from neuralrack.syren.tracks import SLICE_SECONDS
from neuralrack.syren.training import SyrenSettings

SEED_COUNT = 5


def main() -> None:
    print(describe_machine())
    corpus = stand_in(0)
    train = [track for tracks in corpus.repetitions for track in tracks]
    labels = corpus.syllables * len(corpus.repetitions)
    test = [track for tracks in stand_in(1).repetitions for track in tracks]
    duration = sum(map(len, test)) * SLICE_SECONDS
    syren = Syren().fit(train, labels)
    best = measure_best_seconds(
        {
            "SYREN": lambda: syren.predict(test),
            "SYREN, a call for each track": lambda: [syren.predict([track]) for track in test],
            "time warping, 120 templates": lambda: classify_by_warping(train, labels, test),
        }
    )
    print(f"Recognising {len(test)} tracks, {duration:.1f} s of speech")
    for name, seconds in best.items():
        print(f"  {name:30}{duration / seconds:8,.0f} x real time")

    warm_up = [build_paper_protocol("averaged", 0)]  # compiles the baselines
    evaluate_recognisers(warm_up, SyrenSettings(cycles=1))
    start = perf_counter()
    for name in PAPER:
        corpora = [build_paper_protocol(name, seed) for seed in range(SEED_COUNT)]
        evaluate_recognisers(corpora, SyrenSettings())
    seconds = perf_counter() - start
    print(f"Both protocols, {SEED_COUNT} seeds, with the baselines: {seconds:.1f} s")


if __name__ == "__main__":
    main()
