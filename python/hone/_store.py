"""Keeps built libraries by content, beside the cache, so that a later process only loads them.

A library is built under the lock and renamed into place. The small JSON files need no lock, since a
reader ignores one that is incomplete. Any file may vanish at any time.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import shutil
import stat
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from hone import _program
from hone._files import Stamp, check_unchanged, stamp
from hone._model import Model, StrPath
from hone._native import HoneError

DEFAULT_LIMIT = 4 << 30
_LEAST_BYTES = 64 << 10  # that a file counts for, which bounds the number of small ones
# A file may change again without a new time until the clock of its file system has moved on.
_SETTLED_NANOSECONDS = 2 * 10**9
_OWN_FILE = re.compile(r"[0-9a-f]{32}(-[0-9a-f]{32}\.so|\.json)")


def _key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def _cache_path(given: StrPath | None) -> Path:
    """As the program finds it."""
    if path := given or os.environ.get("HONE_CACHE"):
        return Path(path).absolute()
    home = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (home if home.is_absolute() else Path.home() / ".cache") / "hone/cache.db"


def _machine() -> list[object]:
    """What the default target and threads follow. A home folder may serve several machines."""
    traits: list[object] = [len(os.sched_getaffinity(0))]
    with open("/proc/cpuinfo") as lines:
        for line in iter(lines.readline, ""):
            if not line.strip():
                break
            if line.startswith(("model", "flags", "cache size", "Features", "CPU part")):
                traits.append(line)
    with contextlib.suppress(OSError):
        traits.append(Path("/sys/fs/cgroup/cpu.max").read_text())
    return traits


def _private_folder(folder: Path) -> None:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    facts = folder.stat()
    if facts.st_uid != os.geteuid() or facts.st_mode & 0o022:
        raise PermissionError("other users could put code there")


class Source:
    """One version of a model's files."""

    digests: list[str]
    facts: dict[str, Any]
    """What `hone inspect --brief` says."""

    def __init__(self, model: Path | bytes) -> None:
        self.name = name_of(model)
        self.stamps: dict[Path, Stamp | None] = {}
        self._model = model
        if isinstance(model, Path):
            # Models are often loaded from a temporary file, which is gone when it is needed again.
            self._descriptor = os.open(model, os.O_RDONLY | os.O_NONBLOCK)
            weakref.finalize(self, os.close, self._descriptor)
            self.stamps[model] = stamp(self._descriptor)

    def as_it_was(self) -> Path | bytes:
        """Its path while the files are unchanged, and its bytes once the file is unlinked."""
        changed = [path for path, before in self.stamps.items() if stamp(path) != before]
        if not changed:
            return self._model
        if len(self.stamps) > 1 or stamp(self._descriptor) != self.stamps[changed[0]]:
            raise ValueError(f"{changed[0]}: it has changed since the session first read it")
        return Path(f"/proc/self/fd/{self._descriptor}").read_bytes()


def name_of(model: Path | bytes) -> str:
    return model.name if isinstance(model, Path) else f"a model of {len(model):,} bytes"


class Store:
    def __init__(self, cache: StrPath | None, limit: int = DEFAULT_LIMIT) -> None:
        self._limit = limit
        program = _program.find_program()
        self._version = [os.path.realpath(program), stamp(Path(program))]
        self._cache: Path | None = None
        self._folder: Path | None = None
        try:
            self._cache = _cache_path(cache)
            folder = Path(f"{self._cache}-libraries")
            _private_folder(folder)
            self._folder = folder
        except (OSError, RuntimeError) as error:  # The second is for a user without a home.
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        _program.note(
            f"cannot keep libraries beside {self._cache or 'the cache'} ({error}), so each start "
            "compiles; set HONE_CACHE to a file in a folder of yours"
        )
        self._folder = None

    @contextlib.contextmanager
    def _workplace(self) -> Iterator[Path]:
        """A scratch folder, with the store locked against other threads and processes."""
        with contextlib.ExitStack() as stack:
            try:
                if self._folder:
                    _private_folder(self._folder)
                    lock = stack.enter_context(open(self._folder / "lock", "w"))
                    fcntl.flock(lock, fcntl.LOCK_EX)
                    # A child that was forked meanwhile would keep a lock that is only closed.
                    stack.callback(fcntl.flock, lock, fcntl.LOCK_UN)
                    for abandoned in self._folder.glob("building-*"):
                        shutil.rmtree(abandoned, ignore_errors=True)
            except OSError as error:
                self._give_up(error)
            scratch = tempfile.TemporaryDirectory(prefix="building-", dir=self._folder)
            yield Path(stack.enter_context(scratch))

    def _remembered(self, key: str, work_out: Callable[[], Any]) -> Any:
        if self._folder is None:
            return work_out()
        path = self._folder / f"{key}.json"
        with contextlib.suppress(OSError, ValueError):
            value = json.loads(path.read_bytes())
            _mark_used(path)
            return value
        value = work_out()
        # Losing this costs only time.
        with contextlib.suppress(OSError):
            path.write_text(json.dumps(value))
            self._trim(path)
        return value

    def _digest(self, path: Path) -> str:
        def read() -> str:
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()

        facts = path.stat()
        if not stat.S_ISREG(facts.st_mode):
            raise ValueError(f"{path}: not a regular file")
        if time.time_ns() - facts.st_ctime_ns < _SETTLED_NANOSECONDS:
            return read()
        times = (facts.st_mtime_ns, facts.st_ctime_ns)
        key = _key(os.path.realpath(path), facts.st_ino, facts.st_size, times)
        return self._remembered(key, lambda: {"sha256": read()})["sha256"]

    def identify(self, model: Path | bytes) -> Source:
        """Reads a file only if it has changed since it was last seen."""
        source = Source(model)
        digest = (
            self._digest(model) if isinstance(model, Path) else hashlib.sha256(model).hexdigest()
        )
        for path, before in source.stamps.items():
            check_unchanged(path, before)

        def inspect() -> dict[str, Any]:
            with tempfile.TemporaryDirectory(prefix="hone-") as folder:
                return _run_on(source, ["inspect", "--brief"], Path(folder))

        source.facts = self._remembered(_key(digest, self._version), inspect)
        source.digests = [digest]
        for name in source.facts["side_files"]:
            if not isinstance(model, Path):
                raise ValueError(f'the model has weights in the file "{name}"; give its path')
            path = model.parent / name
            source.stamps[path] = stamp(path)
            if source.stamps[path] is None:
                raise ValueError(f'{model}: the file "{name}" is missing from the model\'s folder')
            source.digests.append(self._digest(path))
        return source

    def _tuning_state(self) -> str:
        """Changes with anything that the cache learns."""
        log = stamp(Path(f"{self._cache}-wal"))
        return _key(self._cache and stamp(self._cache), log if log and log[1] > 0 else None)

    def model(
        self,
        source: Source,
        flags: Sequence[str],
        budget: str | None,
        load: Callable[[Path], Model],
    ) -> Model:
        """Builds it unless the store has it with the cache's latest schedules.

        With a budget, the first build tunes.
        """
        key = _key(source.digests, list(flags), budget, self._version, _machine())

        def stored() -> Model | None:
            if self._folder is None:
                return None
            path = self._folder / f"{key}-{self._tuning_state()}.so"
            try:
                model = load(path)
            except (FileNotFoundError, HoneError):
                return None
            _mark_used(path)
            return model

        if model := stored():
            return model
        with self._workplace() as scratch:
            if model := stored():
                return model
            outdated = list(self._folder.glob(f"{key}-*.so")) if self._folder else []
            state = self._tuning_state()
            built = self._build(source, flags, None if outdated else budget, scratch)
            model = load(built)
            if self._folder:
                if budget and not outdated:
                    state = self._tuning_state()
                for path in outdated:
                    path.unlink(missing_ok=True)
                self._trim(built.rename(self._folder / f"{key}-{state}.so"))
            return model

    def _build(
        self, source: Source, flags: Sequence[str], budget: str | None, scratch: Path
    ) -> Path:
        if not source.facts["unsupported"]:  # or else the program refuses it at once
            _program.note(f"{'tuning' if budget else 'compiling'} {source.name}")
        words = ["tune", f"--budget={budget}"] if budget else ["compile"]
        output = scratch / "model.so"
        _run_on(
            source,
            [*words, *flags, *_program.flags({"output": output, "cache": self._cache})],
            scratch,
        )
        return output

    def _trim(self, newest: Path) -> None:
        """Removes what was used longest ago. A library that is loaded outlives its file."""
        files = []
        for entry in os.scandir(newest.parent):
            with contextlib.suppress(FileNotFoundError):
                if _OWN_FILE.fullmatch(entry.name):
                    facts = entry.stat()
                    files.append(
                        (entry.name == newest.name, facts.st_mtime_ns, facts.st_size, entry.path)
                    )
        room = self._limit
        for is_newest, _, size, path in sorted(files, reverse=True):
            room -= max(size, _LEAST_BYTES)
            if room < 0 and not is_newest:
                Path(path).unlink(missing_ok=True)


def _mark_used(path: Path) -> None:
    with contextlib.suppress(OSError):  # The store may be part of a read-only image.
        os.utime(path)


def _run_on(source: Source, words: list[str], scratch: Path) -> dict[str, Any]:
    """Runs the program on this very version of the model."""
    model = source.as_it_was()
    if isinstance(model, bytes):
        (scratch / "model.onnx").write_bytes(model)
        return _program.run([*words, str(scratch / "model.onnx")])
    report = _program.run([*words, str(model)])
    for path, before in source.stamps.items():
        check_unchanged(path, before)
    return report
