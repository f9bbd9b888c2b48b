"""ONNX Runtime's session interface, on Hone."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hone import _build, _program
from hone._export import onnx_file
from hone._files import check_unchanged, copy_model, stamp
from hone._model import Array, Model, StrPath, as_array

_ONNX_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


def _node_args(ports: list[dict[str, Any]]) -> list[NodeArg]:
    return [
        NodeArg(
            port["name"],
            f"tensor({_ONNX_NAMES.get(port['dtype'], port['dtype'])})",
            [None if size == "?" else size for size in port["shape"]],
        )
        for port in ports
    ]


def _remove_if_owner(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked child's exit must not take the parent's model.
        shutil.rmtree(folder, ignore_errors=True)


class InferenceSession:
    """Stands in for onnxruntime.InferenceSession.

    It builds from the cache, and searches only if given a budget. One library serves the symbolic
    sizes that have ranges in `dims`, and it builds anew for each value of any other. Of ONNX
    Runtime's options it reads intra_op_num_threads, and it ignores providers.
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
    ) -> None:
        folder = tempfile.mkdtemp(prefix="hone-")
        weakref.finalize(self, _remove_if_owner, folder, os.getpid())
        self._path = onnx_file(path_or_bytes, None, Path(folder))
        source, before = self._path, stamp(self._path)
        self._budget = budget
        self._dims = dict(dims or {})
        threads = threads or getattr(sess_options, "intra_op_num_threads", 0) or None
        self._options = _build.BuildOptions(
            dims=dims, typical=typical, threads=threads, cache=cache
        )
        self._models: dict[str, Model] = {}
        facts = _program.run(["inspect", str(self._path), *_program.flags({"cache": cache})])
        self._inputs = _node_args(facts["inputs"])
        self._outputs = _node_args(facts["outputs"])
        self._unbound = [
            arg
            for arg in self._inputs
            if not all(isinstance(size, int) or size in self._dims for size in arg.shape)
        ]
        if facts["unsupported"]:
            raise ValueError(facts["obstacle"])
        if not self._unbound:
            self._model_for({})
        elif source.parent != Path(folder):
            # Later builds must see this model, whatever becomes of its files.
            self._path = copy_model(source, facts["side_files"], Path(folder))
        check_unchanged(source, before)

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    def _shape_of(self, arg: NodeArg, feed: Mapping[str, Any]) -> list[_build.Size]:
        if arg.name not in feed:
            names = ", ".join(arg.name for arg in self._inputs)
            raise ValueError(f'input "{arg.name}" is missing; the inputs are {names}')
        shape: list[_build.Size] = list(as_array(feed[arg.name]).shape)
        for axis, size in enumerate(arg.shape[: len(shape)]):
            if isinstance(size, str) and size in self._dims:
                shape[axis] = self._dims[size]
        return shape

    def _model_for(self, feed: Mapping[str, Any]) -> Model:
        shapes = {arg.name: self._shape_of(arg, feed) for arg in self._unbound}
        key = repr(shapes)
        if key not in self._models:
            options = self._options | _build.BuildOptions(shapes=shapes)
            if self._budget is None:
                self._models[key] = _build.compile(self._path, **options)
            else:
                self._models[key] = _build.tune(self._path, budget=self._budget, **options)
        return self._models[key]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Array]:
        """Gives the named outputs, or all of them."""
        known = [arg.name for arg in self._outputs]
        for name in output_names or ():
            if name not in known:
                raise ValueError(f'no output is named "{name}"; the outputs are {", ".join(known)}')
        results = self._model_for(input_feed).run(input_feed)
        return [results[name] for name in output_names or known]
