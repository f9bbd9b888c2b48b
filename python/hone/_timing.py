"""Fair comparisons of speed and of results."""

import random
import statistics
import time
from collections.abc import Mapping, Sequence

import numpy as np

from hone._model import Array
from hone._peers import Runner

TURN_SECONDS = 0.03  # a turn repeats a shorter run
LONG_RUN_SECONDS = 0.1  # a longer run gains nothing from warm caches and threads


def _seconds(run: Runner) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def _wait_until_idle() -> None:
    """Lets the last runner's threads stop spinning."""
    for _ in range(200):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.0005:
            return


def time_in_turns(runners: Mapping[str, Runner], rounds: int) -> dict[str, list[float]]:
    """The seconds of one run, by runner and round. Each round has its own order."""
    typical = {name: min(_seconds(run) for _ in range(3)) for name, run in runners.items()}
    seconds: dict[str, list[float]] = {name: [] for name in runners}
    order = random.Random(0)
    for _ in range(rounds):
        for name in order.sample(list(runners), len(runners)):
            _wait_until_idle()
            if typical[name] < LONG_RUN_SECONDS:
                runners[name]()
            repeats = max(1, min(int(TURN_SECONDS / typical[name]), 200))
            seconds[name].append(statistics.median(_seconds(runners[name]) for _ in range(repeats)))
    return seconds


def paired_ratios(slow: Sequence[float], fast: Sequence[float]) -> list[float]:
    return [a / b for a, b in zip(slow, fast, strict=True)]


def relative_error(actual: Sequence[Array], expected: Sequence[Array]) -> float:
    """The largest relative L2 error of any output. NaN and infinity must be matched exactly."""
    worst = 0.0
    for found, wanted in zip(actual, expected, strict=True):
        a, b = np.ravel(found).astype(np.float64), np.ravel(wanted).astype(np.float64)
        finite = np.isfinite(a) & np.isfinite(b) if found.shape == wanted.shape else None
        if finite is None or not np.array_equal(a[~finite], b[~finite], equal_nan=True):
            return float("inf")
        # Not np.linalg.norm: its BLAS threads would keep spinning during the next timing.
        error, scale = np.square(a[finite] - b[finite]).sum(), np.square(b[finite]).sum()
        worst = max(worst, float(np.sqrt(error / max(scale, 1e-60))))
    return worst
