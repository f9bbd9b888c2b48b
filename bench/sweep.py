"""Times single operators and small patterns at awkward sizes against ONNX Runtime, at one thread.

Each case is compiled untuned, and tuned only if that is over the limit. The exit status is 1 if a
case stays over it, fails to build or gives other values.
"""

import argparse
import re
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import onnx

import hone
from hone._peers import PEERS, hone_runner
from hone._timing import paired_ratios, relative_error, time_in_turns
from sweep_cases import CASES
from sweep_model import Case

LEAST_SECONDS = 1e-4  # below this, ONNX Runtime's time is mostly that of its Python binding
TOLERANCE = 1e-3


@dataclass
class Result:
    name: str
    seconds: float
    peer_seconds: float
    ratio: float  # Hone's time over ONNX Runtime's
    error: float
    is_tuned: bool

    def is_over(self, limit: float) -> bool:
        return self.ratio > limit and self.peer_seconds > LEAST_SECONDS

    def row(self) -> str:
        return (
            f"| {self.name} | {1e3 * self.seconds:.3f} | {1e3 * self.peer_seconds:.3f} "
            f"| {self.ratio:.2f} | {'tuned' if self.is_tuned else 'untuned'} |"
        )


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run sweep", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="REGEX", help="only the cases whose names match one")
    add("--budget", default="6s", help="for a case that is over the limit (default: 6s)")
    add("--compile-only", action="store_true", help="tune nothing")
    add("--limit", type=float, default=2, help="on Hone's time over ONNX Runtime's (default: 2)")
    add("--rounds", type=int, default=3, help="paired timings (default: 3)")
    add("--worst", type=int, default=20, help="rows in the table (default: 20)")
    add("--target", help="as for hone compile")
    add("--keep", type=Path, metavar="DIR", help="write the models to this folder")
    arguments = parser.parse_args()
    arguments.names = [
        name for name in CASES if any(re.search(each, name) for each in arguments.patterns or [""])
    ]
    if not arguments.names or arguments.rounds < 1:
        parser.error("it needs at least one round and one case that matches")
    return arguments


def measure(name: str, case: Case, folder: Path, arguments: argparse.Namespace) -> Result:
    model, feed = case.build()
    path = (arguments.keep or folder) / f"{name}.onnx"
    onnx.save(model, path)
    peer = PEERS["onnxruntime"](path, feed, 1)

    def race(built: hone.Model, is_tuned: bool) -> Result:
        run = hone_runner(built, feed)
        error = relative_error(run(), peer())
        seconds = time_in_turns({"hone": run, "peer": peer}, arguments.rounds)
        ours, theirs = seconds["hone"], seconds["peer"]
        ratio = statistics.median(paired_ratios(ours, theirs))
        return Result(
            name, statistics.median(ours), statistics.median(theirs), ratio, error, is_tuned
        )

    options = {"threads": 1, "target": arguments.target, "cache": folder / "cache.db"}
    result = race(hone.compile(path, **options), False)
    if result.is_over(arguments.limit) and not arguments.compile_only:
        result = race(hone.tune(path, budget=arguments.budget, progress=False, **options), True)
    return result


def main() -> int:
    arguments = parse()
    if arguments.keep:
        arguments.keep.mkdir(parents=True, exist_ok=True)
    results = []
    failures = []
    for name in arguments.names:
        try:
            with tempfile.TemporaryDirectory() as folder:
                result = measure(name, CASES[name], Path(folder), arguments)
        except Exception as error:  # ONNX Runtime's errors have no common class.
            failures.append(f"{name}: {error}")
            continue
        results.append(result)
        print(result.row(), file=sys.stderr, flush=True)
        if result.error > TOLERANCE:
            failures.append(f"{name}: a relative error of {result.error:.1e}")
        if result.is_over(arguments.limit):
            failures.append(f"{name}: {result.ratio:.1f} times ONNX Runtime's time")
    counted = [result for result in results if result.peer_seconds > LEAST_SECONDS]
    if counted:
        print("| Case | Hone, ms | ONNX Runtime, ms | Ratio | Build |\n|---|--:|--:|--:|---|")
        for result in sorted(counted, key=lambda each: -each.ratio)[: arguments.worst]:
            print(result.row())
        mean = statistics.geometric_mean(result.ratio for result in counted)
        print(
            f"\n{len(counted)} of {len(results)} cases take ONNX Runtime over "
            f"{1e3 * LEAST_SECONDS:g} ms. The geometric mean of their ratios is {mean:.2f}."
        )
    for failure in failures:
        print(f"Failed: {failure}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
