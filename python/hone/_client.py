"""Jobs on a Hone server."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hone import _build, _program
from hone._export import onnx_file
from hone._model import StrPath


class Client:
    """Submits and follows jobs through the `hone` program. Results are its JSON objects."""

    def __init__(
        self,
        server: str,
        *,
        token_file: StrPath | None = None,
        tls_ca: StrPath | None = None,
        insecure: bool = False,
    ) -> None:
        self._flags = _program.flags(
            {"server": server, "token_file": token_file, "tls_ca": tls_ca, "insecure": insecure}
        )

    def _run(self, *words: str, progress: bool = False, **options: Any) -> dict[str, Any]:
        return _program.run([*words, *_program.flags(options), *self._flags], progress=progress)

    def submit(
        self,
        model: Any,
        example_inputs: Any = None,
        *,
        name: str = "model",
        devices: Sequence[str] = (),
        budget: str | float | None = None,
        trials: int | None = None,
        seed: int | None = None,
        priority: int | None = None,
        dims: Mapping[str, _build.Size] | None = None,
        shapes: Mapping[str, Sequence[_build.Size]] | None = None,
        typical: Mapping[str, int | Sequence[int]] | None = None,
        constants: Mapping[str, Any] | None = None,
        state: _build.State | None = None,
        samples: _build.Samples | None = None,
        precision: str | None = None,
        max_error: float | None = None,
        outputs: Sequence[str] | None = None,
        dynamic_shapes: Any = None,
    ) -> str:
        """Uploads what hone.tune takes, and gives the job's id. By default all classes tune it."""
        options = _build.BuildOptions(dims=dims, shapes=shapes, typical=typical, name=name)
        options |= _build.BuildOptions(constants=constants, samples=samples, outputs=outputs)
        options |= _build.BuildOptions(precision=precision, max_error=max_error, state=state)
        limits = {"budget": budget, "trials": trials, "seed": seed, "priority": priority}
        words = _program.flags({**limits, "device": _build.names(devices)})
        with tempfile.TemporaryDirectory(prefix="hone-") as folder:
            words += _build.build_flags(options, Path(folder))
            source = onnx_file(model, example_inputs, Path(folder), dynamic_shapes)
            words.append(f"--output={folder}/{{device}}/model.so")
            return str(self._run("tune", str(source), *words, detach=True)["job"])

    def wait(self, job: str, *, progress: bool = True) -> dict[str, Any]:
        """Follows the job to its end, and raises if it did not succeed."""
        return self._run("jobs", "watch", job, progress=progress)

    def fetch(self, job: str, folder: StrPath, *, device: str | None = None) -> Path:
        """Writes each class's library under the folder, from which hone.load picks."""
        self._run("jobs", "fetch", job, output=Path(folder, "{device}/model.so"), device=device)
        return Path(folder)

    def show(self, job: str) -> dict[str, Any]:
        return self._run("jobs", "show", job)

    def cancel(self, job: str, *, keep_best: bool = False) -> dict[str, Any]:
        return self._run("jobs", "cancel", job, keep_best=keep_best)

    def delete(self, job: str) -> None:
        """Removes a finished job and its files from the server."""
        self._run("jobs", "delete", job)

    def jobs(self, limit: int | None = None) -> list[dict[str, Any]]:
        """The newest first."""
        return self._run("jobs", "list", limit=limit)["jobs"]

    def devices(self) -> list[dict[str, Any]]:
        """The device classes, with their workers."""
        return self._run("devices")["classes"]
