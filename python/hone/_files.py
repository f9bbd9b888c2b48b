"""Private copies of files that may be overwritten while they are in use."""

import ctypes
import os
import platform
from pathlib import Path
from typing import BinaryIO

# By number: conda's Python lacks os.memfd_create, and so does glibc before 2.27.
_MEMFD_CREATE = {"x86_64": 319, "aarch64": 279}
_MFD_CLOEXEC = 1

Stamp = tuple[int, int, int]


def stamp(file: Path | int) -> Stamp | None:
    """Differs once the file has been written to or replaced. None if there is none."""
    try:
        facts = os.stat(file)
    except OSError:
        return None
    return facts.st_ino, facts.st_size, facts.st_mtime_ns


def memory_file(name: str) -> BinaryIO:
    """A new file that is in no folder, and whose code may be run."""
    number = _MEMFD_CREATE.get(platform.machine())
    if number is None:
        raise OSError(f"Hone's libraries do not run on {platform.machine()}")
    syscall = ctypes.CDLL(None, use_errno=True).syscall
    descriptor = syscall(ctypes.c_long(number), os.fsencode(name)[:200], _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return open(descriptor, "w+b")


def check_unchanged(path: Path, before: Stamp | None) -> None:
    if stamp(path) != before:
        raise ValueError(f"{path}: it changed while it was being read; try again")
