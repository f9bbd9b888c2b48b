"""Compiles real models and compares their outputs with ONNX Runtime's.

python bench/check_models.py --folder DIR [NAME...]
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from models import MODELS, Model, relative_error

TOLERANCE = 1e-4
COVERAGE = (
    "efficientnet_b0 vit_base distilgpt2 bert_base whisper_tiny_encoder detr_resnet50 small_llama "
    "unet bilstm ssdlite"
)


def _hone(program: str, *arguments: object) -> str:
    command = [program, *map(str, arguments), "--json"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def _with_outputs(path: Path, names: list[str], copy: Path) -> Path:
    model = onnx.load(path)
    model.graph.ClearField("output")
    model.graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in names)
    onnx.save(model, copy)
    return copy


def check(program: str, model: Model, folder: Path, scratch: Path) -> tuple[float, float]:
    """Gives the seconds that compiling took, and the largest error of any output."""
    path, library, feed = model.fetch(folder), scratch / "model.so", model.inputs()
    flags = [*model.flags(), "--cache", str(scratch / "cache.db")]
    cut = _suggested_cut(program, path)
    flags += [word for name in cut for word in ("--outputs", name)]
    start = time.monotonic()
    _hone(program, "compile", path, "-o", library, *flags)
    seconds = time.monotonic() - start

    inputs = []
    for name, value in feed.items():
        np.save(scratch / f"{name}.npy", value)
        inputs += ["--input", f"{name}={scratch / name}.npy"]
    report = json.loads(_hone(program, "run", library, *inputs, "--output-dir", scratch / "out"))
    reference = _with_outputs(path, cut, scratch / "cut.onnx") if cut else path
    expected = onnxruntime.InferenceSession(reference).run(None, feed)
    pairs = zip(report["outputs"], expected, strict=True)
    return seconds, float(np.max([relative_error(np.load(o["file"]), e) for o, e in pairs]))


def _suggested_cut(program: str, path: Path) -> list[str]:
    done = subprocess.run([program, "inspect", path, "--json"], stdout=subprocess.PIPE)
    return json.loads(done.stdout)["suggested_cut"]


def main() -> None:
    """Prints a table, and fails if a model is beyond the tolerance."""
    parser = argparse.ArgumentParser(description="Compare compiled models with ONNX Runtime.")
    parser.add_argument("--folder", type=Path, required=True, help="where the models are kept")
    parser.add_argument("--hone", default="build/bin/hone", help="the program to check")
    parser.add_argument("names", nargs="*", default=COVERAGE.split(), metavar="NAME")
    arguments = parser.parse_args()
    print("| Model | Compile, s | Relative L2 error |\n|---|--:|--:|")
    errors = []
    for name in arguments.names:
        with tempfile.TemporaryDirectory() as scratch:
            seconds, error = check(arguments.hone, MODELS[name], arguments.folder, Path(scratch))
        print(f"| {name} | {seconds:.1f} | {error:.1e} |", flush=True)
        errors.append(error)
    raise SystemExit(0 if all(error <= TOLERANCE for error in errors) else 1)


if __name__ == "__main__":
    main()
