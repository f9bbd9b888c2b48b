"""Times hone.InferenceSession beside ONNX Runtime's. Start it as bench/run session.

It compares a mix of MiniLM requests, a later start, memory, and the cost of a call on a tiny model.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper

import hone
from hone._peers import import_peer
from hone._timing import paired_ratios, time_in_turns
from models import BATCH, LENGTH, Feed
from published_files import FILES
from suite import ROOT, fetch

RUNTIMES = ("hone", "onnxruntime")
ENCODER = FILES["minilm"].model


def session_class(runtime: str) -> Any:
    return (hone if runtime == "hone" else import_peer(runtime)).InferenceSession


def request(seed: int) -> Feed:
    """One sentence, or now and then a few, of a log-normal length around 24 tokens."""
    rng = np.random.default_rng(seed)
    length = int(np.clip(rng.lognormal(np.log(24), 0.7), 3, 256))
    return ENCODER.inputs(seed, {BATCH: int(rng.choice([1, 1, 1, 2, 4, 8])), LENGTH: length})


def resident_megabytes() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") / 1e6


def serve(runtime: str, path: Path, requests: int) -> dict[str, Any]:
    """In a process of its own. Memory includes the pages of a mapped library."""
    kind, before, start = session_class(runtime), resident_megabytes(), time.perf_counter()
    session = kind(path)
    session.run(None, request(0))
    first, megabytes = time.perf_counter() - start, {}
    for k in range(1, requests + 1):
        session.run(None, request(k))
        if k in (200, 1000, 3000, requests):
            megabytes[k] = round(resident_megabytes() - before)
    return {"first_ms": round(1e3 * first), "megabytes": megabytes}


def served(runtime: str, path: Path, requests: int) -> dict[str, Any]:
    words = ["--serve", runtime, "--path", str(path), "--requests", str(requests)]
    return json.loads(subprocess.check_output([sys.executable, __file__, *words]))


def compare(what: str, model: Path | bytes, feeds: list[Feed], rounds: int) -> None:
    def runner(runtime: str) -> Callable[[], Any]:
        run = session_class(runtime)(model).run
        return lambda: [run(None, feed) for feed in feeds][-1]

    seconds = time_in_turns({runtime: runner(runtime) for runtime in RUNTIMES}, rounds)
    ratio = statistics.median(paired_ratios(seconds["onnxruntime"], seconds["hone"]))
    each = [
        f"{name} {1e6 * statistics.median(seconds[name]) / len(feeds):.5g} us" for name in RUNTIMES
    ]
    print(f"{what}: {', '.join(each)} a call; Hone is {ratio:.2f}x as fast", flush=True)


def tiny_model() -> bytes:
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 4]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "tiny", [x], [y])
    opsets = [helper.make_opsetid("", 17)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString())


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run session", description=__doc__)
    add = parser.add_argument
    add("--rounds", type=int, default=7, help="paired timings (default: 7)")
    add("--requests", type=int, default=10_000, help="to watch Hone's memory for (default: 10000)")
    add("--models", type=Path, default=ROOT / "build-bench/models", help="where models are kept")
    add("--serve", choices=RUNTIMES, help=argparse.SUPPRESS)
    add("--path", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        print(json.dumps(serve(arguments.serve, arguments.path, arguments.requests)))
        return
    path = fetch(ENCODER, arguments.models / "published", "published_files.py")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HONE_CACHE"] = f"{folder}/cache.db"
        print("The first start, to the first result:", served("hone", path, 0)["first_ms"], "ms")
        starts = [[served(name, path, 0)["first_ms"] for name in RUNTIMES] for _ in range(5)]
        print(
            "Later starts, in ms:", dict(zip(RUNTIMES, np.median(starts, 0).tolist(), strict=True))
        )
        compare("200 requests", path, [request(k) for k in range(200)], arguments.rounds)
        compare(
            "A tiny model", tiny_model(), [{"x": np.ones((1, 4), "f")}] * 1000, arguments.rounds
        )
        for name, requests in zip(RUNTIMES, (arguments.requests, 200), strict=True):
            print(f"MB that {name} adds, by requests:", served(name, path, requests)["megabytes"])


if __name__ == "__main__":
    main()
