"""The C interface of a Hone library."""

import ctypes
import os
import secrets
import shutil
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int32, c_int64, c_void_p
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from hone._files import memory_file, stamp

BAD_INPUT = (1, 2, 3)  # HONE_BAD_ARGUMENT, HONE_BAD_SHAPE and HONE_BAD_INDEX
_ST_NOEXEC = 8  # Not every build of Python has the name.
_NoBytes = ctypes.c_char * 0
Array = NDArray[Any]
Shapes = list[tuple[int, ...]]


class HoneError(RuntimeError):
    """A library cannot be built, loaded or run."""


class Tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("dim_names", POINTER(c_char_p)),
    )


class Options(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_int32),
        ("threads", c_int32),
        ("no_spin", c_int32),
        ("seed", c_int32),
    )


class Interface(ctypes.Structure):
    """HoneModel. Calls through it release the GIL."""

    _fields_ = (
        ("abi_version", c_int32),
        ("struct_size", c_int32),
        ("num_inputs", c_int32),
        ("num_outputs", c_int32),
        ("inputs", POINTER(Tensor)),
        ("outputs", POINTER(Tensor)),
        ("info", c_char_p),
        ("create", CFUNCTYPE(c_int, POINTER(Options), POINTER(c_void_p))),
        ("destroy", CFUNCTYPE(None, c_void_p)),
        ("set_shapes", CFUNCTYPE(c_int, c_void_p, POINTER(c_void_p))),
        ("output_shape", CFUNCTYPE(POINTER(c_int64), c_void_p, c_int32)),
        ("run", CFUNCTYPE(c_int, c_void_p, POINTER(c_void_p), POINTER(c_void_p))),
        ("profile", c_void_p),
        ("last_error", CFUNCTYPE(c_char_p, c_void_p)),
        # Hone 0.1.0's struct ends before this one.
        ("output_data", CFUNCTYPE(c_void_p, c_void_p, c_int32)),
    )


def _check_is_whole(path: Path, file: BinaryIO) -> None:
    """The loader would crash on a file that was cut short."""
    header = os.pread(file.fileno(), 64, 0)
    if len(header) < 64 or not header.startswith(b"\x7fELF"):
        raise HoneError(f"{path}: not a Hone library; build one with hone.tune or hone.compile")
    section_table = int.from_bytes(header[40:48], "little")
    end = section_table + 64 * int.from_bytes(header[60:62], "little")
    if end > os.fstat(file.fileno()).st_size:
        raise HoneError(f"{path}: the library is cut short; copy or build it again")


def _dlopen(path: Path, file: BinaryIO) -> ctypes.CDLL:
    _check_is_whole(path, file)
    # dlopen returns the already loaded library for a path that it knows, and descriptor numbers are
    # reused. So each load makes its path unique with a random run of "./" and ".//".
    spelling = "".join("./" if bit == "0" else ".//" for bit in f"{secrets.randbits(64):b}")
    name = f"/proc/self/fd/{spelling}{file.fileno()}"
    try:
        return ctypes.CDLL(name)
    except OSError as error:
        cause = str(error).removeprefix(f"{name}: ")
        # dlopen says "No such file" for a library of another architecture.
        cause = "it is for another kind of CPU" if "No such file" in cause else cause
        raise HoneError(f"{path}: cannot load the library: {cause}") from None


def _load_code(path: Path, shared: bool) -> ctypes.CDLL:
    with path.open("rb") as file:
        if shared and not os.fstatvfs(file.fileno()).f_flag & _ST_NOEXEC:
            return _dlopen(path, file)
        before = stamp(file.fileno())
        _check_is_whole(path, file)
        with memory_file(path.name) as copy:
            shutil.copyfileobj(file, copy, 1 << 20)
            copy.flush()
            if stamp(file.fileno()) != before:
                raise HoneError(f"{path}: it changed while it was being read; try again")
            return _dlopen(path, copy)


def _address(array: Array) -> int:
    try:  # This takes a third of the time of `ctypes.data`, but only for writable arrays.
        return ctypes.addressof(_NoBytes.from_buffer(array))  # type: ignore[arg-type]
    except TypeError:
        return array.ctypes.data


class Context:
    """A HoneContext, for one thread at a time."""

    input_shapes: Shapes | None = None
    output_shapes: Shapes
    """As set_shapes gave them, with -1 where a size depends on data."""
    sized_by_data: list[int]
    """The outputs that have such a size."""

    def __init__(self, interface: Interface, options: Options) -> None:
        self._interface = interface
        self._run = interface.run
        self._handle = c_void_p()
        self._inputs = (c_void_p * interface.num_inputs)()
        self._outputs = (c_void_p * interface.num_outputs)()
        self._ranks = [tensor.rank for tensor in interface.outputs[: interface.num_outputs]]
        if interface.create(options, self._handle) != 0:
            raise HoneError(interface.last_error(None).decode(errors="replace"))

    def _error(self, status: int) -> Exception:
        message = self._interface.last_error(self._handle).decode(errors="replace")
        return (ValueError if status in BAD_INPUT else HoneError)(message)

    def _output_shape(self, output: int) -> tuple[int, ...]:
        return tuple(self._interface.output_shape(self._handle, output)[: self._ranks[output]])

    def set_shapes(self, shapes: Shapes) -> None:
        """Takes the inputs' shapes, whose ranks must be right."""
        self.input_shapes = None
        arrays = [(c_int64 * len(shape))(*shape) for shape in shapes]
        pointers = (c_void_p * len(arrays))(*map(ctypes.addressof, arrays))
        if status := self._interface.set_shapes(self._handle, pointers):
            raise self._error(status)
        self.output_shapes = [self._output_shape(k) for k in range(len(self._ranks))]
        self.sized_by_data = [k for k, shape in enumerate(self.output_shapes) if -1 in shape]
        if self.sized_by_data and self._interface.struct_size < ctypes.sizeof(Interface):
            raise HoneError("the library has an output of unknown size, and no output_data")
        self.input_shapes = shapes

    def run(self, inputs: list[Array], outputs: list[Array | None]) -> None:
        """Runs on dense, aligned arrays. An output that is None is left to `copy_output`."""
        self._inputs[:] = [_address(array) for array in inputs]
        self._outputs[:] = [None if array is None else _address(array) for array in outputs]
        if status := self._run(self._handle, self._inputs, self._outputs):
            raise self._error(status)

    def copy_output(self, output: int, dtype: np.dtype[Any]) -> Array:
        array = np.empty(self._output_shape(output), dtype)
        data = self._interface.output_data(self._handle, output)
        ctypes.memmove(_address(array), data, array.nbytes)
        return array

    def close(self) -> None:
        self._interface.destroy(self._handle)


class Library:
    """A library in this process, with a pool of contexts. Close it only when nothing runs."""

    def __init__(self, path: Path, *, shared: bool, threads: int, spin: bool, seed: int) -> None:
        self._code = _load_code(path, shared)
        self._options = Options(ctypes.sizeof(Options), threads, not spin, seed)
        # Taking from and adding to a list are atomic, and unlike a lock they survive a fork.
        self._idle: list[Context] = []
        try:
            self._code.hone_model.restype = POINTER(Interface)
            self.interface: Interface = self._code.hone_model().contents
            if self.interface.abi_version != 1:
                raise HoneError("it is from a newer Hone; upgrade the hone-tuner package")
            self.give_back(self.take())
        except (AttributeError, HoneError) as error:
            self.close()
            cause = str(error).removeprefix(f"{self._code._name}: ")
            raise HoneError(f"{path}: cannot load the library: {cause}") from None

    def take(self) -> Context:
        """A context that is the caller's alone until it gives it back."""
        try:
            return self._idle.pop()
        except IndexError:
            return Context(self.interface, self._options)

    def give_back(self, context: Context) -> None:
        self._idle.append(context)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
        ctypes.CDLL(None).dlclose(c_void_p(self._code._handle))
