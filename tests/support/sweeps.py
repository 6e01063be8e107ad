"""Sweep files and helpers that the sweep tests share."""

import csv
import time
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

from neuralrack.host.sweeps import sweep
from neuralrack.host.sweeps.runner import PointRunner
from neuralrack.host.sweeps.scheduling import run_batch

SMALL = 'data = "builtin:square"\nshape = "4x4"\npasses = 300\n'
# 40 points on two engines. The 20 with a gain of 7 fail.
MIXED = f"""{SMALL}seeds = 5
rule = "proportional"
checkpoints = 2
[grid]
engine = ["fast", "float"]
gain = [0.2, 7]
rack.cards = [3, 30]
"""


class InlinePool:
    """Runs tasks in this process, which saves the second that a worker takes to start."""

    def __init__(self, plan):
        self.runner = PointRunner(plan)

    def count_workers(self):
        return 2

    def submit_task(self, points):
        return tuple(points)

    def collect_results(self, tasks):
        return {task: run_batch(self.runner, task) for task in tasks}


def use_inline_pool():
    return patch.object(sweep, "open_local_pool", lambda plan, _: nullcontext(InlinePool(plan)))


def write_file(text, name="sweep.toml"):
    Path(name).write_text(text, "utf-8")
    return Path(name)


def read_rows(path="sweep.csv"):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
