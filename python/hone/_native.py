"""Loads a Hone library into this process."""

import ctypes
import json
import os
import secrets
import shutil
import weakref
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int32, c_int64, c_void_p
from pathlib import Path
from typing import Any, BinaryIO

from hone._files import memory_file, stamp

_ST_NOEXEC = 8  # Not every build of Python has the name.
MISTAKES = (1, 2, 3)  # HONE_BAD_ARGUMENT, HONE_BAD_SHAPE and HONE_BAD_INDEX


class HoneError(RuntimeError):
    """A library cannot be built, loaded or run."""


class Interface(ctypes.Structure):
    """HoneModel. An older library's ends sooner."""

    _fields_ = (
        ("abi_version", c_int32),
        ("struct_size", c_int32),
        ("num_inputs", c_int32),
        ("num_outputs", c_int32),
        ("inputs", c_void_p),
        ("outputs", c_void_p),
        ("info", c_char_p),
        ("create", CFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("destroy", CFUNCTYPE(None, c_void_p)),
        ("set_shapes", CFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("output_shape", CFUNCTYPE(POINTER(c_int64), c_void_p, c_int32)),
        ("run", c_void_p),
        ("profile", c_void_p),
        ("last_error", CFUNCTYPE(c_char_p, c_void_p)),
        ("output_data", CFUNCTYPE(c_void_p, c_void_p, c_int32)),
        ("run_device", CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_void_p)),
        ("reset_state", CFUNCTYPE(c_int, c_void_p)),
        ("num_states", c_int64),
        ("states", c_void_p),
        ("state_shape", CFUNCTYPE(POINTER(c_int64), c_void_p, c_int32)),
        ("get_state", CFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("set_state", CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)),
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


class Library:
    """It stays loaded as long as this object lives."""

    def __init__(self, path: Path, *, shared: bool) -> None:
        code = _load_code(path, shared)
        # At exit, a daemon thread may still be inside the library.
        weakref.finalize(self, ctypes.CDLL(None).dlclose, c_void_p(code._handle)).atexit = False
        if not hasattr(code, "hone_model"):
            raise HoneError(f"{path}: cannot load the library: it has no symbol hone_model")
        code.hone_model.restype = POINTER(Interface)
        header = code.hone_model().contents
        if header.abi_version != 1:
            raise HoneError(f"{path}: it is from a newer Hone; upgrade the package")
        self.address = ctypes.addressof(header)
        self.info: dict[str, Any] = json.loads(header.info)
