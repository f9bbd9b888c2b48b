"""How busy one server keeps many simulated workers.

scripts/build hone simulated_workers && .venv/bin/python bench/fleet/load.py
"""

import argparse
import contextlib
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

PROGRAMS = Path(__file__).parents[2] / "build/bin"


def save_network(path: Path, size: int, layers: int) -> Path:
    """Convolutions that are all distinct, also from those of a network of another size."""
    nodes, weights = [], []
    for i in range(layers):
        kernel = 3 if i % 2 else 1
        shape = (36 + 4 * i, 32 + 4 * i, kernel, kernel)
        weights.append(numpy_helper.from_array(np.full(shape, 0.01, np.float32), f"w{i}"))
        nodes.append(
            helper.make_node("Conv", [f"x{i}", f"w{i}"], [f"c{i}"], pads=[kernel // 2] * 4)
        )
        nodes.append(helper.make_node("Relu", [f"c{i}"], [f"x{i + 1}"]))
    first = helper.make_tensor_value_info("x0", TensorProto.FLOAT, [1, 32, size, 14])
    last = helper.make_tensor_value_info(f"x{layers}", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "load", [first], [last], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def hone(*arguments: object) -> str:
    command = [str(PROGRAMS / "hone"), *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@contextlib.contextmanager
def running(log: Path, program: str, *arguments: object) -> Iterator[subprocess.Popen[str]]:
    command = [str(PROGRAMS / program), *map(str, arguments)]
    with log.open("w") as errors:
        pipe = subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, text=True)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def usage(process: subprocess.Popen[str]) -> tuple[float, float]:
    """Processor seconds and resident megabytes."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    seconds = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return seconds, int(fields[21]) * os.sysconf("SC_PAGESIZE") / 1e6


def record_timings(folder: Path) -> Path:
    model, cache = save_network(folder / "real.onnx", 12, 4), folder / "real.db"
    hone("tune", model, "-o", folder / "real.so", "--cache", cache, "--threads", 1, "--trials", 80)
    hone("cache", "export", folder / "real.jsonl", "--cache", cache)
    return folder / "real.jsonl"


class Jobs:
    """Keeps a number of jobs going, each with a model that the server has never seen."""

    def __init__(self, folder: Path, address: str, options: argparse.Namespace) -> None:
        self.folder, self.server, self.options = folder, ["--server", address], options
        self.submitted = 0

    def unfinished(self) -> list[dict[str, Any]]:
        jobs = json.loads(hone("jobs", "list", "--json", "--limit", 10**6, *self.server))["jobs"]
        assert not any(job["error"] for job in jobs), jobs
        return [job for job in jobs if not job["finished"]]

    def top_up(self) -> None:
        count, trials = self.options.jobs, self.options.trials
        for _ in range(count - len(self.unfinished())):
            self.submitted += 1
            model = self.folder / "model.onnx"
            save_network(model, 13 + self.submitted, self.options.subgraphs)
            # The first ones are cut short, so that they do not all end together.
            flags = ["--trials", trials * min(self.submitted, count) // count, "--no-early-stop"]
            hone("tune", model, "-o", self.folder / "unused.so", "--detach", *flags, *self.server)

    def await_trials(self) -> None:
        while not all(job["devices"] and job["devices"][0]["trials"] for job in self.unfinished()):
            time.sleep(2)


class Load:
    """The server and the simulated workers, whose number only grows."""

    def __init__(self, server: subprocess.Popen[str], trial_ms: float) -> None:
        self.server, self.trial_ms = server, trial_ms
        self.groups: list[subprocess.Popen[str]] = []

    def sample(self) -> list[float]:
        """The time, trials, and processor seconds of the server and of the workers."""
        trials = 0
        for group in self.groups:
            assert group.stdin is not None and group.stdout is not None
            print(file=group.stdin, flush=True)
            trials += int(group.stdout.readline())
        workers_seconds = sum(usage(group)[0] for group in self.groups)
        return [time.monotonic(), trials, usage(self.server)[0], workers_seconds]

    def print_row(self, workers: int, seconds: float, jobs: Jobs) -> None:
        before = self.sample()
        while time.monotonic() < before[0] + seconds:
            jobs.top_up()
            time.sleep(2)
        change = np.subtract(self.sample(), before)
        rate, server_cores, worker_cores = change[1:] / change[0]
        print(
            f"{workers:7}  {rate:8.0f}  {rate * self.trial_ms / 1000 / workers:4.0%}  "
            f"{server_cores:12.2f}  {worker_cores:14.2f}  {usage(self.server)[1]:9.0f}  "
            f"{jobs.submitted:11}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--workers",
        type=int,
        nargs="+",
        default=[200] * 15 + [400, 600],
        help="for each row, never falling",
    )
    parser.add_argument("--jobs", type=int, default=20)
    parser.add_argument("--subgraphs", type=int, default=8, help="in each job")
    parser.add_argument("--trials", type=int, default=10**6, help="of each job")
    parser.add_argument("--trial-ms", type=float, default=100)
    parser.add_argument("--seconds", type=float, default=60, help="for each row")
    parser.add_argument("--replay", type=Path, help="a tuning log (default: record one here)")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as processes:
        folder = Path(name)
        replay = options.replay or record_timings(folder)
        log = folder / "server.log"
        flags = ["--listen", "127.0.0.1:0", "--cache", folder / "cache.db"]
        server = processes.enter_context(running(log, "hone", "server", *flags))
        while not log.read_text().endswith("\n"):
            time.sleep(0.1)
        address = json.loads(log.read_text().splitlines()[0])["address"]
        jobs = Jobs(folder, address, options)
        jobs.top_up()

        load, started = Load(server, options.trial_ms), 0
        for workers in options.workers:
            if workers > started:
                flags = [address, replay, workers - started, options.trial_ms]
                group = running(folder / f"{workers}.log", "simulated_workers", *flags)
                load.groups.append(processes.enter_context(group))
                time.sleep(3)
            if started == 0:
                jobs.await_trials()
                print(
                    "workers  trials/s  busy  server cores  workers' cores  server MB  jobs so far",
                    flush=True,
                )
            started = max(started, workers)
            load.print_row(started, options.seconds, jobs)


if __name__ == "__main__":
    main()
