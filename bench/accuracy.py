"""Gives Hone's and ONNX Runtime's distance from a float64 run. Start it as bench/run accuracy."""

import argparse
import math
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from hone import load
from hone._program import find_program
from models import MODELS, Feed, relative_error
from suite import GROUPS, ROOT, fetch

FLOAT, DOUBLE = onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE


class Erf(OpRun):
    """The evaluator's own rounds to float32."""

    def _run(self, x: NDArray[Any]) -> tuple[NDArray[Any]]:
        return (np.vectorize(math.erf, otypes=[x.dtype])(x),)


def _widen(tensor: onnx.TensorProto) -> None:
    if tensor.data_type == FLOAT:
        wide = numpy_helper.to_array(tensor).astype(np.float64)
        tensor.CopyFrom(numpy_helper.from_array(wide, tensor.name))


def run_in_float64(path: Path, feed: Feed) -> NDArray[Any]:
    """The first output by ONNX's reference evaluator, with every float32 widened."""
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        _widen(tensor)
    for attribute in (attribute for node in model.graph.node for attribute in node.attribute):
        _widen(attribute.t)
        if attribute.name == "to" and attribute.i == FLOAT:
            attribute.i = DOUBLE
    wide = {name: x.astype(float) if x.dtype.kind == "f" else x for name, x in feed.items()}
    outputs: Any = ReferenceEvaluator(model, new_ops=[Erf]).run(None, wide)
    return np.asarray(outputs[0])


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run accuracy", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=[*GROUPS["suite"].split(), "ocr_detector"], metavar="MODEL")
    add("--budget", help="tune for so long (default: compile)")
    add("--models", type=Path, default=ROOT / "build-bench/models", help="where models are kept")
    arguments = parser.parse_args()
    verb = ["tune", "--budget", arguments.budget] if arguments.budget else ["compile"]
    print("| Model | Hone | ONNX Runtime | Ratio |\n|---|--:|--:|--:|")
    for model in (MODELS[name] for name in arguments.names):
        path, feed = fetch(model, arguments.models), model.inputs()
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, "model.so")
            words = [*verb, path, *model.flags(), "-o", library, "--cache", f"{folder}/cache.db"]
            subprocess.run([find_program(), *map(str, words)], check=True, capture_output=True)
            ours = next(iter(load(library).run(feed).values()))
        theirs = onnxruntime.InferenceSession(path).run(None, feed)[0]
        exact = run_in_float64(path, feed)
        a, b = relative_error(ours, exact), relative_error(theirs, exact)
        print(f"| {model.name} | {a:.1e} | {b:.1e} | {a / b:.1f} |", flush=True)


if __name__ == "__main__":
    main()
