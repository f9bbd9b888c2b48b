"""Checks, tunes and times Hone beside PyTorch on this machine's GPU. It needs no network.

Each result is printed as a line of JSON at once, and kept in results.jsonl. The trials go to
tuning-log.jsonl. What would not end within the time limit is skipped.
"""

import argparse
import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from networks import NETWORKS, Network

import hone
from hone import _program

TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2}
TYPES = {"fp32": torch.float32, "fp16": torch.float16}
SMALL = 32  # a side or a length
SECONDS_TO_COMPILE = 45  # about what torch.compile takes


class Session:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.device = "cuda" if arguments.target == "cuda" and torch.cuda.is_available() else "cpu"
        self.deadline = time.monotonic() + arguments.limit
        self.cache = arguments.output / "cache.db"
        self.has_failed = False

    def has_time(self, seconds: float) -> bool:
        return bool(time.monotonic() + seconds < self.deadline)

    def note(self, record: dict[str, Any]) -> None:
        print(line := json.dumps(record), flush=True)
        with (self.arguments.output / "results.jsonl").open("a") as file:
            file.write(line + "\n")

    def build(self, net: Network, precision: str, budget: float) -> hone.Model:
        (path := self.arguments.output / "model.onnx").write_bytes(net.onnx())
        options: Any = {
            "target": self.arguments.target,
            "precision": precision,
            "cache": self.cache,
        }
        try:
            return (
                hone.tune(path, budget=budget, progress=False, **options)
                if budget
                else hone.compile(path, **options)
            )
        finally:
            path.unlink()

    def error(self, net: Network, model: hone.Model, precision: str) -> float:
        x = torch.tensor(net.example, device=self.device)
        expected = net.pytorch(self.device, torch.float32)(x)
        error = float((torch.as_tensor(model(x)) - expected).norm() / expected.norm())
        self.has_failed |= not error <= TOLERANCES[precision]
        return error

    def wait(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()

    def graphed(self, run: Callable[[], Any]) -> Callable[[], Any]:
        for _ in range(3):
            run()
        if self.device != "cuda":
            return run
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            run()
        return graph.replay

    def race(self, runs: dict[str, Callable[[], Any]]) -> dict[str, float]:
        """Median milliseconds until the result is ready, in turns."""
        times: dict[str, list[float]] = {name: [] for name in runs}
        start = time.monotonic()
        while min(map(len, times.values())) < 3 or time.monotonic() < start + 1:
            for name, run in runs.items():
                self.wait()
                before = time.perf_counter()
                run()
                self.wait()
                times[name].append(1e3 * (time.perf_counter() - before))
        return {name: statistics.median(values) for name, values in times.items()}

    def check(self, name: str, precision: str) -> None:
        net = NETWORKS[name](2, SMALL)
        self.note(
            {
                "check": name,
                "precision": precision,
                "error": self.error(net, self.build(net, precision, 0), precision),
            }
        )

    def measure(self, name: str, precision: str, batch: int) -> None:
        record: dict[str, Any] = {"model": name, "precision": precision, "batch": batch}
        budget = self.arguments.budget if batch == self.arguments.batches[0] else 0
        if not self.has_time(1.2 * budget + 20):
            return self.note(record | {"skipped": "no time"})
        net = NETWORKS[name](batch, *[SMALL] * self.arguments.small)
        model = self.build(net, precision, budget)
        record |= {
            key: model.summary.get(key)
            for key in ("device_class", "trials", "trials_failed", "default_ms", "tuned_ms")
        }
        record["error"] = self.error(net, model, precision)
        x = torch.tensor(net.example, device=self.device)
        forward = net.pytorch(self.device, TYPES[precision])
        runs = {"hone": lambda: model(x), "eager": self.graphed(lambda: forward(x))}
        if budget and self.device == "cuda" and self.has_time(SECONDS_TO_COMPILE):
            try:
                compiled = torch.compile(forward, dynamic=False)
                runs["torch.compile"] = self.graphed(lambda: compiled(x))
            except Exception as error:  # It needs Triton and a C compiler.
                record["torch.compile"] = str(error)[:200]
        times = self.race(runs)
        fastest = min(ms for who, ms in times.items() if who != "hone")
        self.note(record | {"ms": times, "speed": fastest / times["hone"]})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    add("--precisions", nargs="+", choices=TYPES, default=["fp32"], help="to time (default: fp32)")
    add(
        "--batches",
        type=int,
        nargs="+",
        default=[1, 32],
        help="only the first is tuned (default: 1 32)",
    )
    add(
        "--budget",
        type=float,
        default=60,
        help="seconds for each model; 0 tunes nothing (default: 60)",
    )
    add("--limit", type=float, default=560, help="seconds for everything (default: 560)")
    add("--target", choices=["cuda", "opencl"], default="cuda")
    add("--small", action="store_true", help="small inputs, to try this without a GPU")
    add("--output", type=Path, default=Path("results"))
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    # Or else PyTorch's fp32 would be tf32.
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    session = Session(arguments)
    steps: list[tuple[Callable[..., None], tuple[Any, ...]]] = [
        (session.check, case) for case in itertools.product(arguments.models, TYPES)
    ]
    cases = itertools.product(arguments.batches, arguments.precisions, arguments.models)
    for step, case in [*steps, *((session.measure, case[::-1]) for case in cases)]:
        try:
            step(*case)
        except Exception as error:  # Time on a GPU is scarce, so the other steps go on.
            session.has_failed = True
            session.note({"case": case, "failed": f"{type(error).__name__}: {error}"})
        if session.cache.exists():
            log = arguments.output / "tuning-log.jsonl"
            _program.run(["cache", "export", str(log), f"--cache={session.cache}"])
    return int(session.has_failed)


if __name__ == "__main__":
    sys.exit(main())
