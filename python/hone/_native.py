"""The C interface of a Hone library."""

import ctypes
import os
import secrets
import shutil
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int32, c_int64, c_void_p
from pathlib import Path
from typing import BinaryIO

from hone._files import memory_file, stamp

BAD_INPUT = (1, 2, 3)  # HONE_BAD_ARGUMENT, HONE_BAD_SHAPE and HONE_BAD_INDEX
_ST_NOEXEC = 8  # Not every build of Python has the name.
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
    _fields_ = (("struct_size", c_int32), ("threads", c_int32), ("no_spin", c_int32))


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


class Context:
    """A HoneContext, for one thread at a time."""

    def __init__(self, interface: Interface, options: Options) -> None:
        self._interface = interface
        self._handle = c_void_p()
        self._input_shapes: Shapes | None = None
        self._output_shapes: Shapes = []
        if interface.create(options, self._handle) != 0:
            raise HoneError(interface.last_error(None).decode(errors="replace"))

    def _check(self, status: int) -> None:
        if status != 0:
            message = self._interface.last_error(self._handle).decode(errors="replace")
            raise (ValueError if status in BAD_INPUT else HoneError)(message)

    def set_shapes(self, shapes: Shapes) -> Shapes:
        """Takes the inputs' shapes, whose ranks must be right, and gives the outputs'."""
        interface = self._interface
        if shapes != self._input_shapes:
            self._input_shapes = None
            arrays = [(c_int64 * len(shape))(*shape) for shape in shapes]
            pointers = (c_void_p * len(arrays))(*map(ctypes.addressof, arrays))
            self._check(interface.set_shapes(self._handle, pointers))
            self._output_shapes = [
                tuple(interface.output_shape(self._handle, k)[: interface.outputs[k].rank])
                for k in range(interface.num_outputs)
            ]
            self._input_shapes = shapes
        return self._output_shapes

    def run(self, inputs: list[int], outputs: list[int]) -> None:
        """Runs on the buffers at these addresses."""
        buffers = ((c_void_p * len(side))(*side) for side in (inputs, outputs))
        self._check(self._interface.run(self._handle, *buffers))

    def close(self) -> None:
        self._interface.destroy(self._handle)


class Library:
    """A library in this process, with a pool of contexts. Close it only when nothing runs."""

    def __init__(self, path: Path, *, shared: bool, threads: int, spin: bool) -> None:
        self._code = _load_code(path, shared)
        self._options = Options(ctypes.sizeof(Options), threads, not spin)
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
