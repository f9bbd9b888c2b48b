"""Runs the built program as its users do."""

import json
import os
import subprocess

import pytest

from paths import HONE, ROOT


class Hone:
    """The program, in a folder and with a cache of its own."""

    path = HONE

    def __init__(self, folder):
        self.folder = folder
        self.cache = folder / "cache.db"
        self.environment = {**os.environ, "HONE": str(self.path), "HONE_CACHE": str(self.cache)}
        self._started = []

    def start(self, *arguments, **options):
        """Starts it with piped text output. It is killed when the test ends."""
        defaults = {"cwd": self.folder, "env": self.environment, "text": True}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen([self.path, *map(str, arguments)], **defaults | pipes | options)
        self._started.append(process)
        return process

    def __call__(self, *arguments, status=0, **options):
        """Runs it, and checks its exit status unless that is None."""
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate(timeout=300)
        assert status in (None, process.returncode), f"exit status {process.returncode}: {stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
            process.wait()


@pytest.fixture
def hone(tmp_path):
    with Hone(tmp_path) as program:
        yield program


@pytest.fixture(scope="module")
def module_hone(tmp_path_factory):
    """For what the tests of one file share."""
    with Hone(tmp_path_factory.mktemp("shared")) as program:
        yield program


@pytest.fixture
def python_environment(hone, monkeypatch):
    """The package, here and in child processes, uses the test's program and cache."""
    monkeypatch.setenv("HONE", str(hone.path))
    monkeypatch.setenv("HONE_CACHE", str(hone.cache))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
