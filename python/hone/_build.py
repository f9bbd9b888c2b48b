"""Builds a model with the `hone` program, and loads it."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

from hone import _program
from hone._model import Model, StrPath, load


class BuildOptions(TypedDict, total=False):
    """Each is the command's flag of the same or the singular name."""

    output: StrPath | None  # without it, the library lives only in this process
    dims: Mapping[str, int] | None
    shapes: Mapping[str, Sequence[int]] | None
    outputs: Sequence[str] | None
    threads: int | None
    target: str | None
    name: str | None
    cache: StrPath | None


def onnx_file(model: Any, example_inputs: Any, folder: Path) -> Path:
    """The model as a file, which is written to the folder if need be."""
    if isinstance(model, str | os.PathLike):
        return Path(model).absolute()
    path = folder / "model.onnx"
    if isinstance(model, bytes):
        path.write_bytes(model)
    elif hasattr(model, "SerializeToString"):
        path.write_bytes(model.SerializeToString())
    elif hasattr(model, "forward"):
        _export(model, example_inputs, path)
    else:
        kind = type(model).__name__
        raise TypeError(f"expected a path, an onnx.ModelProto or a torch.nn.Module, not {kind}")
    return path


def _export(module: Any, example_inputs: Any, path: Path) -> None:
    if example_inputs is None:
        raise TypeError("a torch.nn.Module needs example inputs: a tensor, a tuple or a dict")
    import torch

    named = dict(example_inputs) if isinstance(example_inputs, Mapping) else {}
    if not isinstance(example_inputs, tuple | list):
        example_inputs = () if named else (example_inputs,)
    modes = {layer: layer.training for layer in module.modules()}
    try:
        torch.onnx.export(
            module.eval(), tuple(example_inputs), path, kwargs=named, dynamo=True, verbose=False
        )
    finally:
        for layer, training in modes.items():
            layer.training = training


def build_flags(options: BuildOptions) -> list[str]:
    """The flags for all options but `output`."""
    if unknown := options.keys() - BuildOptions.__annotations__.keys():
        known = ", ".join(BuildOptions.__annotations__)
        raise TypeError(f"unknown option {', '.join(sorted(unknown))}; there are {known}")
    shapes = options.get("shapes") or {}
    return _program.flags(
        {
            "dim": [f"{name}={size}" for name, size in (options.get("dims") or {}).items()],
            "shape": [
                f"{name}={'x'.join(map(str, shapes[name]))}" for name in shapes if shapes[name]
            ],
            "outputs": list(options.get("outputs") or []),
            **{name: options.get(name) for name in ("threads", "target", "name", "cache")},
        }
    )


def _build(
    words: list[str], model: Any, example_inputs: Any, options: BuildOptions, progress: bool
) -> Model:
    words = words + build_flags(options)
    with tempfile.TemporaryDirectory(prefix="hone-") as folder:
        source = onnx_file(model, example_inputs, Path(folder))
        output = options.get("output") or Path(folder) / "model.so"
        summary = _program.run([*words, str(source), f"--output={output}"], progress=progress)
        # Nobody can overwrite a file that is about to be removed.
        built = load(output, shared=not options.get("output"))
    built.summary = summary
    return built


def tune(
    model: Any,
    example_inputs: Any = None,
    *,
    budget: str | float | None = None,
    trials: int | None = None,
    seed: int | None = None,
    save_schedules: StrPath | None = None,
    report: StrPath | None = None,
    progress: bool = True,
    **options: Unpack[BuildOptions],
) -> Model:
    """Tunes a path, an onnx.ModelProto, or a torch.nn.Module with its example inputs.

    The budget is in seconds, or text such as "2m".
    """
    search = {"budget": budget, "trials": trials, "seed": seed}
    words = _program.flags({**search, "save_schedules": save_schedules, "report": report})
    return _build(["tune", *words], model, example_inputs, options, progress)


def compile(
    model: Any,
    example_inputs: Any = None,
    *,
    schedules: StrPath | None = None,
    require_tuned: bool = False,
    **options: Unpack[BuildOptions],
) -> Model:
    """Builds a model from the best schedules known, without timing anything."""
    words = _program.flags({"schedules": schedules, "require_tuned": require_tuned})
    return _build(["compile", *words], model, example_inputs, options, progress=False)
