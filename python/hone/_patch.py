"""Moves a program's ONNX Runtime sessions onto Hone, without a change to the program.

The methods of ONNX Runtime's own class are replaced, so that subclasses and names that were
imported earlier follow. A session that Hone took puts off its real initialisation until something
needs what only ONNX Runtime has.
"""

import functools
import inspect
import os
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from hone._binding import IOBinding
from hone._native import HoneError
from hone._program import note
from hone._session import PROVIDER, InferenceSession, model_source, start_async
from hone._store import name_of

_DELEGATED = (
    "disable_fallback",
    "enable_fallback",
    "get_inputs",
    "get_modelmeta",
    "get_outputs",
    "get_overridable_initializers",
    "get_provider_options",
    "get_providers",
    "io_binding",
)
# What these do to options cannot be read back, and Hone would not honour it.
_OPAQUE_OPTIONS = (
    "add_external_initializers",
    "add_external_initializers_from_files_in_memory",
    "add_initializer",
    "register_custom_ops_library",
)
# Azure's runs only its own operators, and ONNX Runtime lists it before the CPU's.
_PLAIN_PROVIDERS = {PROVIDER, "AzureExecutionProvider"}
# ONNX Runtime's own initialisation of a session, from a model.
_Start = Callable[[Any, Any], None]


@dataclass(frozen=True)
class SessionRecord:
    """Where one session went."""

    model: str
    on_hone: bool
    reason: str = ""


class _Taken:
    """Hone's side of an ONNX Runtime session."""

    def __init__(self, session: InferenceSession, start: _Start) -> None:
        self.session = session
        self._start: _Start | None = start
        self._lock = threading.RLock()

    def start_real(self, owner: Any, why: str) -> None:
        """Initialises ONNX Runtime's side, once."""
        with self._lock:
            start, self._start = self._start, None
            if start is None:
                return
            try:
                source = self.session._source
                model = source.as_it_was()
                note(f"{source.name} is also loaded in ONNX Runtime: {why}")
                start(owner, model)
            except BaseException:
                self._start = start
                raise


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


class Patch:
    """Undo it by `undo`, or use it in a `with` statement."""

    sessions: list[SessionRecord]
    """One for each session since, in order."""

    def __init__(self, options: dict[str, Any]) -> None:
        import onnxruntime

        self.sessions = []
        self._runtime = onnxruntime
        self._options = options
        self._is_active = True
        self._opaque: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        _put_off_state(onnxruntime.InferenceSession)
        self._replace_session_methods(onnxruntime.InferenceSession)
        _replace_bindings(onnxruntime.IOBinding)
        for name in _OPAQUE_OPTIONS:
            if hasattr(onnxruntime.SessionOptions, name):
                self._watch(onnxruntime.SessionOptions, name)

    def undo(self) -> None:
        """Later sessions are ONNX Runtime's. Those that Hone took stay with it."""
        self._is_active = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def _watch(self, kind: type, name: str) -> None:
        original = getattr(kind, name)

        def watched(options: Any, *arguments: Any, **named: Any) -> Any:
            self._opaque[options] = name
            return original(options, *arguments, **named)

        setattr(kind, name, watched)

    def _other_provider(self, providers: Any) -> str | None:
        names = [given if isinstance(given, str) else given[0] for given in providers or ()]
        available = set(self._runtime.get_available_providers()) - _PLAIN_PROVIDERS
        return next((name for name in names if name in available), None)

    def _check_request(self, options: Any, providers: Any) -> None:
        if other := self._other_provider(providers):
            raise ValueError(f"the program asks for {other}")
        if options is None:
            return
        if options in self._opaque:
            raise ValueError(f"its options use {self._opaque[options]}")
        if getattr(options, "has_providers", bool)():
            raise ValueError("its options name providers")
        for name in ("enable_profiling", "optimized_model_filepath"):
            if getattr(options, name):
                raise ValueError(f"its options set {name}")

    def _take(self, owner: Any, start: _Start, model: Any, options: Any, providers: Any) -> bool:
        if not isinstance(model, str | os.PathLike | bytes):
            return False
        source = model_source(model)
        name, is_path = name_of(source), isinstance(source, Path)
        try:
            self._check_request(options, providers)
            session = InferenceSession(source, options, **self._options)
        except (HoneError, OSError, ValueError) as error:
            reason = _first_line(error).removeprefix(
                f"{source}: " if isinstance(source, Path) else ""
            )
            self.sessions.append(SessionRecord(name, False, reason))
            note(f"{name} stays on ONNX Runtime: {reason}")
            return False
        self.sessions.append(SessionRecord(name, True))
        note(f"{name} runs on Hone")
        # Libraries such as optimum read these.
        owner._model_path = os.fspath(model) if is_path else None
        owner._model_bytes = None if is_path else source
        owner._sess_options = options or self._runtime.SessionOptions()
        owner._hone = _Taken(session, start)
        return True

    def _replace_session_methods(self, kind: Any) -> None:
        def replace(method: Callable[..., Any]) -> None:
            """The method gets Hone's side, and the original, after the session."""
            original = getattr(kind, method.__name__)

            @functools.wraps(original)
            def either(owner: Any, *arguments: Any, **named: Any) -> Any:
                taken = owner._hone
                if taken is None:
                    return original(owner, *arguments, **named)
                return method(owner, taken, original, *arguments, **named)

            setattr(kind, method.__name__, either)

        original_init = kind.__init__

        @functools.wraps(original_init)
        def initialise(
            owner: Any,
            path_or_bytes: Any,
            sess_options: Any = None,
            providers: Any = None,
            provider_options: Any = None,
            **named: Any,
        ) -> None:
            def start(session: Any, model: Any) -> None:
                original_init(session, model, sess_options, providers, provider_options, **named)

            if not (
                self._is_active and self._take(owner, start, path_or_bytes, sess_options, providers)
            ):
                start(owner, path_or_bytes)

        def set_providers(
            owner: Any,
            taken: _Taken,
            original: Any,
            providers: Any = None,
            provider_options: Any = None,
        ) -> None:
            if other := self._other_provider(providers):
                taken.start_real(owner, f"the program asks for {other}")
                owner._hone = None
                original(owner, providers, provider_options)

        kind.__init__ = initialise
        for method in (run, run_async, run_with_iobinding, set_providers):
            replace(method)
        for name in _DELEGATED:
            replace(_delegate(name))


def _put_off_state(kind: Any) -> None:
    """ONNX Runtime's own methods start its side when they look for their attributes."""
    methods = inspect.getmembers(kind, inspect.isfunction)
    state = {name for _, method in methods for name in method.__code__.co_names if name[0] == "_"}

    def missing(owner: Any, name: str) -> Any:
        if owner._hone is not None and name in state and not name.startswith("__"):
            owner._hone.start_real(owner, "the program uses a feature that Hone lacks")
        if name in vars(owner):
            return vars(owner)[name]
        raise AttributeError(f"'{type(owner).__name__}' object has no attribute '{name}'")

    kind._hone = None
    kind.__getattr__ = missing


def _replace_bindings(kind: Any) -> None:
    """Some programs make a binding from the class, and not by the session's `io_binding`."""

    def new(wanted: Any, session: Any = None, *_: Any, **__: Any) -> Any:
        is_taken = wanted is kind and getattr(session, "_hone", None) is not None
        return IOBinding() if is_taken else object.__new__(wanted)

    kind.__new__ = staticmethod(new)


def _delegate(name: str) -> Callable[..., Any]:
    def method(owner: Any, taken: _Taken, original: Any) -> Any:
        return getattr(taken.session, name)()

    method.__name__ = name
    return method


def run(
    owner: Any,
    taken: _Taken,
    original: Any,
    output_names: Any,
    input_feed: Any,
    run_options: Any = None,
) -> Any:
    try:
        return taken.session.run(output_names, input_feed, run_options)
    except (TypeError, ValueError) as error:
        # ONNX Runtime may take it, as it does an empty batch, or has its own error to give.
        try:
            taken.start_real(owner, _first_line(error))
        except ValueError as failure:
            raise error from failure
    return original(owner, output_names, input_feed, run_options)


def run_async(
    owner: Any,
    taken: _Taken,
    original: Any,
    output_names: Any,
    input_feed: Any,
    callback: Any,
    user_data: Any,
    run_options: Any = None,
) -> None:
    feed = dict(input_feed)
    start_async(lambda: owner.run(output_names, feed, run_options), callback, user_data)


def run_with_iobinding(
    owner: Any, taken: _Taken, original: Any, iobinding: Any, run_options: Any = None
) -> None:
    if isinstance(iobinding, IOBinding):
        iobinding._run(lambda names, feed: owner.run(names, feed, run_options))
    else:
        original(owner, iobinding, run_options)


_patch: Patch | None = None


def patch_onnxruntime(
    *,
    budget: str | float | None = None,
    threads: int | None = None,
    cache: str | os.PathLike[str] | None = None,
) -> Patch:
    """From now on, Hone runs the sessions of onnxruntime.InferenceSession that it can.

    Standard error gets a line for each. The options are those of hone.InferenceSession.
    """
    global _patch
    options = {"budget": budget, "threads": threads, "cache": cache}
    if _patch is None:
        _patch = Patch(options)
    _patch._options, _patch._is_active, _patch.sessions = options, True, []
    return _patch
