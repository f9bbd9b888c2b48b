"""Builds a model with the `hone` program, and loads it."""

import os
import tempfile
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np

from hone import _program
from hone._export import onnx_file
from hone._model import Model, StrPath, as_array, load

# A fixed size, or those from 1 to 512 as range(1, 513), (1, 512) or "1..512". An open range is
# (1, None) or "1..".
Size = int | range | tuple[int, int | None] | str
# An .npz file or a folder of them; or one request or several, each with its inputs by name.
Samples = StrPath | Mapping[str, Any] | Iterable[Mapping[str, Any]]
# Outputs by the inputs that they become, or such pairs as "INPUT=OUTPUT".
State = Mapping[str, str] | str | Sequence[str]


class BuildOptions(TypedDict, total=False):
    """Each is the command's flag of the same or the singular name."""

    output: StrPath | None  # without it, the library lives only in this process
    dims: Mapping[str, Size] | None
    shapes: Mapping[str, Sequence[Size]] | None
    typical: Mapping[str, int | Sequence[int]] | None
    constants: Mapping[str, Any] | None  # numbers, arrays, or paths of .npy files
    state: State | None
    samples: Samples | None
    precision: str | None
    max_error: float | None
    outputs: Sequence[str] | None
    threads: int | None
    target: str | None
    gpu: int | None
    name: str | None
    cache: StrPath | None
    dynamic_shapes: Any  # no flag: it names a torch.nn.Module's sizes, as in torch.onnx.export


def _size_text(size: Size) -> str:
    if isinstance(size, range):
        if size.step != 1 or not size:
            raise ValueError(f"a range of sizes must have a step of 1 and not be empty, not {size}")
        return f"{size[0]}..{size[-1]}"
    if isinstance(size, tuple | list):
        return "..".join("" if end is None else str(end) for end in size)
    return str(size)


def _constant_text(value: Any, file: Path) -> str:
    if isinstance(value, str | os.PathLike | int | float):
        return str(value)
    np.save(file, as_array(value), allow_pickle=False)
    return str(file)


def _samples_path(samples: Samples | None, folder: Path) -> StrPath | None:
    if samples is None or isinstance(samples, str | os.PathLike):
        return samples
    folder.mkdir()
    for k, request in enumerate([samples] if isinstance(samples, Mapping) else samples):
        # Not numpy.savez, which cannot save an input named "file".
        with zipfile.ZipFile(folder / f"request-{k:06}.npz", "w") as archive:
            for name, value in request.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                    np.lib.format.write_array(stream, as_array(value), allow_pickle=False)
    return folder


def names(given: str | Sequence[str] | None) -> list[str]:
    """A list of names, where a lone string counts as one name."""
    return [given] if isinstance(given, str) else list(given or ())


def build_flags(options: BuildOptions, folder: Path) -> list[str]:
    """The flags for all options but `output` and `dynamic_shapes`. Arrays go in the folder."""
    if unknown := options.keys() - BuildOptions.__annotations__.keys():
        known = ", ".join(BuildOptions.__annotations__)
        raise TypeError(f"unknown option {', '.join(sorted(unknown))}; there are {known}")
    dims, shapes = options.get("dims") or {}, options.get("shapes") or {}
    state = options.get("state")
    if isinstance(state, Mapping):
        state = [f"{name}={output}" for name, output in state.items()]
    return _program.flags(
        {
            "state": names(state),
            "dim": [f"{name}={_size_text(size)}" for name, size in dims.items()],
            "shape": [
                f"{name}={'x'.join(map(_size_text, shape))}" for name, shape in shapes.items()
            ],
            "typical": [
                f"{name}={','.join(map(str, sizes)) if isinstance(sizes, Iterable) else sizes}"
                for name, sizes in (options.get("typical") or {}).items()
            ],
            "constant": [
                f"{name}={_constant_text(value, folder / f'constant-{k}.npy')}"
                for k, (name, value) in enumerate((options.get("constants") or {}).items())
            ],
            "samples": _samples_path(options.get("samples"), folder / "samples"),
            "outputs": names(options.get("outputs")),
            **{name: options.get(name) for name in ("precision", "max_error")},
            **{name: options.get(name) for name in ("threads", "target", "gpu", "name", "cache")},
        }
    )


def _build(
    words: list[str], model: Any, example_inputs: Any, options: BuildOptions, progress: bool
) -> Model:
    with tempfile.TemporaryDirectory(prefix="hone-") as folder:
        words = words + build_flags(options, Path(folder))
        source = onnx_file(model, example_inputs, Path(folder), options.get("dynamic_shapes"))
        output = options.get("output") or Path(folder) / "model.so"
        summary = _program.run([*words, str(source), f"--output={output}"], progress=progress)
        # Nobody can overwrite a temporary library, so it is safe to map it without a copy.
        built = load(output, shared=not options.get("output"), gpu=options.get("gpu"))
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
