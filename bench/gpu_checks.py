"""Whole models for GPUs, on a machine that has none. Start it through bench/run.

They run on the tests' emulator and on PoCL, and ptxas assembles them. Nothing is timed.
"""

import argparse
import ctypes
import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

import hone
from hone import _program
from hone._peers import import_peer
from hone._timing import relative_error
from models import BATCH, LENGTH, MODELS, Feed, Model
from published_files import FILES
from real_requests import printed_lines
from results import markdown
from suite import ROOT, fetch

PTXAS = Path(sysconfig.get_path("purelib")) / "nvidia/cuda_nvcc/bin/ptxas"
ARCHITECTURES = ("sm_75", "sm_80", "sm_90")
CASES = {
    **{name: MODELS[name] for name in ("resnet50", "mobilenet_v2", "minilm_ranged", "bert_base")},
    "ocr_rec": FILES["ocr_rec"].model,
}


def feeds(model: Model) -> list[Feed]:
    if model.name == "ocr_rec":
        return printed_lines(2, unseen=True)
    sizes = [{BATCH: 1, LENGTH: 37}, {BATCH: 3, LENGTH: 9}] if model.ranges else [{}]
    return [model.inputs(sizes=each) for each in sizes]


class Build:
    """A library with default schedules, and its code."""

    def __init__(self, model: Model, path: Path, folder: Path, target: str, precision: str) -> None:
        self.folder = folder / f"{target.replace(':', '-')}-{precision}"
        self.path = self.folder / "model.so"
        flags = {
            "target": target,
            "precision": precision,
            "output": self.path,
            "dump_ir": self.folder,
            "cache": folder / "cache.db",
        }
        _program.run(["compile", str(path), *model.flags(), *_program.flags(flags)])

    def spills(self, architecture: str) -> int:
        """The kernels that have any."""
        count = 0
        for file in self.folder.glob("*-ptx.txt"):
            command: list[str | Path] = [
                PTXAS,
                f"-arch={architecture}",
                "-v",
                file,
                "-o",
                self.folder / "cubin",
            ]
            report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
            count += any(map(int, re.findall(r"(\d+) bytes spill", report)))
        return count

    def error(self, requests: list[Feed], expected: list[Any]) -> str:
        model = hone.load(self.path)
        outputs = [list(model.run(feed).values()) for feed in requests]
        return f"{max(map(relative_error, outputs, expected)):.0e}"

    def counts(self, feed: Feed) -> dict[str, str]:
        model = hone.load(self.path)
        os.environ["HONE_EMULATOR_COUNTS"] = str(log := self.folder / "counts.jsonl")
        model.run(feed)
        del os.environ["HONE_EMULATOR_COUNTS"]
        launches = [
            entry for entry in map(json.loads, log.read_text().splitlines()) if "kernel" in entry
        ]
        schedules = [entry["schedule"] for entry in model.info["subgraphs"]]
        products = [
            entry
            for entry in launches
            if re.search("product|mma|attention", schedules[int(entry["kernel"][6:9])])
        ]

        def ratio(above: str, below: str) -> str:
            return f"{sum(e[above] for e in products) / sum(e[below] for e in products):.1%}"

        return {
            "Launches": str(len(launches)),
            "Sectors used": ratio("bytes", "sector_bytes"),
            "Bank conflicts": ratio("bank_conflicts", "shared_accesses"),
        }


def check(name: str, arguments: argparse.Namespace, folder: Path) -> dict[str, str]:
    model = CASES[name]
    path = fetch(model, arguments.models)
    requests = feeds(model)
    session = import_peer("onnxruntime").InferenceSession(path)
    expected = [session.run(None, feed) for feed in requests]
    record = {"Model": name}
    spills = 0
    for precision in ("fp32", "fp16"):
        for architecture in ARCHITECTURES:
            build = Build(model, path, folder, f"cuda:{architecture}", precision)
            spills += build.spills(architecture)
        record[f"CUDA, {precision}"] = build.error(requests, expected)
        if precision == "fp32" and arguments.counts:
            record |= build.counts(requests[0])
    record["OpenCL"] = Build(model, path, folder, "opencl", "fp32").error(requests, expected)
    return record | {"Kernels that spill": str(spills)}


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run gpu_checks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="MODEL", help=f"default: {' '.join(CASES)}")
    add(
        "--counts",
        action="store_true",
        help="also count launches and accesses, slowly",
    )
    add("--models", type=Path, default=ROOT / "build-bench/models", help="where models are kept")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(CASES):
        parser.error(f"no model is named {min(unknown)}")
    os.environ |= {"HONE_EMULATOR_QUICK": "1", "OCL_ICD_VENDORS": "pocl.icd"}
    ctypes.CDLL(str(ROOT / "build/emulator/libcuda.so.1"))
    records = []
    for name in arguments.names or CASES:
        with tempfile.TemporaryDirectory() as folder:
            records.append(check(name, arguments, Path(folder)))
        print(records[-1], file=sys.stderr)
    print(markdown(records))
    return 0


if __name__ == "__main__":
    sys.exit(main())
