"""hone tune, its cache, and repeatable builds."""

import contextlib
import json
import os
import platform
import signal
import sqlite3
import time

import pytest

from support import assert_matches_onnxruntime, one_matmul, small_cnn

ONE_THREAD = ("--threads", 1)
ENDLESS = ("--budget", "10m", "--no-early-stop")


def stored_trials(cache):
    uri = f"file:{cache}?mode=ro"
    try:
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as database:
            return database.execute("SELECT search, schedule FROM trials").fetchall()
    except sqlite3.OperationalError:  # It is not made yet.
        return []


def wait_for_trials(hone, process):
    while not stored_trials(hone.cache):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.05)


@pytest.fixture(scope="module")
def tuned(module_hone):
    """The program in a folder with net.onnx and all that tuning makes of it, and its summary."""
    small_cnn(module_hone.folder / "net.onnx")
    sides = ("--save-schedules", "net.schedules")
    summary = module_hone.json("tune", "net.onnx", "-o", "net.so", "--trials", 24, *sides)
    return module_hone, summary


def test_a_tuned_network_matches_onnxruntime(tuned):
    hone, summary = tuned
    assert_matches_onnxruntime(hone.folder / "net.so", hone.folder / "net.onnx")
    assert summary["trials"] == len(stored_trials(hone.cache)) == 24
    assert summary["trials_failed"] == summary["subgraphs_cached"] == 0
    assert summary["timed_whole_model"]
    assert min(summary[field] for field in ("default_ms", "tuned_ms", "search_seconds")) > 0


def test_a_second_run_measures_nothing_even_with_new_weights(tuned):
    hone, first = tuned
    small_cnn(hone.folder / "retrained.onnx", seed=1)
    second = hone.json("tune", "retrained.onnx", "-o", "retrained.so")
    assert second["trials"] == 0
    assert second["subgraphs_cached"] == second["subgraphs"]
    assert second["tuned_ms"] == first["tuned_ms"]
    assert_matches_onnxruntime(hone.folder / "retrained.so", hone.folder / "retrained.onnx")


def test_the_cache_the_schedules_and_a_log_each_give_the_same_bytes(tuned, hone):
    source, _ = tuned
    log = hone.folder / "best.jsonl"
    source("cache", "export", log, "--best")
    hone("cache", "import", log)
    for flags in (
        ("--cache", source.cache),
        ("--schedules", source.folder / "net.schedules", "--cache", "none.db"),
        (),
    ):
        hone("compile", source.folder / "net.onnx", "-o", "net.so", "--require-tuned", *flags)
        assert (hone.folder / "net.so").read_bytes() == (source.folder / "net.so").read_bytes()


def test_require_tuned_refuses_a_prediction(tuned):
    hone, summary = tuned
    threads = int(summary["device_class"].rpartition("_")[2][:-1]) + 1
    build = ("compile", "net.onnx", "-o", "other.so", "--threads", threads)
    assert "no tuned schedule" in hone(*build, "--require-tuned", status=1).stderr
    assert not (hone.folder / "other.so").exists()
    assert "--threads" in hone(*build, "--schedules", "net.schedules", status=2).stderr


def test_an_edited_schedules_file_is_checked_line_by_line(tuned, hone):
    source, _ = tuned
    lines = (source.folder / "net.schedules").read_text().splitlines()
    key = lines[-1].split()[0]

    def build(edited, status):
        (hone.folder / "edited").write_text("\r\n".join(edited))
        flags = ("-o", "a.so", "--schedules", "edited", "--require-tuned")
        return hone("compile", source.folder / "net.onnx", *flags, status=status).stderr

    last = f"edited:{len(lines)}: "
    assert last in build([*lines[:-1], f"{key} tuned direct | whole vector=9"], 2)
    assert last in build([*lines[:-1], "<<<<<<< ours"], 2)
    assert "newer Hone" in build(["hone-schedules 99", *lines[1:]], 2)
    assert "for 1 of" in build(lines[:-1], 1)
    assert "no tuned schedule" in build([lines[0], "codegen 0-llvm1", *lines[2:]], 1)


def test_a_log_may_come_from_windows_and_a_bad_one_names_its_line(tuned, hone):
    lines = tuned[0]("cache", "export", "-").stdout.splitlines()
    log = hone.folder / "log.jsonl"
    record = json.loads(lines[0])
    for bad, cause in (
        (lines[0][:50], "JSON"),
        ("[]", "JSON"),
        (json.dumps(record | {"version": 2}), "newer Hone"),
        (json.dumps(record | {"trial": record["trial"] | {"seconds": -1}}), "positive time"),
        (json.dumps(record | {"subgraph": "x"}), ""),
        (json.dumps(record | {"device_class": {"name": "../up"}}), "name"),
    ):
        log.write_text("\n".join([lines[1], "", bad]))
        message = hone("cache", "import", log, status=2).stderr
        assert "log.jsonl:3: " in message
        assert cause in message
    assert hone.json("cache", "stats")["trials"] == 0

    log.write_bytes(("\ufeff" + "\r\n\r\n".join(lines)).encode())
    assert hone.json("cache", "import", log) == {"added": 24, "known": 0}
    assert hone.json("cache", "import", log) == {"added": 0, "known": 24}
    assert "is a database" in hone("cache", "export", hone.cache, status=2).stderr
    removed = hone.json("cache", "prune", "--keep-best", 1)["trials_removed"]
    assert hone.json("cache", "stats")["trials"] == 24 - removed == tuned[1]["subgraphs"]


@pytest.mark.parametrize("damage", ["garbage", "page", "newer", "foreign"])
def test_a_cache_that_cannot_be_used_is_reported_and_left_as_it_is(tuned, hone, damage):
    good = tuned[0].cache.read_bytes()
    contents = {"garbage": b"?" * 9000, "page": good[:8192] + b"?" * 4096 + good[12288:]}
    hone.cache.write_bytes(contents.get(damage, b"" if damage == "foreign" else good))
    edits = {"newer": "PRAGMA user_version = 999", "foreign": "CREATE TABLE recipes (name)"}
    if damage in edits:
        with contextlib.closing(sqlite3.connect(hone.cache)) as database:
            database.execute(edits[damage])
    before = hone.cache.read_bytes()
    for command in (("tune", tuned[0].folder / "net.onnx", "-o", "a.so"), ("cache", "prune")):
        assert str(hone.cache) in hone(*command, status=1).stderr
    assert hone.cache.read_bytes() == before


def test_after_kill_9_a_rerun_goes_on_from_the_finished_trials(hone):
    command = ("tune", one_matmul(hone.folder / "m.onnx"), "-o", "m.so", *ONE_THREAD)
    process = hone.start(*command, *ENDLESS)
    wait_for_trials(hone, process)
    process.kill()
    process.wait()
    assert not (hone.folder / "m.so").exists()
    kept = stored_trials(hone.cache)
    assert hone.json(*command, "--trials", 5, "--no-early-stop")["trials"] == 5
    assert len(set(stored_trials(hone.cache)) - set(kept)) == 5


def test_ctrl_c_builds_the_best_so_far_and_leaves_the_search_open(hone):
    model = one_matmul(hone.folder / "m.onnx")
    command = ("tune", model, "-o", "m.so", *ONE_THREAD)
    process = hone.start(*command, *ENDLESS, "--json", start_new_session=True)
    wait_for_trials(hone, process)
    os.killpg(process.pid, signal.SIGINT)
    summary = json.loads(process.communicate(timeout=60)[0])
    assert process.returncode == 130
    assert summary["interrupted"]
    assert summary["trials"] > 0 == summary["trials_failed"]
    assert_matches_onnxruntime(hone.folder / "m.so", model)
    assert hone.json(*command, "--trials", 1)["subgraphs_cached"] == 0


def test_two_processes_share_a_new_cache(hone):
    models = [one_matmul(hone.folder / f"{rows}.onnx", rows) for rows in (20, 21)]
    processes = [
        hone.start("tune", model, "-o", model.with_suffix(".so"), "--trials", 9) for model in models
    ]
    for process, model in zip(processes, models, strict=True):
        assert process.wait(timeout=120) == 0, process.stderr.read()
        assert_matches_onnxruntime(model.with_suffix(".so"), model)
    assert len(stored_trials(hone.cache)) == 18


def test_no_budget_says_so_and_still_gives_a_library(hone):
    model = one_matmul(hone.folder / "m.onnx")
    result = hone("tune", model, "-o", "m.so", "--budget", "0s")
    assert "0 trials" in result.stdout
    assert "too short for any trial" in result.stderr
    assert_matches_onnxruntime(hone.folder / "m.so", model)


def test_a_target_that_cannot_run_here_cannot_be_tuned(hone):
    foreign = "aarch64" if platform.machine() == "x86_64" else "x86-64-v3"
    model = one_matmul(hone.folder / "m.onnx")
    assert "hone compile" in hone("tune", model, "-o", "m.so", "--target", foreign, status=2).stderr
