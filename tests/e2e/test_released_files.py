"""What users have stored opens whole. Hone 0.1.0 (commit b4496c1) wrote all of tests/released."""

import json
import platform
import shutil
from pathlib import Path

import numpy as np
import pytest

from hone import load
from nets import f32, i64
from support import Layers, assert_matches_onnxruntime

FILES = Path(__file__).parents[1] / "released"
LOG = [json.loads(line) for line in (FILES / "log.jsonl").read_text().splitlines()]
PAIRED = next(record for record in LOG if "pairs=" in record["trial"]["schedule"])


@pytest.fixture
def model(hone):
    """The model that the cache, the log and the schedules file were tuned for."""
    net = Layers()
    x = net.conv(net.input(1, 16, 64, 64, name="image"), 16, 16, 3)
    x = net.dense(net.op("Reshape", x, i64([128, 512])), 512, 1024, out="y")
    return net.write(hone.folder / "net.onnx", x)


def exported(hone):
    return [json.loads(line) for line in hone("cache", "export", "-").stdout.splitlines()]


def schedules_of(hone):
    return [row["schedule"] for row in hone.json("inspect", "net.so")["subgraphs"]]


def test_a_cache_keeps_every_trial_and_serves_as_a_warm_start(hone, model):
    shutil.copyfile(FILES / "cache.db", hone.cache)
    assert exported(hone) == LOG
    hone("tune", model, "-o", "net.so", "--trials", 8)
    assert_matches_onnxruntime(hone.folder / "net.so", model)
    assert all(record in exported(hone) for record in LOG)


def test_a_log_imports_whole(hone):
    hone("cache", "import", FILES / "log.jsonl")
    assert sorted(exported(hone), key=str) == sorted(LOG, key=str)


def test_a_paired_schedule_is_never_used_even_if_it_was_chosen(hone, model):
    hone("tune", model, "-o", "net.so", "--trials", 1)
    current = {key: exported(hone)[0][key] for key in ("codegen_version", "device_class")}
    trial = PAIRED["trial"] | {"seconds": 1e-9}
    (hone.folder / "log").write_text(
        json.dumps(PAIRED | current | {"trial": trial, "chosen": True})
    )
    hone("cache", "import", "log")
    for command in (["compile"], ["tune", "--trials", 4]):
        hone(*command, model, "-o", "net.so")
        assert not any("pairs" in schedule for schedule in schedules_of(hone))


def test_a_schedules_file_gives_its_schedules_but_for_paired_ones(hone, model):
    text = (FILES / "net.schedules").read_text()
    stored = [line.split(" ", 2)[2] for line in text.splitlines() if " tuned " in line]
    hone("compile", model, "-o", "net.so", "--schedules", FILES / "net.schedules")
    assert schedules_of(hone) == stored

    (hone.folder / "paired").write_text(text.replace(stored[1], PAIRED["trial"]["schedule"]))
    summary = hone.json("compile", model, "-o", "net.so", "--schedules", "paired")
    assert (summary["subgraphs_predicted"], summary["subgraphs_default"]) == (len(stored) - 1, 1)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the library is for x86-64")
def test_a_library_loads_and_runs():
    x, w = f32(np.arange(20).reshape(5, 4)), np.arange(12).reshape(4, 3)
    np.testing.assert_array_equal(load(FILES / "tiny.so")(x), x @ w)
