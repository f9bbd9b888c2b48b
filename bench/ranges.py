"""Checks and times libraries that take a range of sizes. Start it as bench/run ranges COMMAND."""

import argparse
import dataclasses
import json
import math
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import hone
from hone._peers import Runner, import_peer
from hone._program import find_program
from hone._timing import paired_ratios, relative_error, time_in_turns
from models import BATCH, LENGTH, MODELS, PAST, TOTAL, Feed, Model, Sizes
from suite import ROOT, fetch

TOLERANCE = 1e-4
CHECKED = [name for name, model in MODELS.items() if model.ranges]
ENCODER = MODELS["minilm_ranged"]
MEAN_LENGTHS = (14, 37)
BATCHES = (1, 8)
SIGMA = 0.6  # of the logarithm of a length
FIXED_LENGTHS = (16, 128, 512)
Row = dict[str, Any]


def build(model: Model, stem: str, arguments: argparse.Namespace, *flags: str) -> Path:
    """The library of that name in the output folder, which is built unless it may be reused."""
    kind = "compiled" if arguments.budget is None else "tuned"
    library: Path = arguments.out / f"{stem}-{arguments.threads}t-{kind}.so"
    if not (arguments.reuse and library.exists()):
        words = ["compile"] if arguments.budget is None else ["tune", "--budget", arguments.budget]
        words += [fetch(model, arguments.models), *model.flags(), *flags, "-o", library]
        words += ["--threads", arguments.threads, "--cache", arguments.cache]
        subprocess.run([find_program(), *map(str, words)], check=True, stdout=sys.stderr)
    return library


def peer_session(model: Model, arguments: argparse.Namespace, *, spin: bool = True) -> Any:
    """ONNX Runtime with the sizes left open, as a service would have it."""
    runtime = import_peer("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    options.log_severity_level = 3
    if not spin:
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    path = fetch(model, arguments.models)
    return runtime.InferenceSession(path, options, ["CPUExecutionProvider"])


def is_prime(number: int) -> bool:
    return number > 1 and all(number % divisor for divisor in range(2, math.isqrt(number) + 1))


def sizes_to_check(model: Model, count: int, seed: int) -> list[Sizes]:
    """Both ends of the ranges, and then random sizes of which every other set is all primes."""
    ranges = {name: ends for name, ends in model.ranges.items() if name != TOTAL}
    random = np.random.default_rng(seed)
    sets: list[Sizes] = [{name: ends[end] for name, ends in ranges.items()} for end in (0, 1)]
    for k in range(count):
        choices = {
            name: [n for n in range(least, most + 1) if k % 2 or is_prime(n)]
            for name, (least, most) in ranges.items()
        }
        sets.append({name: int(random.choice(values)) for name, values in choices.items()})
    if PAST in ranges:  # A whole prompt with nothing cached, and one token after a long past.
        sets += [{**sets[1], PAST: 0}, {**sets[1], LENGTH: 1}]
    return sets


def check(arguments: argparse.Namespace) -> Iterator[Row]:
    """Compares outputs with ONNX Runtime's across the ranges."""
    for name in arguments.names or CHECKED:
        model = MODELS[name]
        library = hone.load(build(model, name, arguments), spin=False, shared=True)
        peer = peer_session(model, arguments, spin=False)
        errors = []
        for sizes in sizes_to_check(model, arguments.count, arguments.seed):
            feed = model.inputs(arguments.seed, sizes)
            errors.append(relative_error(list(library.run(feed).values()), peer.run(None, feed)))
            print(f"{name} at {sizes}: {errors[-1]:.1e}", file=sys.stderr, flush=True)
        yield {
            "model": name,
            "ranges": ", ".join(model.flags()[1::2]),
            "sets of sizes": len(errors),
            "largest error": max(errors),
        }


def ranged_encoder(arguments: argparse.Namespace) -> Path:
    """One library for all the timings, told only the mixes' batch sizes and mean lengths."""
    typical = {BATCH: BATCHES, LENGTH: MEAN_LENGTHS}
    flags = [f"--typical={name}={','.join(map(str, values))}" for name, values in typical.items()]
    return arguments.library or build(ENCODER, ENCODER.name, arguments, *flags)


def mix_of_lengths(mean: float, count: int) -> list[int]:
    """Evenly spaced quantiles of a log-normal distribution, shuffled."""
    normal = statistics.NormalDist(math.log(mean) - SIGMA**2 / 2, SIGMA)
    lengths = [round(math.exp(normal.inv_cdf((k + 0.5) / count))) for k in range(count)]
    np.random.default_rng(0).shuffle(lengths)
    return [min(max(length, 1), ENCODER.ranges[LENGTH][1]) for length in lengths]


def hone_in_turn(library: hone.Model, feeds: Sequence[Feed]) -> Runner:
    return lambda: [output for feed in feeds for output in library.run(feed).values()]


def peer_in_turn(session: Any, feeds: Sequence[Feed]) -> Runner:
    return lambda: [output for feed in feeds for output in session.run(None, feed)]


def race(runners: dict[str, Runner], rounds: int, ratio: str) -> Row:
    """Median times, and the first runner's over the second's in the same round."""
    first, second = runners.values()
    error = relative_error(first(), second())
    seconds = time_in_turns(runners, rounds)
    ratios = paired_ratios(*seconds.values())
    low, _, high = statistics.quantiles(ratios)
    return {
        **{f"{name}, ms": 1e3 * statistics.median(times) for name, times in seconds.items()},
        ratio: statistics.median(ratios),
        "quartiles": f"{low:.2f} to {high:.2f}",
        "largest error": error,
    }


def mixes(arguments: argparse.Namespace) -> Iterator[Row]:
    """Times MiniLM beside ONNX Runtime on requests of mixed lengths."""
    library = hone.load(ranged_encoder(arguments), threads=arguments.threads, shared=True)
    peer = peer_session(ENCODER, arguments)
    for batch in BATCHES:
        for mean in MEAN_LENGTHS:
            lengths = mix_of_lengths(mean, arguments.requests)
            feeds = [ENCODER.inputs(k, {BATCH: batch, LENGTH: n}) for k, n in enumerate(lengths)]
            runners = {"ONNX Runtime": peer_in_turn(peer, feeds)}
            runners["Hone"] = hone_in_turn(library, feeds)
            yield {
                "batch": batch,
                "mean length": mean,
                "lengths": f"{min(lengths)} to {max(lengths)}",
                **race(runners, arguments.rounds, "speed-up"),
            }


def fixed(arguments: argparse.Namespace) -> Iterator[Row]:
    """Times MiniLM with ranges beside libraries that are tuned for one length."""
    files = {"ranged": ranged_encoder(arguments)}
    for length in FIXED_LENGTHS:
        model = dataclasses.replace(ENCODER, ranges={}, dims={BATCH: 1, LENGTH: length})
        files["fixed"] = build(model, f"minilm_{length}", arguments)
        feeds = [model.inputs(sizes=model.dims)]
        runners = {
            kind: hone_in_turn(hone.load(file, threads=arguments.threads, shared=True), feeds)
            for kind, file in files.items()
        }
        yield {
            "tokens": length,
            **race(runners, arguments.rounds, "time, ranged over fixed"),
            "file size, ranged over fixed": files["ranged"].stat().st_size
            / files["fixed"].stat().st_size,
        }


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run ranges", description=__doc__)
    commands = parser.add_subparsers(required=True)
    for command in (check, mixes, fixed):
        own = commands.add_parser(command.__name__, help=command.__doc__)
        own.set_defaults(command=command)
        add = own.add_argument
        add("--threads", type=int, default=2, help="default: 2")
        add("--reuse", action="store_true", help="keep libraries that the output folder has")
        add("--cache", type=Path, help="default: ranges.db in the output folder")
        add("--models", type=Path, default=ROOT / "build-bench/models", help="where models are")
        add("--out", type=Path, default=ROOT / "build-bench", help="for libraries and results")
        if command is check:
            add("names", nargs="*", metavar="MODEL", help=f"default: {', '.join(CHECKED)}")
            add("--budget", help="tune for this long (default: only compile)")
            add("--count", type=int, default=6, help="random sets of sizes (default: 6)")
            add("--seed", type=int, default=0)
            continue
        add("--budget", default="2m", help="for each library (default: 2m)")
        add("--compile-only", dest="budget", action="store_const", const=None, help="do not tune")
        add("--library", type=Path, help="a MiniLM with ranges that is built already")
        add("--rounds", type=int, default=11, help="paired timings (default: 11)")
        if command is mixes:
            add("--requests", type=int, default=32, help="in each mix (default: 32)")
    arguments = parser.parse_args()
    if unknown := [name for name in getattr(arguments, "names", ()) if name not in CHECKED]:
        parser.error(f"no model with ranges is named {unknown[0]}")
    if getattr(arguments, "rounds", 2) < 2:
        parser.error("it needs at least 2 rounds")
    arguments.cache = arguments.cache or arguments.out / "ranges.db"
    return arguments


def cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:.1e}" if value < 1e-3 else f"{value:.2f}"


def main() -> int:
    """Prints a table, and fails if outputs differ by more than the tolerance."""
    arguments = parse()
    arguments.out.mkdir(parents=True, exist_ok=True)
    rows = list(arguments.command(arguments))
    results = {"version": 1, "threads": arguments.threads, "rows": rows}
    name = f"ranges-{arguments.command.__name__}-{arguments.threads}t.json"
    (arguments.out / name).write_text(json.dumps(results, indent=1))
    for line in (rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print("|", " | ".join(map(cell, line)), "|")
    return 0 if all(row["largest error"] <= TOLERANCE for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
