"""Tunes single operators with TVM's MetaSchedule and with Hone, on the cores that it is given."""

import argparse
import json
import os
import statistics
import tempfile
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

import metaschedule
from hone import load
from hone._peers import hone_runner
from hone._program import run
from hone._timing import paired_ratios, relative_error, time_in_turns
from results import markdown

HEAD_START = 30  # TVM gets this many times Hone's budget


def onnx_model(workload: metaschedule.Workload, weights: NDArray[np.float32]) -> onnx.ModelProto:
    """The same function of the same layouts."""
    if workload.name == "product":
        nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    else:
        weights = weights.reshape(3, 3, -1, weights.shape[-1]).transpose(3, 2, 0, 1)
        groups = workload.data[-1] // weights.shape[1]
        nodes = [
            helper.make_node("Transpose", ["x"], ["a"], perm=[0, 3, 1, 2]),
            helper.make_node("Conv", ["a", "w"], ["b"], pads=[1] * 4, group=groups),
            helper.make_node("Transpose", ["b"], ["y"], perm=[0, 2, 3, 1]),
        ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, workload.data)
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, workload.result)
    graph = helper.make_graph(nodes, "bench", [x], [y], [numpy_helper.from_array(weights, "w")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def compare(workload: metaschedule.Workload, folder: Path, seconds: float) -> dict[str, str]:
    rng = np.random.default_rng(0)
    data = rng.standard_normal(workload.data, np.float32)
    weights = rng.standard_normal(workload.weights, np.float32)
    model, library = folder / "model.onnx", folder / "model.so"
    onnx.save(onnx_model(workload, weights), model)
    with tempfile.TemporaryDirectory() as scratch:
        flags = [f"--budget={seconds}s", f"--cache={scratch}/cache.db", "--no-early-stop"]
        tuned = run(["tune", str(model), "-o", str(library), *flags])
    theirs = metaschedule.Best(workload, folder)
    runners = {"hone": hone_runner(load(library), {"x": data}), "tvm": theirs.runner()}
    error = relative_error(runners["hone"](), [theirs.result(data, weights)])
    if not error < 1e-4:
        raise RuntimeError(f"{workload.name}: the results differ by {error:.2g}")
    times = time_in_turns(runners, 30)
    batches = json.loads((folder / "batches.json").read_text())
    trials = sum(batch["trials"] for batch in batches)
    our_rate, their_rate = (
        tuned["trials"] / tuned["search_seconds"],
        trials / batches[-1]["seconds"],
    )
    return {
        "Workload": workload.name,
        "TVM trials": str(trials),
        "TVM failed": str(sum(batch["failed"] for batch in batches)),
        "TVM seconds": f"{batches[-1]['seconds']:.0f}",
        "Hone trials": str(tuned["trials"]),
        "Hone seconds": f"{tuned['search_seconds']:.1f}",
        "Trial rate over TVM's": f"{our_rate / their_rate:.1f}x",
        "TVM ms": f"{1e3 * statistics.median(times['tvm']):.3f}",
        "Hone ms": f"{1e3 * statistics.median(times['hone']):.3f}",
        "Speed over TVM's": f"{statistics.median(paired_ratios(times['tvm'], times['hone'])):.2f}x",
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/search/run beside_tvm", description=__doc__)
    add = parser.add_argument
    add("--workloads", nargs="+", choices=metaschedule.WORKLOADS, default=metaschedule.WORKLOADS)
    add("--seconds", type=float, default=300, help="for each of TVM's searches (default: 300)")
    add("--tvm-only", action="store_true", help="stop after TVM's searches")
    add("--out", type=Path, default=Path("build-bench/tvm"), help="TVM's searches are kept here")
    arguments = parser.parse_args()
    os.environ["TVM_NUM_THREADS"] = str(metaschedule.cores())
    os.environ["TVM_BIND_THREADS"] = "0"  # or it leaves the cores that it was given
    rows = []
    for name in arguments.workloads:
        workload, folder = metaschedule.WORKLOADS[name], arguments.out / name
        if not (folder / "batches.json").exists():
            folder.mkdir(parents=True, exist_ok=True)
            for unfinished in folder.glob("database_*.json"):
                unfinished.unlink()
            metaschedule.search(workload, arguments.seconds, folder)
        if not arguments.tvm_only:
            rows.append(compare(workload, folder, arguments.seconds / HEAD_START))
    if rows:
        print(markdown(rows))


if __name__ == "__main__":
    main()
