"""A loaded model. This needs only NumPy."""

import json
import os
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hone._native import HoneError, Library, Shapes, Tensor

Array = NDArray[Any]
StrPath = str | os.PathLike[str]

# By ONNX's number. NumPy has no bfloat16, so its bits travel as uint16.
_DTYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    16: "uint16",
}


@dataclass(frozen=True)
class TensorInfo:
    """An input or output of a model."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    """-1 where the size depends on those with ranges."""
    dim_names: tuple[str, ...] = field(default=(), compare=False)
    """One for each axis; empty where the size has no name."""

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}[{_sizes_text(self)}]"

    def shape_at(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        """An input's shape, given the values of the sizes with ranges."""
        return tuple(n if n >= 0 else sizes[self.dim_names[k]] for k, n in enumerate(self.shape))


def _sizes_text(tensor: TensorInfo) -> str:
    sizes = enumerate(tensor.shape)
    return ", ".join(str(size) if size >= 0 else tensor.dim_names[k] or "?" for k, size in sizes)


def _describe(tensor: Tensor) -> TensorInfo:
    name = tensor.name.decode(errors="replace")
    names = tuple(name.decode(errors="replace") for name in tensor.dim_names[: tensor.rank])
    shape = tuple(tensor.shape[: tensor.rank])
    return TensorInfo(name, np.dtype(_DTYPES[tensor.dtype]), shape, names)


def as_array(value: Any) -> Array:
    """A view of an array or of a CPU tensor."""
    return np.asarray(value.detach() if hasattr(value, "detach") else value)


def _check(role: str, wanted: TensorInfo, shape: tuple[int, ...], array: Array) -> None:
    """The library itself checks the sizes that are -1 in `shape`."""
    if array.dtype != wanted.dtype:
        raise TypeError(f'{role} "{wanted.name}" must be {wanted.dtype}, not {array.dtype}')
    if array.shape != shape and (
        array.ndim != len(shape)
        or any(size not in (given, -1) for size, given in zip(shape, array.shape, strict=True))
    ):
        text = f"({_sizes_text(wanted)})" if -1 in shape else shape
        raise ValueError(f'{role} "{wanted.name}" must have shape {text}, not {array.shape}')


def _check_names(role: str, wanted: tuple[TensorInfo, ...], given: Mapping[str, Any]) -> None:
    names = {tensor.name for tensor in wanted}
    if given.keys() == names:
        return
    problems = [f'no {role} is named "{name}"' for name in given if name not in names]
    problems += [f'{role} "{name}" is missing' for name in sorted(names - given.keys())]
    raise ValueError(f"{', '.join(problems)}; the {role}s are {', '.join(map(str, wanted))}")


def _input(wanted: TensorInfo, value: Any) -> Array:
    array = as_array(value)
    # Python numbers have no fixed type, so they take the input's.
    if isinstance(value, list | tuple | int | float) and np.can_cast(
        array.dtype, wanted.dtype, "same_kind"
    ):
        array = np.asarray(value, wanted.dtype)
    _check("input", wanted, wanted.shape, array)
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


def _output(wanted: TensorInfo, shape: tuple[int, ...], array: Array) -> Array:
    _check("output", wanted, shape, array)
    if not (array.flags.c_contiguous and array.flags.aligned and array.flags.writeable):
        raise ValueError(f'output "{wanted.name}" must be contiguous, aligned and writable')
    return array


class Model:
    """A compiled model. Many threads may call it at once, and so may a forked child."""

    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    ranges: dict[str, tuple[int, int]]
    """The least and the greatest value of each size that a call may choose."""
    info: dict[str, Any]
    """How the library was built."""
    summary: dict[str, Any]
    """What `hone tune --json` or `hone compile --json` said; empty if it was only loaded."""

    def __init__(self, library: Library) -> None:
        interface = library.interface
        self._library = library
        self.inputs = tuple(map(_describe, interface.inputs[: interface.num_inputs]))
        self.outputs = tuple(map(_describe, interface.outputs[: interface.num_outputs]))
        self.info = json.loads(interface.info)
        self.ranges = {name: (least, most) for name, (least, most) in self.info["ranges"].items()}
        self.summary = {}
        # At exit, a daemon thread may still be inside the library.
        weakref.finalize(self, library.close).atexit = False

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, side)) for side in (self.inputs, self.outputs))
        return f"<hone.Model ({inputs}) -> ({outputs})>"

    def run(
        self, inputs: Mapping[str, Any], out: Mapping[str, Array] | None = None
    ) -> dict[str, Array]:
        """Gives the outputs by name, in new arrays or in those of `out`."""
        _check_names("input", self.inputs, inputs)
        arrays = [_input(wanted, inputs[wanted.name]) for wanted in self.inputs]
        context = self._library.take()
        try:
            if self.ranges:
                shapes = context.set_shapes([array.shape for array in arrays])
            else:
                shapes = [wanted.shape for wanted in self.outputs]
            results = self._results(shapes, arrays, out)
            context.run([a.ctypes.data for a in arrays], [a.ctypes.data for a in results])
        finally:
            self._library.give_back(context)
        return {wanted.name: array for wanted, array in zip(self.outputs, results, strict=True)}

    def _results(
        self, shapes: Shapes, inputs: list[Array], out: Mapping[str, Array] | None
    ) -> list[Array]:
        pairs = zip(self.outputs, shapes, strict=True)
        if out is None:
            return [np.empty(shape, wanted.dtype) for wanted, shape in pairs]
        _check_names("output", self.outputs, out)
        results = [_output(wanted, shape, out[wanted.name]) for wanted, shape in pairs]
        for index, result in enumerate(results):
            if any(np.may_share_memory(result, other) for other in inputs + results[:index]):
                raise ValueError(f'output "{self.outputs[index].name}" overlaps another array')
        return results

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Takes inputs in order, by name or as one dict. Gives an array, or a tuple of several."""
        if len(inputs) == 1 and isinstance(inputs[0], Mapping):
            return self(**inputs[0], **named)
        feed = {wanted.name: value for wanted, value in zip(self.inputs, inputs, strict=False)}
        if len(inputs) > len(self.inputs) or feed.keys() & named.keys():
            raise TypeError(f"give each of these inputs once: {', '.join(map(str, self.inputs))}")
        results = self.run(feed | named)
        ordered = tuple(results[wanted.name] for wanted in self.outputs)
        return ordered if len(ordered) != 1 else results[self.outputs[0].name]


def _best_in(folder: Path, load_file: Callable[[Path], Model]) -> Model:
    """The library with the most CPU features that runs here, and then the nearest thread count."""
    cpus = len(os.sched_getaffinity(0))

    def merit(model: Model) -> tuple[int, int]:
        return len(model.info["features"]), -abs(model.info["threads"] - cpus)

    identity = ("model_hash", "inputs", "outputs", "ranges")
    best, refusals = None, []
    for path in sorted(folder.rglob("*.so")):
        try:
            model = load_file(path)
        except HoneError as error:
            refusals.append(f"\n  {error}")
            continue
        if best and any(model.info[field] != best.info[field] for field in identity):
            raise HoneError(
                f"{folder}: it holds libraries of different models or shapes; name one file"
            )
        best = model = max(best or model, model, key=merit)  # The other's memory is freed.
    if best is None:
        raise HoneError(f"{folder}: it holds no library that this CPU can run{''.join(refusals)}")
    return best


def load(
    path: StrPath, *, threads: int | None = None, spin: bool = True, shared: bool = False
) -> Model:
    """Loads a library, or the best of a folder's for this CPU.

    `threads` defaults to what it was tuned for. Without `spin`, idle threads sleep at once. With
    `shared`, the file is mapped and not copied, so processes share its weights; then it may be
    replaced by renaming, but never overwritten in place. A file on a noexec mount is always copied.
    """
    if threads is not None and not 1 <= threads <= 1024:
        raise ValueError(f"threads must be from 1 to 1024, not {threads}")

    def load_file(file: Path) -> Model:
        return Model(Library(file, shared=shared, threads=threads or 0, spin=spin))

    return _best_in(Path(path), load_file) if Path(path).is_dir() else load_file(Path(path))
