"""Hone and other runtimes behind one interface, each at its best float32 settings."""

import importlib.util
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType

from hone._model import Array, Model

# Runs once on its fixed inputs, and gives the outputs in order. The next run may reuse them.
Runner = Callable[[], list[Array]]


def hone_runner(model: Model, feed: Mapping[str, Array]) -> Runner:
    is_fixed = all(-1 not in output.shape for output in model.outputs)
    out = model.run(feed) if is_fixed else None
    return lambda: list(model.run(feed, out).values())


def import_peer(name: str) -> ModuleType:
    """Imports it with its usage reporting off."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    if name == "openvino":
        sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    return importlib.import_module(name)


def _onnxruntime(
    path: Path, feed: Mapping[str, Array], threads: int, fix_sizes: bool = True
) -> Runner:
    runtime = import_peer("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
    sizes = {
        name: size
        for arg in session.get_inputs()
        for name, size in zip(arg.shape, feed[arg.name].shape, strict=False)
        if isinstance(name, str)
    }
    if sizes and fix_sizes:  # Fixed sizes let it fold more, but need a second load.
        del session
        for name, size in sizes.items():
            options.add_free_dimension_override_by_name(name, size)
        session = runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
    inputs = dict(feed)
    return lambda: session.run(None, inputs)


def _openvino(
    path: Path, feed: Mapping[str, Array], threads: int, fix_sizes: bool = True
) -> Runner:
    core = import_peer("openvino").Core()
    model = core.read_model(path)
    if fix_sizes:
        model.reshape({name: list(array.shape) for name, array in feed.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",  # or it takes bfloat16 where the CPU has it
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    inputs = dict(feed)
    return lambda: list(request.infer(inputs, share_inputs=True, share_outputs=True).values())


PEERS = {"onnxruntime": _onnxruntime, "openvino": _openvino}


def installed_peers() -> list[str]:
    return [name for name in PEERS if importlib.util.find_spec(name) is not None]
