"""What the search's benchmarks share: the programs, the models and the output folder."""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

from hone._program import find_program
from models import MODELS
from suite import ROOT, fetch

HAS_AVX512 = "avx512vl" in Path("/proc/cpuinfo").read_text().split()


def parser(name: str, description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(prog=f"bench/search/run {name}", description=description)
    add = made.add_argument
    add("--out", type=Path, default=ROOT / "build-bench" / name, help="what it has is kept")
    add("--models", type=Path, default=ROOT / "build-bench/models", help="where models are kept")
    return made


def model_words(name: str, folder: Path) -> list[str]:
    return [str(fetch(MODELS[name], folder)), *MODELS[name].flags()]


def hone(*words: object) -> dict[str, Any]:
    return json.loads(subprocess.check_output([find_program(), *map(str, words), "--json"]))


def tables(*words: object) -> str:
    program = Path(find_program()).with_name("hone-tables")
    return subprocess.check_output([program, *map(str, words)], text=True)
