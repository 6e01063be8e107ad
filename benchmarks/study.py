"""The elapsed and CPU time of the default inhibition study, with the kernels cached."""

import os
from tempfile import TemporaryDirectory
from time import perf_counter

from harness import describe_machine, run_cli


def main() -> None:
    with TemporaryDirectory() as directory:
        # A short run compiles the kernels.
        run_cli("study", "inhibition", "--passes", 100, "--seeds", 2, "--out", directory)
        start, before = perf_counter(), os.times()
        run_cli("study", "inhibition", "--out", directory)
        elapsed, after = perf_counter() - start, os.times()
    cpu = (
        after.children_user + after.children_system - before.children_user - before.children_system
    )
    print(
        f"{describe_machine()}\nstudy inhibition: {elapsed:.0f} s elapsed, {cpu:.0f} s of CPU time"
    )


if __name__ == "__main__":
    main()
