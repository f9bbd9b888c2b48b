"""Times Hone, ONNX Runtime and OpenVINO in alternation. Start it through bench/run."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import footprint
from hone import load
from hone._peers import PEERS, hone_runner, import_peer, installed_peers
from hone._program import find_program
from hone._timing import paired_ratios, relative_error, time_in_turns
from models import MODELS, Model
from results import Row, chart, tables

ROOT = Path(__file__).parents[1]
GROUPS = {
    "suite": "resnet18 resnet50 mobilenet_v2 efficientnet_b0 minilm bert_base distilgpt2 vit_base",
    "others": "densenet121 squeezenet googlenet convnext_tiny regnet_y_800mf distilbert "
    "resnet50_batch8 minilm_batch8",
}
EXPORTERS = ["torchvision", "timm", "transformers", "onnx", "onnxruntime"]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="MODEL", help=f"suite (default), others, {', '.join(MODELS)}")
    add("--threads", type=int, nargs="+", default=[1, 2], help="default: 1 2")
    add("--budget", default="2m", help="for each model and thread count (default: 2m)")
    add("--compile-only", action="store_true", help="use hone compile in place of hone tune")
    add("--cache", type=Path, help="build with this cache (default: an empty one each time)")
    add("--flags", default="", help="more flags for hone, as in --flags='--target x86-64-v3'")
    add("--reuse", action="store_true", help="keep libraries that the output folder has")
    add("--peers", nargs="+", choices=PEERS, default=installed_peers(), help="default: all")
    add("--rounds", type=int, default=30, help="paired timings (default: 30)")
    add("--no-memory", action="store_true", help="skip memory and time to the first result")
    add("--models", type=Path, default=ROOT / "build-bench/models", help="where models are kept")
    add("--out", type=Path, default=ROOT / "build-bench", help="for libraries and results")
    arguments = parser.parse_args()
    names = " ".join(GROUPS.get(name, name) for name in arguments.names or ["suite"]).split()
    if unknown := [name for name in names if name not in MODELS]:
        parser.error(f"no model is named {unknown[0]}")
    if arguments.rounds < 2 or not arguments.peers:
        parser.error("it needs at least 2 rounds and a peer")
    arguments.names = names
    return arguments


def exporter() -> Path:
    """A Python with PyTorch, which is installed on first need."""
    folder = ROOT / ".venv-torch"
    python = folder / "bin/python"
    if not (folder / "ready").exists():
        pip = [str(python), "-m", "pip", "install", "--quiet"]
        if shutil.which("micromamba"):  # Its PyTorch comes without gigabytes of CUDA.
            create = ["micromamba", "create", "-qy", "-c", "conda-forge", "-p", str(folder)]
            subprocess.run(
                [*create, "python=3.11", "pip", "pytorch=*=cpu*", *EXPORTERS], check=True
            )
        else:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            subprocess.run([*pip, "torch", *EXPORTERS], check=True)
        subprocess.run([*pip, "--upgrade", "onnxscript", "gguf"], check=True)
        subprocess.run([*pip, "--no-deps", "onnxruntime-genai"], check=True)
        (folder / "ready").touch()
    return python


def fetch(model: Model, folder: Path, catalogue: str = "models.py") -> Path:
    """The model's file. If making it needs PyTorch, the script that lists it runs with that."""
    try:
        return model.fetch(folder)
    except ModuleNotFoundError:
        script = Path(__file__).with_name(catalogue)
        subprocess.run([exporter(), script, "--folder", folder, model.name], check=True)
        return model.path(folder)


def build(model: Model, library: Path, threads: int, arguments: argparse.Namespace) -> Row:
    notes = library.with_suffix(".json")
    if arguments.reuse and library.exists():
        return json.loads(notes.read_text()) if notes.exists() else {}
    words = ["compile"] if arguments.compile_only else ["tune", "--budget", arguments.budget]
    words += [model.path(arguments.models), *model.flags(), "-o", library, "--threads", threads]
    with tempfile.TemporaryDirectory() as folder:
        words += ["--cache", arguments.cache or f"{folder}/cache.db", *arguments.flags.split()]
        facts = footprint.watch([find_program(), *map(str, words), "--json"])
    notes.write_text(json.dumps(facts))
    return facts


def race(model: Model, path: Path, library: Path, threads: int, options: argparse.Namespace) -> Row:
    feed = model.inputs()
    runners = {"hone": hone_runner(load(library, threads=threads, shared=True), feed)}
    runners |= {peer: PEERS[peer](path, feed, threads) for peer in options.peers}
    # A second instance of a peer shows what a tie looks like on this machine.
    first = options.peers[0]
    runners["control"] = PEERS[first](path, feed, threads)
    errors = {peer: relative_error(runners["hone"](), runners[peer]()) for peer in options.peers}
    seconds = time_in_turns(runners, options.rounds)
    ratios = {peer: paired_ratios(seconds[peer], seconds["hone"]) for peer in options.peers}
    ratios["control"] = paired_ratios(seconds[first], seconds["control"])
    return {
        "ms": {name: 1e3 * statistics.median(times) for name, times in seconds.items()},
        "speedup": {name: statistics.median(values) for name, values in ratios.items()},
        "speedup_quartiles": {name: statistics.quantiles(v)[::2] for name, v in ratios.items()},
        "error": errors,
    }


def measure(model: Model, threads: int, arguments: argparse.Namespace) -> Row:
    path = fetch(model, arguments.models)
    kind = "compiled" if arguments.compile_only else "tuned"
    library = arguments.out / f"{model.name}-{threads}t-{kind}.so"
    row: Row = {"model": model.name, "threads": threads}
    row["build"] = build(model, library, threads, arguments)
    row["library_bytes"] = library.stat().st_size
    row["model_bytes"] = sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*"))
    row |= race(model, path, library, threads, arguments)
    if not arguments.no_memory:
        files = {"hone": library} | dict.fromkeys(arguments.peers, path)
        row["footprint"] = {
            runtime: footprint.of_runtime(runtime, file, model.name, threads)
            for runtime, file in files.items()
        }
    return row


def setting(arguments: argparse.Namespace) -> dict[str, Any]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return {
        "version": 1,
        "cpu": names[0] if names else os.uname().machine,
        "cpus": len(os.sched_getaffinity(0)),
        "hone": subprocess.check_output([find_program(), "--version"], text=True).strip(),
        "peers": {peer: import_peer(peer).__version__ for peer in arguments.peers},
        "budget": None if arguments.compile_only else arguments.budget,
        "rounds": arguments.rounds,
    }


def main() -> int:
    arguments = parse()
    arguments.out.mkdir(parents=True, exist_ok=True)
    rows: list[Row] = []
    failed = []
    results = {**setting(arguments), "rows": rows}
    for name in arguments.names:
        for threads in arguments.threads:
            try:
                rows.append(measure(MODELS[name], threads, arguments))
            except subprocess.CalledProcessError as error:
                failed.append(f"{name}, {threads} threads: exit status {error.returncode}")
                continue
            speedups = ", ".join(f"{key} {x:.2f}x" for key, x in rows[-1]["speedup"].items())
            print(f"{name}, {threads} threads: {speedups}", file=sys.stderr, flush=True)
            (arguments.out / "results.json").write_text(json.dumps(results, indent=1))
    if rows:
        (arguments.out / "results.md").write_text(tables(rows))
        (arguments.out / "results.svg").write_text(chart(rows))
        print(f"{tables(rows)}\nWrote results.json, .md and .svg to {arguments.out}")
    for failure in failed:
        print(f"Failed: {failure}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
