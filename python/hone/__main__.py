"""python -m hone compare MODEL.onnx, and python -m hone run SCRIPT.py."""

import argparse
import atexit
import os
import runpy
import sys

from hone import _compare
from hone._patch import Patch, patch_onnxruntime
from hone._program import note


def _report(patch: Patch, process: int) -> None:
    if os.getpid() == process:  # and not a child that it forked
        taken = sum(session.on_hone for session in patch.sessions)
        note(f"Hone took {taken} of {len(patch.sessions)} ONNX Runtime sessions")


def _run(arguments: argparse.Namespace, parser: argparse.ArgumentParser) -> None:
    words = arguments.words
    if not words:
        parser.error("name a script, or a module after -m")
    if not arguments.module and not os.path.exists(words[0]):
        parser.error(f"there is no file {words[0]}")
    try:
        patch = patch_onnxruntime(budget=arguments.budget, threads=arguments.threads)
    except ModuleNotFoundError as error:
        parser.error(f"the program's own packages must be installed here: {error}")
    atexit.register(_report, patch, os.getpid())
    sys.argv = words
    if arguments.module:
        runpy.run_module(words[0], run_name="__main__", alter_sys=True)
    else:
        if not sys.flags.safe_path:
            sys.path[0] = os.path.dirname(os.path.realpath(words[0]))
        runpy.run_path(words[0], run_name="__main__")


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
