"""Times files that other tools have quantised, beside the peers. Start it through bench/run."""

import argparse
import dataclasses
import logging
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnx

import hone
import real_requests
from hone import _program
from hone._peers import PEERS, hone_runner, import_peer
from hone._timing import paired_ratios, relative_error, time_in_turns
from models import MODELS, Feed, Model, from_hub
from results import markdown
from suite import ROOT, fetch

Quantizer = Callable[[Path, Path], None]


def _read(path: Path) -> onnx.ModelProto:
    model = onnx.load(path)
    del model.graph.value_info[
        :
    ]  # The quantiser transposes weights, and leaves these as they were.
    return model


def dynamic(source: Path, target: Path) -> None:
    from onnxruntime import quantization

    quantization.quantize_dynamic(_read(source), target)


def static(feeds: Callable[[], Sequence[Feed]], **options: Any) -> Quantizer:
    def quantize(source: Path, target: Path) -> None:
        from onnxruntime import quantization

        class Reader:
            rest = iter(feeds())

            def get_next(self) -> Feed | None:
                return next(self.rest, None)

        quantization.quantize_static(_read(source), target, Reader(), **options)

    return quantize


def photographs() -> list[Feed]:
    return real_requests.crops(20, unseen=False)


def _xenova(_: Path, target: Path) -> None:
    shutil.copyfile(from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")(), target)


# Each with the float model that it comes from.
FILES: dict[str, tuple[str, Quantizer]] = {
    "resnet50_static": ("resnet50", static(photographs)),
    "mobilenet_v2_static": ("mobilenet_v2", static(photographs)),
    "bert_base_dynamic": ("bert_base", dynamic),
    "minilm_quantized": ("minilm", _xenova),
    "resnet50_per_channel": ("resnet50", static(photographs, per_channel=True)),
    "mobilenet_v2_per_channel": ("mobilenet_v2", static(photographs, per_channel=True)),
    "vit_base_dynamic": ("vit_base", dynamic),
}


def quantized(name: str, source: Path, quantize: Quantizer) -> Path:
    """The file beside its source, which is made if it is missing."""
    target = source.with_name(f"{name}.onnx")
    if not target.exists():
        logging.disable(logging.WARNING)
        quantize(source, draft := target.with_suffix(".draft"))
        draft.rename(target)
    return target


def exact_outputs(path: Path, feed: Feed) -> list[Any]:
    """ONNX Runtime's, with the kernels that do not saturate."""
    runtime = import_peer("onnxruntime")
    options = runtime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    return list(runtime.InferenceSession(path, options).run(None, feed))


def measure(name: str, threads: int, arguments: argparse.Namespace) -> dict[str, float]:
    base, quantize = FILES[name]
    path = quantized(name, fetch(MODELS[base], arguments.models), quantize)
    model: Model = dataclasses.replace(MODELS[base], name=name)
    feed = model.inputs()
    words = ["compile"] if arguments.compile_only else ["tune", "--budget", arguments.budget]
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "model.so")
        places = ["--output", str(library), "--cache", f"{folder}/cache.db"]
        _program.run([*words, str(path), *model.flags(), *places, "--threads", str(threads)])
        runners = {"hone": hone_runner(hone.load(library, threads=threads), feed)}
        size = library.stat().st_size / path.stat().st_size
    runners |= {peer: runner(path, feed, threads) for peer, runner in PEERS.items()}
    seconds = time_in_turns(runners, arguments.rounds)
    ratios = {
        peer: statistics.median(paired_ratios(seconds[peer], seconds["hone"])) for peer in PEERS
    }
    exact = exact_outputs(path, feed)
    return {
        "ms": 1e3 * statistics.median(seconds["hone"]),
        **{f"Over {peer}": ratio for peer, ratio in ratios.items()},
        "Over the faster": min(ratios.values()),
        "Size over the file's": size,
        **{f"Error of {who}": relative_error(run(), exact) for who, run in runners.items()},
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run quantized", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="FILE", help=f"{', '.join(FILES)} (default: the first four)")
    add("--threads", type=int, nargs="+", default=[1, 2], help="default: 1 2")
    add("--budget", default="60s", help="for each file and thread count (default: 60s)")
    add("--compile-only", action="store_true", help="use hone compile in place of hone tune")
    add("--rounds", type=int, default=15, help="paired timings (default: 15)")
    add("--models", type=Path, default=ROOT / "build-bench/models", help="where models are kept")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(FILES):
        parser.error(f"no file is named {min(unknown)}")
    for threads in arguments.threads:
        rows = {
            name: measure(name, threads, arguments) for name in arguments.names or list(FILES)[:4]
        }
        records = [
            {"File": name, **{heading: f"{value:.3g}" for heading, value in row.items()}}
            for name, row in rows.items()
        ]
        mean = statistics.geometric_mean(row["Over the faster"] for row in rows.values())
        records.append({"File": "Geometric mean", "Over the faster": f"{mean:.3g}"})
        print(f"Threads: {threads}\n\n{markdown(records)}", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
