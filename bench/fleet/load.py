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
    first = helper.make_tensor_value_info("x0", TensorProto.FLOAT, [1, 32, size, size])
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
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True)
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


def submit_jobs(folder: Path, address: str, options: argparse.Namespace) -> None:
    for job in range(options.jobs):
        model = save_network(folder / f"{job}.onnx", 14 + job, options.subgraphs)
        flags = ["--budget", "1h", "--no-early-stop", "--detach", "--server", address]
        hone("tune", model, "-o", folder / "unused.so", *flags)
    while '"preparing"' in hone("jobs", "list", "--json", "--server", address):
        time.sleep(1)


def report(
    server: subprocess.Popen[str], workers: subprocess.Popen[str], options: argparse.Namespace
) -> None:
    assert workers.stdout is not None
    print("seconds  trials/s  busy  server cores  workers' cores  server MB")
    last = np.zeros(4)
    for line in workers.stdout:
        (server_seconds, megabytes), (worker_seconds, _) = usage(server), usage(workers)
        now = np.array([*map(float, line.split()), server_seconds, worker_seconds])
        if last.any() and now[0] < last[0] + options.period:
            continue
        if last.any():
            rate, server_cores, worker_cores = (now - last)[1:] / (now - last)[0]
            busy = rate * options.trial_ms / 1000 / options.workers
            print(
                f"{now[0]:7.0f}  {rate:8.0f}  {busy:4.0%}  {server_cores:12.2f}  "
                f"{worker_cores:14.2f}  {megabytes:9.0f}",
                flush=True,
            )
        last = now
        if now[0] >= options.seconds:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=20)
    parser.add_argument("--subgraphs", type=int, default=24, help="in each job")
    parser.add_argument("--trial-ms", type=float, default=100)
    parser.add_argument("--seconds", type=float, default=90)
    parser.add_argument("--period", type=float, default=15, help="seconds between rows")
    parser.add_argument("--replay", type=Path, help="a tuning log (default: record one here)")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        replay = options.replay or record_timings(folder)
        log = folder / "server.log"
        flags = ["--listen", "127.0.0.1:0", "--cache", folder / "cache.db"]
        with running(log, "hone", "server", *flags) as server:
            while not log.read_text().endswith("\n"):
                time.sleep(0.1)
            address = json.loads(log.read_text().splitlines()[0])["address"]
            submit_jobs(folder, address, options)
            flags = [address, replay, options.workers, options.trial_ms]
            with running(folder / "workers.log", "simulated_workers", *flags) as workers:
                report(server, workers, options)


if __name__ == "__main__":
    main()
