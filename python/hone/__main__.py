"""python -m hone compare MODEL.onnx, and python -m hone run SCRIPT.py."""

import argparse
import atexit
import builtins
import importlib.util
import os
import sys
import types
from pathlib import Path
from typing import Any

from hone import _compare
from hone._patch import Patch, patch_onnxruntime
from hone._program import note


def _report(patch: Patch, process: int) -> None:
    if os.getpid() == process:  # and not a child that it forked
        taken = sum(session.on_hone for session in patch.sessions)
        note(f"Hone took {taken} of {len(patch.sessions)} ONNX Runtime sessions")


def _code_of_script(module: types.ModuleType) -> types.CodeType:
    module.__file__ = os.path.abspath(sys.argv[0])
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
    return compile(Path(module.__file__).read_bytes(), module.__file__, "exec")


def _code_of_module(module: types.ModuleType, parser: argparse.ArgumentParser) -> Any:
    name = sys.argv[0]
    spec = importlib.util.find_spec(name)
    if spec and spec.submodule_search_locations is not None:
        spec = importlib.util.find_spec(f"{name}.__main__")
    if spec is None:
        parser.error(f"there is no module {name} to run")
    loader: Any = spec.loader
    module.__spec__, module.__package__, module.__loader__ = spec, spec.parent, loader
    module.__file__ = sys.argv[0] = spec.origin or name
    return loader.get_code(spec.name)


def _run(arguments: argparse.Namespace, parser: argparse.ArgumentParser) -> None:
    words = arguments.words
    if not words:
        parser.error("name a script, or a module after -m")
    if not arguments.module and not os.path.isfile(words[0]):
        parser.error(f"there is no file {words[0]}")
    try:
        patch = patch_onnxruntime(budget=arguments.budget, threads=arguments.threads)
    except ModuleNotFoundError as error:
        parser.error(f"the program's own packages must be installed here: {error}")
    atexit.register(_report, patch, os.getpid())
    sys.argv = words
    # Unlike with runpy, the module stays __main__ for threads that outlive its last line.
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__dict__["__builtins__"] = builtins
    exec(
        _code_of_module(module, parser) if arguments.module else _code_of_script(module),
        vars(module),
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m hone")
    commands = parser.add_subparsers(dest="command", required=True)
    _compare.add_arguments(
        commands.add_parser("compare", help="time Hone beside ONNX Runtime and OpenVINO")
    )
    run = commands.add_parser("run", help="run a program, with its ONNX Runtime sessions on Hone")
    run.add_argument("--budget", help="tune each model for this long, the first time")
    run.add_argument("--threads", type=int, help="default: as the program asks")
    run.add_argument("-m", dest="module", action="store_true", help="it is a module's name")
    run.add_argument("words", nargs=argparse.REMAINDER, metavar="SCRIPT [ARGUMENT...]")
    arguments = parser.parse_args()
    if arguments.command == "compare":
        return _compare.main(arguments)
    _run(arguments, run)
    return 0


if __name__ == "__main__":
    sys.exit(main())
