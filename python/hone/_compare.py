"""python -m hone compare MODEL.onnx: Hone beside the runtimes that are installed."""

import argparse
import statistics
import sys
from pathlib import Path

import numpy as np

from hone import _build
from hone._labels import as_tensor
from hone._model import Array, Model, TensorInfo
from hone._native import HoneError
from hone._peers import PEERS, hone_runner, installed_peers
from hone._timing import paired_ratios, relative_error, time_in_turns

TIE = 0.02
TOLERANCE = 1e-4


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f'expected NAME=VALUE, not "{text}"')
    return name, value


def _made_up(tensor: TensorInfo, sizes: dict[str, int], random: np.random.Generator) -> Array:
    shape = tensor.shape_at(sizes)
    if tensor.dtype.kind == "f":
        return random.standard_normal(shape).astype(tensor.dtype)
    return np.ones(shape, tensor.dtype)  # valid as a mask and as nearly any index


def _sizes(model: Model, given: dict[str, Array]) -> dict[str, int]:
    """The values of the sizes with ranges: the given inputs', and else the main ones tuned for."""
    sizes: dict[str, int] = dict(model.info["points"][0]) if model.ranges else {}
    for tensor in model.inputs:
        shape = given[tensor.name].shape if tensor.name in given else ()
        sizes |= {
            name: n for name, n in zip(tensor.dim_names, shape, strict=False) if name in sizes
        }
    return sizes


def _read_array(file: str) -> Array:
    try:
        with open(file, "rb") as stream:
            return np.lib.format.read_array(stream)
    except (EOFError, ValueError) as error:
        raise ValueError(f"{file}: not a .npy file of numbers: {error}") from None


def add_arguments(compare: argparse.ArgumentParser) -> None:
    compare.add_argument("model", type=Path, metavar="MODEL.onnx")
    for flag, value, meaning in (
        ("--input", "NAME=FILE.npy", "an input; the rest are synthetic"),
        ("--dim", "NAME=SIZE", "bind a symbolic size, or give its range"),
        ("--typical", "NAME=A,B", "the usual values of a size with a range"),
        ("--shape", "INPUT=AxB", "give an input's whole shape"),
    ):
        compare.add_argument(
            flag, type=_pair, action="append", default=[], metavar=value, help=meaning
        )
    compare.add_argument("--budget", help="as for hone tune")
    compare.add_argument("--threads", type=int)
    compare.add_argument("--rounds", type=int, default=30, help="paired timings (default: 30)")


def _report(model: Model, path: Path, feed: dict[str, Array], rounds: int) -> None:
    threads = model.info["threads"]
    runners = {"hone": hone_runner(model, feed)}
    errors = {}
    results = runners["hone"]()
    for name in installed_peers():
        try:
            runner = PEERS[name](path, feed, threads, fix_sizes=not model.ranges)
            theirs = map(as_tensor, model.info["outputs"], runner())
            errors[name] = relative_error(results, list(theirs))
            runners[name] = runner
        except Exception as failure:  # Each runtime has its own kinds.
            print(f"{name} cannot run this model: {str(failure).strip()}", file=sys.stderr)
    if not errors:
        raise HoneError("no other runtime can run this model, so there is nothing to compare")
    seconds = time_in_turns(runners, rounds)
    print(f"{'runtime':12} {'ms':>9} {'Hone is':>9} {'error':>9}   (threads: {threads})")
    print(f"{'hone':12} {1e3 * statistics.median(seconds['hone']):9.3f}")
    verdicts = []
    for name, error in errors.items():
        ratio = statistics.median(paired_ratios(seconds[name], seconds["hone"]))
        print(f"{name:12} {1e3 * statistics.median(seconds[name]):9.3f} {ratio:8.2f}x {error:9.1e}")
        if abs(ratio - 1) < TIE:
            verdicts.append(f"Hone and {name} are about as fast.")
        elif ratio > 1:
            verdicts.append(f"Hone is {ratio:.2f}x as fast as {name}.")
        else:
            verdicts.append(f"Hone is slower: {name} is {1 / ratio:.2f}x as fast.")
        if not error <= TOLERANCE:
            verdicts.append(f"Hone's outputs differ from {name}'s by more than {TOLERANCE:g}.")
    print("\n".join(verdicts))


def main(arguments: argparse.Namespace) -> int:
    try:
        if arguments.rounds < 1:
            raise ValueError("--rounds must be at least 1")
        if not installed_peers():
            raise HoneError("there is nothing to compare with: pip install onnxruntime openvino")
        given = {name: _read_array(file) for name, file in arguments.input}
        shapes = {name: text.split("x") for name, text in arguments.shape}
        if not any(".." in text for _, text in arguments.dim + arguments.shape):
            shapes |= {name: list(map(str, array.shape)) for name, array in given.items()}
        model = _build.tune(
            arguments.model,
            budget=arguments.budget,
            threads=arguments.threads,
            dims=dict(arguments.dim),
            shapes=shapes,
            typical={name: text.split(",") for name, text in arguments.typical},
        )
        random = np.random.default_rng(0)
        sizes = _sizes(model, given)
        if sizes:
            print("At", ", ".join(f"{name}={size}" for name, size in sizes.items()))
        feed = {tensor.name: _made_up(tensor, sizes, random) for tensor in model.inputs} | given
        _report(model, arguments.model, feed, arguments.rounds)
    except (HoneError, OSError, TypeError, ValueError) as error:
        print(f"hone: {error}", file=sys.stderr)
        return 1 if isinstance(error, HoneError) else 2
    except KeyboardInterrupt:
        return 130
    return 0
