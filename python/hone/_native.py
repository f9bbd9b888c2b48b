"""The C interface of a Hone library."""

import ctypes
import os
import shutil
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int32, c_int64, c_void_p
from pathlib import Path

BAD_INPUT = (1, 2, 3)  # HONE_BAD_ARGUMENT, HONE_BAD_SHAPE and HONE_BAD_INDEX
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


def _check_is_whole(path: Path, header: bytes, size: int) -> None:
    """The loader would crash on a file that was cut short."""
    if len(header) < 64 or not header.startswith(b"\x7fELF"):
        raise HoneError(f"{path}: not a Hone library; build one with hone.tune or hone.compile")
    section_table = int.from_bytes(header[40:48], "little")
    if section_table + 64 * int.from_bytes(header[60:62], "little") > size:
        raise HoneError(f"{path}: the library is cut short; copy or build it again")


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
        with path.open("rb") as file:
            _check_is_whole(path, file.read(64), os.fstat(file.fileno()).st_size)
            file.seek(0)
            # The loader knows a library by its name and its inode. This open file gives it a name
            # of its own, and a copy an inode, so a file that was replaced is loaded anew.
            self._file = os.dup(file.fileno()) if shared else os.memfd_create(path.name[:200])
            if not shared:
                with open(self._file, "wb", closefd=False) as copy:
                    shutil.copyfileobj(file, copy, 1 << 20)
        self._options = Options(ctypes.sizeof(Options), threads, not spin)
        # Taking from and adding to a list are atomic, and unlike a lock they survive a fork.
        self._idle: list[Context] = []
        self._code: ctypes.CDLL | None = None
        name = f"/proc/self/fd/{self._file}"
        try:
            self._code = ctypes.CDLL(name)
            self._code.hone_model.restype = POINTER(Interface)
            self.interface: Interface = self._code.hone_model().contents
            if self.interface.abi_version != 1:
                raise HoneError("it is from a newer Hone; upgrade the hone-tuner package")
            self.give_back(self.take())
        except (OSError, AttributeError, HoneError) as error:
            self.close()
            cause = str(error).removeprefix(f"{name}: ")
            # So the loader reports a library for another architecture.
            cause = "it is for another kind of CPU" if "No such file" in cause else cause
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
        if self._code is not None:
            ctypes.CDLL(None).dlclose(c_void_p(self._code._handle))
        os.close(self._file)
