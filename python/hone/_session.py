"""ONNX Runtime's session interface, on Hone."""

import functools
import os
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hone import _build
from hone._binding import IOBinding
from hone._errors import like_onnxruntime
from hone._labels import label_decoder, labelled_type
from hone._model import Array, Model, StrPath, load
from hone._native import HoneError
from hone._store import DEFAULT_LIMIT, Store

PROVIDER = "CPUExecutionProvider"
_ONNX_NAMES = {"float32": "float", "float64": "double"}
_NO_VERSION = 2**63 - 1  # as in ONNX Runtime


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str = ""
    domain: str = ""
    version: int = _NO_VERSION
    description: str = ""
    graph_name: str = ""
    graph_description: str = ""
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


class SessionOptions:
    """For programs without ONNX Runtime. Any of its other attributes may be set, to no effect."""

    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        self._entries: dict[str, str] = {}

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f'the options have no entry "{key}"')
        return self._entries[key]


class RunOptions:
    """Likewise. With `terminate`, no run starts."""

    terminate = False


def _node_args(ports: list[dict[str, Any]]) -> list[NodeArg]:
    def size(port: dict[str, Any], axis: int) -> int | str | None:
        value = port["shape"][axis]
        if value == -1:  # in a library's info
            return port["dim_names"][axis] or None
        return None if value == "?" else value

    return [
        NodeArg(
            port["name"],
            f"tensor({_ONNX_NAMES.get(port['dtype'], port['dtype'])})",
            [size(port, axis) for axis in range(len(port["shape"]))],
        )
        for port in ports
    ]


def _may_spin(options: Any) -> bool:
    try:
        return options.get_session_config_entry("session.intra_op.allow_spinning") != "0"
    except (AttributeError, RuntimeError):
        return True


def model_source(given: Any) -> Path | bytes:
    if isinstance(given, str | os.PathLike):
        return Path(given).absolute()
    if hasattr(given, "SerializeToString"):
        return given.SerializeToString()
    if isinstance(given, bytes | bytearray | memoryview):
        return bytes(given)
    raise TypeError(f"expected a path or the bytes of a model, not {type(given).__name__}")


def _is_library(source: Path | bytes) -> bool:
    if isinstance(source, bytes):
        return False
    if source.is_file():
        with source.open("rb") as file:
            return file.read(4) == b"\x7fELF"
    return source.is_dir() and any(source.rglob("*.so"))


@functools.cache
def _async_threads(process: int) -> ThreadPoolExecutor:
    """By process, since a fork leaves the threads behind. Each run may already use every core."""
    return ThreadPoolExecutor(2, thread_name_prefix="hone-run")


def start_async(
    run: Callable[[], Any], callback: Callable[[Any, Any, str], None], user_data: Any
) -> None:
    def work() -> None:
        try:
            results, problem = run(), ""
        except Exception as error:  # The callback is the only one who can hear of it.
            results, problem = [], str(error)
        try:
            callback(results, user_data, problem)
        except Exception:  # or else the executor would hide it
            traceback.print_exc()

    _async_threads(os.getpid()).submit(work)


class InferenceSession:
    """Stands in for onnxruntime.InferenceSession, on a model or on a library that Hone built.

    It compiles one library for all sizes, and keeps it for later processes. It uses the best
    schedules in the cache, and searches only if given a budget.
    """

    def __init__(
        self,
        path_or_bytes: StrPath | bytes,
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        *,
        dims: Mapping[str, _build.Size] | None = None,
        typical: Mapping[str, int | Sequence[int]] | None = None,
        budget: str | float | None = None,
        threads: int | None = None,
        cache: StrPath | None = None,
        store_bytes: int = DEFAULT_LIMIT,
        disabled_optimizers: Any = None,
    ) -> None:
        self._options = SessionOptions() if sess_options is None else sess_options
        self._threads = threads or getattr(self._options, "intra_op_num_threads", 0) or None
        if self._threads is not None and self._threads < 0:  # Some callers mean the default.
            self._threads = None
        self._build_options = _build.BuildOptions(dims=dims, typical=typical, threads=self._threads)
        self._budget = None if budget is None else str(budget)
        self._overriding: dict[frozenset[str], Model] = {}
        source = model_source(path_or_bytes)
        try:
            if _is_library(source):
                assert isinstance(source, Path)
                self._open_library(source)
            else:
                self._store = Store(cache, store_bytes)
                self._source = self._store.identify(source)
                self._facts = self._source.facts
                self._model = self._built({})
        except (FileNotFoundError, NotADirectoryError) as error:
            missing = ValueError(f"{error.filename}: there is no such file")
            raise like_onnxruntime("NoSuchFile", missing) from None
        except (ValueError, HoneError) as error:
            is_model = "_facts" in vars(self) or isinstance(error, HoneError)
            raise like_onnxruntime("Fail" if is_model else "InvalidProtobuf", error) from None
        self._run = self._model._run
        self._places = {tensor.name: k for k, tensor in enumerate(self._model.outputs)}
        self._labelled = {
            k: port for k, port in enumerate(self._model.info["outputs"]) if "class_labels" in port
        }
        self._decoders = {port["name"]: label_decoder(port) for port in self._labelled.values()}
        self._overridable = {arg.name: arg for arg in self.get_overridable_initializers()}

    def _open_library(self, path: Path) -> None:
        if self._budget or self._build_options.get("dims") or self._build_options.get("typical"):
            raise TypeError(f"{path} is built already, so it takes no dims, typical or budget")
        self._model = load(path, threads=self._threads, spin=_may_spin(self._options))
        self._facts = self._model.info

    def _built(self, shapes: Mapping[str, Sequence[_build.Size]]) -> Model:
        options = self._build_options | _build.BuildOptions(shapes=shapes)
        flags = _build.build_flags(options, Path())  # None of these options needs a file.

        def load_stored(path: Path) -> Model:
            return load(path, threads=self._threads, spin=_may_spin(self._options), shared=True)

        return self._store.model(self._source, flags, self._budget, load_stored)

    def _model_for(self, feed: Mapping[str, Any]) -> Model:
        """Initializers are folded into a library, so overriding some takes another."""
        names = frozenset(feed.keys() & self._overridable.keys())
        if names and names not in self._overriding:
            shapes = {
                name: [n if isinstance(n, int) else "1.." for n in self._overridable[name].shape]
                for name in sorted(names)
            }
            self._overriding[names] = self._built(shapes)
        return self._overriding[names] if names else self._model

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """Gives the named outputs, or all of them. A ZipMap's is a list of dictionaries."""
        try:
            if run_options is not None and run_options.terminate:
                raise HoneError("the run's options say to terminate")
            results = self._run(input_feed) or self._model_for(input_feed)._results(input_feed)
        except (TypeError, ValueError) as error:
            raise like_onnxruntime("InvalidArgument", error) from None
        except HoneError as error:
            raise like_onnxruntime("Fail", error) from None
        if output_names:
            results = self._chosen(output_names, results)
        if self._decoders:
            for k, name in enumerate(output_names or self._places):
                if decode := self._decoders.get(name):
                    results[k] = decode(results[k])
        return results

    def _chosen(self, names: Sequence[str], results: list[Array]) -> list[Array]:
        try:
            return [results[self._places[name]] for name in names]
        except KeyError as error:
            problem = f'no output is named "{error.args[0]}"; they are {", ".join(self._places)}'
            raise like_onnxruntime("InvalidArgument", ValueError(problem)) from None

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], None],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Another thread calls back with the outputs, `user_data`, and "" or what went wrong."""
        feed = dict(input_feed)
        start_async(lambda: self.run(output_names, feed, run_options), callback, user_data)

    def io_binding(self) -> IOBinding:
        return IOBinding()

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        iobinding._run(lambda names, feed: self.run(names, feed, run_options))

    def get_inputs(self) -> list[NodeArg]:
        return _node_args(self._facts["inputs"])

    def get_outputs(self) -> list[NodeArg]:
        args = _node_args(self._facts["outputs"])
        for k, port in self._labelled.items():
            shape = [] if port.get("zipmap") else args[k].shape
            args[k] = NodeArg(args[k].name, labelled_type(port), shape)
        return args

    def get_overridable_initializers(self) -> list[NodeArg]:
        return _node_args(self._facts.get("overridable_inputs", []))

    def get_modelmeta(self) -> ModelMetadata:
        """Empty for a library, which does not keep it."""
        fields = dict(self._facts.get("metadata", {}))
        custom = dict(fields.pop("custom", {}))
        known = {name: value for name, value in fields.items() if value is not None}
        return ModelMetadata(custom_metadata_map=custom, **known)

    def get_session_options(self) -> Any:
        return self._options

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        """It stays on the CPU, as ONNX Runtime does when it lacks the providers."""

    def enable_fallback(self) -> None:
        """There is no other provider to fall back from."""

    def disable_fallback(self) -> None:
        """There is no other provider to fall back from."""
