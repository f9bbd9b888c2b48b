"""Error against speed for --max-error, beside ONNX Runtime's quantiser. Start it through bench/run.

Each model is calibrated on one set of requests, and measured on another.
"""

import argparse
import functools
import itertools
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import hone
import quantized
import real_requests
from hone._model import Array
from hone._peers import import_peer
from hone._timing import paired_ratios, relative_error, time_in_turns
from models import MODELS, Feed, Model
from published_files import FILES
from results import markdown
from suite import ROOT, fetch

Outputs = list[list[Array]]  # by request
SAMPLES = 36
TIMED = 12  # of the unseen requests


def nearest_neighbours(outputs: Outputs) -> list[Any]:
    vectors = np.stack([output[0][0].mean(0) for output in outputs])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return list((vectors @ vectors.T - 2 * np.eye(len(vectors))).argmax(1))


def top_classes(outputs: Outputs) -> list[Any]:
    return [output[0].argmax() for output in outputs]


def recognised_text(outputs: Outputs) -> list[Any]:
    """Greedy decoding of CTC: repeats merge, and 0 is a blank."""
    paths = [output[0][0].argmax(1) for output in outputs]
    return [[letter for letter, _ in itertools.groupby(path) if letter] for path in paths]


@dataclass(frozen=True)
class Workload:
    model: Model
    requests: Callable[..., list[Feed]]
    unseen: int
    results: Callable[[Outputs], list[Any]]  # what users see
    is_static: bool  # as ONNX Runtime advises for convolutions


def _encoder(name: str, repository: str) -> Workload:
    requests = functools.partial(real_requests.tokens, repository)
    return Workload(MODELS[name], requests, 200, nearest_neighbours, False)


WORKLOADS = {
    "minilm": _encoder("minilm_ranged", "Xenova/all-MiniLM-L6-v2"),
    "bert_base": _encoder("bert_base_ranged", "google-bert/bert-base-uncased"),
    "resnet50": Workload(MODELS["resnet50"], real_requests.crops, 100, top_classes, True),
    "ocr_rec": Workload(
        FILES["ocr_rec"].model, real_requests.printed_lines, 100, recognised_text, True
    ),
}


def peer(path: Path, threads: int) -> Callable[[Feed], list[Array]]:
    runtime = import_peer("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return functools.partial(runtime.InferenceSession(path, options).run, None)


def with_initializers(path: Path) -> Path:
    """A copy whose Constant nodes are initializers, which are all that the quantiser sees."""
    model = onnx.load(path)
    constants = [node for node in model.graph.node if node.op_type == "Constant"]
    for node in constants:
        if node.attribute[0].name == "value":
            node.attribute[0].t.name = node.output[0]
            model.graph.initializer.append(node.attribute[0].t)
            model.graph.node.remove(node)
    onnx.save(model, copy := path.with_suffix(".plain"))
    return copy


def peers_file(workload: Workload, path: Path, samples: Sequence[Feed]) -> Path:
    from onnxruntime.quantization import QuantType

    def static(source: Path, target: Path) -> None:
        plain = with_initializers(source)
        quantized.static(lambda: samples, activation_type=QuantType.QUInt8)(plain, target)
        plain.unlink()

    return quantized.quantized(
        f"{path.stem}_by_peer", path, static if workload.is_static else quantized.dynamic
    )


def measure(name: str, threads: int, arguments: argparse.Namespace) -> list[dict[str, str]]:
    workload = WORKLOADS[name]
    path = fetch(workload.model, arguments.models)
    samples = workload.requests(SAMPLES, unseen=False)
    unseen = workload.requests(workload.unseen, unseen=True)
    baseline = "ONNX Runtime, fp32"
    runs = {
        baseline: peer(path, threads),
        "ONNX Runtime's quantiser": peer(peers_file(workload, path, samples), threads),
    }
    notes: dict[str, dict[str, str]] = {label: {} for label in runs}
    for bound in arguments.bounds:
        start = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            cache = f"{folder}/cache.db"
            model = hone.tune(
                path, samples=samples, max_error=bound, threads=threads, cache=cache, progress=False
            )
        summary = model.summary or {}
        counts = Counter(layer["precision"] for layer in summary["layers"])
        label = f"--max-error {bound}"
        runs[label] = functools.partial(lambda built, feed: list(built.run(feed).values()), model)
        notes[label] = {
            "Layers": ", ".join(f"{count} {kind}" for kind, count in sorted(counts.items())),
            "Held out": f"{summary['error']:.3f}",
            "Seconds": f"{time.monotonic() - start:.0f}",
        }
    outputs = {label: [run(feed) for feed in unseen] for label, run in runs.items()}
    timed = unseen[:: len(unseen) // TIMED]

    def over_requests(run: Callable[[Feed], list[Array]]) -> list[Array]:
        return [run(feed)[0] for feed in timed]

    passes = {label: functools.partial(over_requests, run) for label, run in runs.items()}
    seconds = time_in_turns(dict(passes), arguments.rounds)
    loosest = max(arguments.bounds)
    records = []
    for label in list(runs)[1:]:
        errors = list(map(relative_error, outputs[label], outputs[baseline]))
        pairs = zip(*map(workload.results, (outputs[label], outputs[baseline])), strict=True)
        speed = statistics.median(paired_ratios(seconds[baseline], seconds[label]))
        records.append(
            {
                "Model": f"{name}, {threads}t",
                "Built with": label,
                "Over fp32": f"{speed:.2f}x",
                "Median error": f"{statistics.median(errors):.3f}",
                "Largest": f"{max(errors):.3f}",
                f"Within {loosest}": f"{np.mean(np.array(errors) <= loosest):.1%}",
                "Same result": f"{statistics.mean(float(a == b) for a, b in pairs):.0%}",
                **notes[label],
            }
        )
    return records


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run precision", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="MODEL", help=f"default: {' '.join(WORKLOADS)}")
    add("--bounds", type=float, nargs="+", default=[0.05], help="default: 0.05")
    add("--threads", type=int, nargs="+", default=[1, 2], help="default: 1 2")
    add("--rounds", type=int, default=25, help="paired timings (default: 25)")
    add("--models", type=Path, default=ROOT / "build-bench/models", help="where models are kept")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(WORKLOADS):
        parser.error(f"no model is named {min(unknown)}")
    for name, threads in itertools.product(arguments.names or WORKLOADS, arguments.threads):
        print(markdown(measure(name, threads, arguments)), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
