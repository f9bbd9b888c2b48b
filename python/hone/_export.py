"""Turns what a user holds into an ONNX file."""

import inspect
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def onnx_file(model: Any, example_inputs: Any, folder: Path, dynamic_shapes: Any = None) -> Path:
    """The model as a file, which is written to the folder if need be."""
    if isinstance(model, str | os.PathLike):
        return Path(model).absolute()
    path = folder / "model.onnx"
    if isinstance(model, bytes):
        path.write_bytes(model)
    elif hasattr(model, "SerializeToString"):
        path.write_bytes(model.SerializeToString())
    elif hasattr(model, "forward"):
        _export_module(model, example_inputs, path, dynamic_shapes)
    else:
        kind = type(model).__name__
        raise TypeError(f"expected a path, an onnx.ModelProto or a torch.nn.Module, not {kind}")
    return path


def _export_module(module: Any, example_inputs: Any, path: Path, dynamic_shapes: Any) -> None:
    if example_inputs is None:
        raise TypeError("a torch.nn.Module needs example inputs: a tensor, a tuple or a dict")
    import torch

    named = dict(example_inputs) if isinstance(example_inputs, Mapping) else {}
    # The model takes its inputs in the order of this dict, which must be that of `forward`.
    order = inspect.signature(module.forward).parameters
    named = {name: named[name] for name in order if name in named} | named
    if not isinstance(example_inputs, tuple | list):
        example_inputs = () if named else (example_inputs,)
    modes = {layer: layer.training for layer in module.modules()}
    try:
        torch.onnx.export(
            module.eval(),
            tuple(example_inputs),
            path,
            kwargs=named,
            dynamo=True,
            dynamic_shapes=dynamic_shapes,
            verbose=False,
        )
    finally:
        for layer, training in modes.items():
            layer.training = training
