"""A loaded model. This needs only NumPy."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hone._call import Runner
from hone._device import DeviceRunner, carrier, is_on_gpu
from hone._native import HoneError, Library

if TYPE_CHECKING:
    from hone._context import Context

Array = NDArray[Any]
StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class TensorInfo:
    """An input or output of a model."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    """-1 where the size depends on those with ranges, or on data."""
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


def _describe(port: dict[str, Any]) -> TensorInfo:
    # NumPy lacks bfloat16 and the types of 8 bits or fewer, so their bits travel as integers.
    name = "uint16" if port["dtype"] == "bfloat16" else port["dtype"]
    dtype = np.dtype(carrier(name))
    return TensorInfo(port["name"], dtype, tuple(port["shape"]), tuple(port["dim_names"]))


def as_array(value: Any) -> Array:
    """A view of an array, or of any tensor on the CPU that offers DLPack."""
    if hasattr(value, "detach"):  # PyTorch exports no tensor that has a gradient.
        value = value.detach()
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if hasattr(value, "is_tensor") and hasattr(value, "numpy"):
        return value.numpy()  # Not every build of ONNX Runtime gives its OrtValue DLPack.
    return np.from_dlpack(value) if hasattr(value, "__dlpack__") else np.asarray(value)


def _check_type(role: str, wanted: TensorInfo, array: Array) -> None:
    if array.dtype != wanted.dtype:
        raise TypeError(f'{role} "{wanted.name}" must be {wanted.dtype}, not {array.dtype}')


def _check_shape(role: str, wanted: TensorInfo, shape: tuple[int, ...], array: Array) -> None:
    """The library itself checks the sizes that are -1 in `shape`."""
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
    _check_type("input", wanted, array)
    _check_shape("input", wanted, wanted.shape, array)
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


def _output(wanted: TensorInfo, shape: tuple[int, ...], array: Array) -> Array:
    _check_type("output", wanted, array)
    _check_shape("output", wanted, shape, array)
    if not (array.flags.c_contiguous and array.flags.aligned and array.flags.writeable):
        raise ValueError(f'output "{wanted.name}" must be contiguous, aligned and writable')
    return array


def _refuse_without_context(*_: Any) -> None:
    raise TypeError(
        "the model keeps state, so each conversation or stream needs a context of its own: "
        "make one with model.context(), and call that"
    )


class Model:
    """A compiled model. Many threads may call it at once, and so may a forked child."""

    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    states: tuple[TensorInfo, ...]
    """The inputs that a context keeps from one call to the next."""
    ranges: dict[str, tuple[int, int | None]]
    """The least and the greatest value of each size that a call may choose. None is no limit."""
    info: dict[str, Any]
    """How the library was built."""
    summary: dict[str, Any]
    """What `hone tune --json` or `hone compile --json` said; empty if it was only loaded."""

    def __init__(self, library: Library, *, threads: int, spin: bool, seed: int, gpu: int) -> None:
        self.info = library.info
        self.inputs = tuple(map(_describe, self.info["inputs"]))
        self.outputs = tuple(map(_describe, self.info["outputs"]))
        self.states = tuple(map(_describe, self.info.get("states", ())))
        self.ranges = {name: (least, most) for name, (least, most) in self.info["ranges"].items()}
        self.summary = {}
        self._output_names = [tensor.name for tensor in self.outputs]
        names = tuple(tensor.name for tensor in self.inputs + self.outputs)
        dtypes = tuple(tensor.dtype for tensor in self.inputs + self.outputs)
        options = (threads, not spin, seed, gpu)
        self._library = library
        self._runner = partial(Runner, library, library.address, names, dtypes, HoneError, *options)
        run = self._runner().run
        self._run = _refuse_without_context if self.states else run
        is_cuda = self.info["target"].startswith("cuda")
        self._device = DeviceRunner(library, seed, gpu) if is_cuda else None

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, side)) for side in (self.inputs, self.outputs))
        return f"<hone.Model ({inputs}) -> ({outputs})>"

    def context(self) -> "Context":
        """A new conversation or stream with an empty state. It shares the model's weights."""
        from hone._context import Context

        return Context(self)

    def run(
        self, inputs: Mapping[str, Any], out: Mapping[str, Array] | None = None
    ) -> dict[str, Array]:
        """Gives the outputs by name, in new arrays or in those of `out`.

        `out` has every output but those whose sizes depend on data.
        """
        results = self._results(inputs) if out is None else self._results_in(out, inputs)
        return dict(zip(self._output_names, results, strict=True))

    def run_device(
        self,
        inputs: Mapping[str, Any],
        out: Mapping[str, Any] | None = None,
        *,
        stream: int | None = None,
    ) -> dict[str, Any]:
        """Runs on CUDA tensors that offer DLPack, with no copy through the host.

        The work is queued on the stream, by default PyTorch's current one. Without `out`, the
        inputs must be PyTorch's, and so are the outputs. One with a size from data is an array.
        """
        if self._device is None:
            raise ValueError(
                f"the library is for {self.info['target']}; build it with target='cuda'"
            )
        _check_names("input", self.inputs, inputs)
        if out is not None and out.keys() - self._output_names:
            _check_names("output", self.outputs, out)
        return self._device.run(inputs, out, stream)

    def _converted_states(self, states: Mapping[str, Any]) -> list[Array]:
        _check_names("state", self.states, states)
        return [_input(wanted, states[wanted.name]) for wanted in self.states]

    def _converted(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        _check_names("input", self.inputs, inputs)
        return {wanted.name: _input(wanted, inputs[wanted.name]) for wanted in self.inputs}

    def _results(self, inputs: Mapping[str, Any]) -> list[Array]:
        if self._device and any(map(is_on_gpu, inputs.values())):
            return list(self.run_device(inputs).values())
        results = self._run(inputs) or self._run(self._converted(inputs))
        assert results is not None
        return results

    def _results_in(self, out: Mapping[str, Array], inputs: Mapping[str, Any]) -> list[Array]:
        def provide(output: int, shape: tuple[int, ...] | None) -> Array | None:
            wanted = self.outputs[output]
            if shape is None and wanted.name in out:
                raise ValueError(
                    f'the size of output "{wanted.name}" depends on data; leave it out of `out`'
                )
            if shape is not None and wanted.name not in out:
                _check_names("output", self.outputs, out)
            return None if shape is None else _output(wanted, shape, out[wanted.name])

        if self._device and any(map(is_on_gpu, inputs.values())):
            return list(self.run_device(inputs, out).values())
        if out.keys() - self._output_names:
            _check_names("output", self.outputs, out)
        results = self._run(inputs, provide) or self._run(self._converted(inputs), provide)
        assert results is not None
        return results

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Takes inputs in order, by name or as one dict. Gives an array, or a tuple of several."""
        if len(inputs) == 1 and isinstance(inputs[0], Mapping):
            return self(**inputs[0], **named)
        feed = {wanted.name: value for wanted, value in zip(self.inputs, inputs, strict=False)}
        if len(inputs) > len(self.inputs) or feed.keys() & named.keys():
            raise TypeError(f"give each of these inputs once: {', '.join(map(str, self.inputs))}")
        results = self._results(feed | named)
        return tuple(results) if len(results) != 1 else results[0]


def _best_in(folder: Path, load_file: Callable[[Path], Model]) -> Model:
    """Of those that run here: for CUDA, or else for the CPU, or else for OpenCL.

    Among a CPU's, the one with the most features, and then the nearest thread count.
    """
    cpus = len(os.sched_getaffinity(0))

    def merit(model: Model) -> tuple[int, int, int]:
        kind = {"cuda": 1, "opencl": -1}.get(model.info["target"].partition(":")[0], 0)
        return kind, len(model.info["features"]), -abs(model.info["threads"] - cpus)

    identity = ("model_hash", "inputs", "outputs", "ranges", "states")
    best, refusals = None, []
    for path in sorted(folder.rglob("*.so")):
        try:
            model = load_file(path)
        except HoneError as error:
            refusals.append(f"\n  {error}")
            continue
        if best and any(model.info.get(field) != best.info.get(field) for field in identity):
            raise HoneError(
                f"{folder}: it holds libraries of different models or shapes; name one file"
            )
        best = model = max(best or model, model, key=merit)  # The other's memory is freed.
    if best is None:
        raise HoneError(f"{folder}: it holds no library that this CPU can run{''.join(refusals)}")
    return best


def load(
    path: StrPath,
    *,
    threads: int | None = None,
    spin: bool = True,
    shared: bool = False,
    seed: int | None = None,
    gpu: int | None = None,
) -> Model:
    """Loads a library, or the best of a folder's for this CPU.

    `threads` defaults to what it was tuned for. Without `spin`, idle threads sleep at once. With
    `shared`, the file is mapped and not copied, so processes share its weights; then it may be
    replaced by renaming, but never overwritten in place. A file on a noexec mount is always copied.
    With a `seed` other than 0, random operators give the same numbers after each load. `gpu` picks
    among several.
    """
    if threads is not None and not 1 <= threads <= 1024:
        raise ValueError(f"threads must be from 1 to 1024, not {threads}")
    if gpu is not None and not 0 <= gpu < 1024:
        raise ValueError(f"gpu must be from 0 to 1023, not {gpu}")
    if seed is not None and not -(2**31) <= seed < 2**31:
        raise ValueError(f"seed must fit in 32 bits, not {seed}")

    def load_file(file: Path) -> Model:
        library = Library(file, shared=shared)
        try:
            return Model(library, threads=threads or 0, spin=spin, seed=seed or 0, gpu=gpu or 0)
        except HoneError as error:
            raise HoneError(f"{file}: cannot load the library: {error}") from None

    return _best_in(Path(path), load_file) if Path(path).is_dir() else load_file(Path(path))
