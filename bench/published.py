"""Compiles published files with no flags, and checks and times them beside ONNX Runtime.

Start it as bench/run published. It exits with status 1 if a file is refused or gives other results.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx

import hone
from hone import _program
from hone._model import Array
from hone._peers import PEERS, Runner, import_peer
from hone._timing import paired_ratios, relative_error, time_in_turns
from models import Feed
from published_files import FILES, Names, Published
from results import Row, markdown
from suite import ROOT, fetch

FAILURES = (ValueError, hone.HoneError)


def compile_file(path: Path, library: Path, flags: Sequence[str]) -> tuple[hone.Model, float]:
    """The library, built with an empty cache, and the seconds that took."""
    with tempfile.TemporaryDirectory() as folder:
        places = ["--output", str(library), "--cache", f"{folder}/cache.db"]
        start = time.monotonic()
        _program.run(["compile", str(path), *places, "--threads", "1", *flags])
        seconds = time.monotonic() - start
    return hone.load(library, threads=1), seconds


def runner(library: hone.Model, feed: Feed) -> Runner:
    """It allocates its outputs, as ONNX Runtime does."""
    return lambda: list(library.run(feed).values())


def peer_runner(path: Path, feed: Feed) -> Runner:
    """With the sizes left open, like Hone's."""
    return PEERS["onnxruntime"](path, feed, 1, fix_sizes=False)


def in_fixed_order(detections: list[Array]) -> list[Array]:
    """By label and then box, since rounding decides the order of nearly equal scores."""
    boxes = next(array for array in detections if array.ndim == 2)
    labels = next(array for array in detections if array.dtype.kind == "i")
    order = np.lexsort((boxes @ np.array([1, 2, 3, 5]), labels))
    return [array[order] for array in detections]


def inner_tensors(model: onnx.ModelProto, names: Names, feeds: Sequence[Feed]) -> list[Feed]:
    """Each request with ONNX Runtime's values for these tensors. The model gets their shapes."""
    exposed = onnx.ModelProto.FromString(model.SerializeToString())
    del exposed.graph.output[:]
    exposed.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    session = import_peer("onnxruntime").InferenceSession(exposed.SerializeToString())
    values = [feed | dict(zip(names, session.run(None, feed), strict=True)) for feed in feeds]
    del model.graph.value_info[:]
    for name in names:
        by_axis = zip(*(feed[name].shape for feed in values), strict=True)
        shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in by_axis]
        element = onnx.helper.np_dtype_to_tensor_dtype(values[0][name].dtype)
        model.graph.value_info.append(onnx.helper.make_tensor_value_info(name, element, shape))
    return values


def piece_errors(
    file: Published, path: Path, feeds: Sequence[Feed], arguments: argparse.Namespace
) -> Iterator[tuple[str, float]]:
    """Of the stable outputs, and of each part when it is given ONNX Runtime's inputs."""
    model = onnx.load(path)
    ends = {name for inputs, outputs in file.parts.values() for name in (*inputs, *outputs)}
    values = inner_tensors(model, sorted({*file.stable_outputs, *ends} - feeds[0].keys()), feeds)

    def largest_error(piece: Path, inputs: Names, outputs: Names, *flags: str) -> float:
        library, _ = compile_file(piece, arguments.out / "piece.so", [*flags, *arguments.flags])
        results = [library.run({name: known[name] for name in inputs}) for known in values]
        return max(
            relative_error([found[name] for name in outputs], [known[name] for name in outputs])
            for found, known in zip(results, values, strict=True)
        )

    cut = f"--outputs={','.join(file.stable_outputs)}"
    yield "before the parts", largest_error(path, list(feeds[0]), file.stable_outputs, cut)
    extractor = onnx.utils.Extractor(model)
    for name, (inputs, outputs) in file.parts.items():
        piece = arguments.out / "piece.onnx"
        onnx.save(extractor.extract_model(list(inputs), list(outputs)), piece)
        yield name, largest_error(piece, inputs, outputs)


def measure(file: Published, arguments: argparse.Namespace) -> Row:
    name = file.model.name
    path = fetch(file.model, arguments.models, "published_files.py")
    feeds = file.feeds(arguments.models)
    library, seconds = compile_file(path, arguments.out / f"{name}.so", arguments.flags)
    libraries = {"hone": library}
    if arguments.bounded:
        flags = [*file.bounds.split(), *arguments.flags]
        libraries["bounded"], _ = compile_file(path, arguments.out / f"{name}-bounded.so", flags)
    errors = dict(piece_errors(file, path, feeds, arguments)) if file.parts else {}
    requests = []
    for k, feed in enumerate(feeds):
        runners = {kind: runner(built, feed) for kind, built in libraries.items()}
        runners["onnxruntime"] = peer_runner(path, feed)
        if not file.parts:
            results = [runners[kind]() for kind in ("hone", "onnxruntime")]
            if file.detects:
                results = list(map(in_fixed_order, results))
            errors[f"request {k}"] = relative_error(*results)
        if arguments.rounds:
            times = time_in_turns(runners, arguments.rounds)
            ratios = {kind: paired_ratios(times[kind], times["hone"]) for kind in times}
            requests.append(
                {
                    "ms": {kind: 1e3 * statistics.median(times[kind]) for kind in times},
                    "speedup": {kind: statistics.median(ratios[kind]) for kind in times},
                }
            )
    return {"compile_seconds": seconds, "errors": errors, "requests": requests}


def speed_cells(rows: Sequence[Row]) -> dict[str, str]:
    """Geometric means, over each file's requests and then over the files."""
    timed = [row["requests"] for row in rows if row.get("requests")]
    if not timed:
        return {}
    mean = statistics.geometric_mean
    speedup = {
        kind: mean(mean(request["speedup"][kind] for request in requests) for requests in timed)
        for kind in timed[0][0]["speedup"]
    }
    cells = {"vs ONNX Runtime": f"{speedup['onnxruntime']:.2f}x"}
    if "bounded" in speedup:
        cells["Cost of open ranges"] = f"{1 / speedup['bounded'] - 1:+.1%}"
    return cells


def cells(row: Row) -> dict[str, str]:
    if "failure" in row:
        return {"Compile s": "refused" if row["is_refusal"] else "failed"}
    record = {
        "Compile s": f"{row['compile_seconds']:.1f}",
        "Error": f"{max(row['errors'].values()):.1e}",
    }
    if requests := row["requests"]:
        record["Hone ms"] = ", ".join(f"{request['ms']['hone']:.4g}" for request in requests)
        record["By request"] = ", ".join(f"{r['speedup']['onnxruntime']:.2f}x" for r in requests)
    return record | speed_cells([row])


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run published", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="FILE", help=f"default: {', '.join(FILES)}")
    add("--rounds", type=int, default=7, help="paired timings of a request, or 0 (default: 7)")
    add("--bounded", action="store_true", help="also time a library with bounded ranges")
    add("--flags", type=str.split, default=[], help="for hone, as in --flags='--target x86-64-v3'")
    add("--models", type=Path, default=ROOT / "build-bench/models", help="where models are kept")
    add("--out", type=Path, default=ROOT / "build-bench", help="for libraries and results")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in FILES]:
        parser.error(f"no file is named {unknown[0]}")
    arguments.models /= "published"
    arguments.out /= "published"
    return arguments


def main() -> int:
    arguments = parse()
    arguments.out.mkdir(parents=True, exist_ok=True)
    rows: dict[str, Row] = {}
    problems = []
    for name in arguments.names or FILES:
        try:
            rows[name] = measure(FILES[name], arguments)
            errors, most = rows[name]["errors"].items(), FILES[name].tolerance
            problems += [f"{name}, {key}: error {e:.1e}" for key, e in errors if e > most]
        except FAILURES as error:
            rows[name] = {"failure": str(error), "is_refusal": isinstance(error, ValueError)}
            problems.append(f"{name}: {error}")
        print(name, *cells(rows[name]).values(), sep=" | ", file=sys.stderr, flush=True)
        (arguments.out / "results.json").write_text(json.dumps({"version": 1, "rows": rows}))
    records = [{"File": name, **cells(row)} for name, row in rows.items()]
    if means := speed_cells(list(rows.values())):
        records.append({"File": "geometric mean", **means})
    print(markdown(records))
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
