"""The devices that stand in for GPUs, and NVIDIA's own tools."""

import ctypes
import json
import sysconfig
from pathlib import Path

import pytest

from paths import EMULATOR

NVIDIA = Path(sysconfig.get_path("purelib")) / "nvidia"
PTXAS = NVIDIA / "cuda_nvcc/bin/ptxas"
both_targets = pytest.mark.parametrize("target", ["cuda", "opencl"])


@pytest.fixture(autouse=True)
def devices(hone, monkeypatch):
    """The emulator and PoCL, whatever else this machine has, here and in child processes."""
    for name, value in {"LD_LIBRARY_PATH": str(EMULATOR), "OCL_ICD_VENDORS": "pocl.icd"}.items():
        monkeypatch.setenv(name, value)
        hone.environment[name] = value
    return ctypes.CDLL(str(EMULATOR / "libcuda.so.1"))


def counted(hone, *arguments):
    """What the emulator notes of a command's launches and graphs."""
    file = hone.folder / "counts.jsonl"
    file.unlink(missing_ok=True)
    hone(*arguments, env=hone.environment | {"HONE_EMULATOR_COUNTS": str(file)})
    return [json.loads(line) for line in file.read_text().splitlines()]
