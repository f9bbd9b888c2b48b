"""Files that change under a command, files that it must spare, and awkward file systems."""

import contextlib
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import hone as package
from support import assert_matches_onnxruntime, made_up_feed, one_matmul, run_onnxruntime

QUICK = ("--threads", 1, "--trials", 3)


def with_side_file(folder, seed=0):
    folder.mkdir(exist_ok=True)
    model = one_matmul(folder / "m.onnx", seed=seed)
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="m.data")
    return model


def with_mount(hone, mount, *command, status=0):
    """Runs a command in a mount namespace of its own, after `mount` with those words."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"]).returncode != 0:
        pytest.skip("needs user namespaces")
    words = [*unshare, "sh", "-c", f'mount {mount} && exec "$@"', "sh", *map(str, command)]
    environment = hone.environment | {"PYTHONPATH": str(Path(package.__file__).parents[1])}
    done = subprocess.run(words, cwd=hone.folder, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()


def journal_mode(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA journal_mode").fetchone()[0]


@pytest.mark.parametrize("change", ["overwritten", "truncated"])
@pytest.mark.parametrize("changed", ["m.onnx", "m.data"])
def test_a_model_that_changes_during_a_tune_gives_the_first_ones_library(hone, changed, change):
    for seed, name in enumerate(("first", "second")):
        (hone.folder / name).mkdir()
        if changed == "m.data":
            with_side_file(hone.folder / name, seed)
        else:
            one_matmul(hone.folder / name / "m.onnx", seed=seed)
    live = shutil.copytree(hone.folder / "first", hone.folder / "live")
    endless = ("--threads", 1, "--budget", "10m", "--no-early-stop")
    process = hone.start("tune", live / "m.onnx", "-o", "m.so", *endless)
    wait_until(hone.cache.exists, process)  # The model is read before the cache is opened.
    wait_until(lambda: hone.json("cache", "stats")["trials"], process)
    contents = (hone.folder / "second" / changed).read_bytes()
    (live / changed).write_bytes(contents if change == "overwritten" else b"")
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=120) == 130, process.stderr.read()
    assert_matches_onnxruntime(hone.folder / "m.so", hone.folder / "first/m.onnx")


def test_a_library_may_be_truncated_while_it_runs(hone):
    hone("compile", one_matmul(hone.folder / "m.onnx"), "-o", "m.so")
    process = hone.start("bench", "m.so", "--threads", 1)
    maps = Path(f"/proc/{process.pid}/maps")
    wait_until(lambda: any(n in maps.read_text() for n in ("hone-library", "/m.so")), process)
    os.truncate(hone.folder / "m.so", 0)
    assert process.wait(timeout=120) == 0, process.stderr.read()


@pytest.mark.parametrize("command", ["compile", "tune"])
def test_a_header_replaces_only_one_that_hone_wrote(hone, command):
    model, header = one_matmul(hone.folder / "m.onnx"), hone.folder / "mine.h"
    header.write_text("int mine(void);\n")
    assert (
        "mine.h, which Hone did not write" in hone(command, model, "-o", "mine.so", status=2).stderr
    )
    assert header.read_text() == "int mine(void);\n"
    assert sorted(os.listdir(hone.folder)) == ["m.onnx", "mine.h"]
    header.unlink()
    for name in ("first", "second"):
        hone("compile", model, "-o", "mine.so", "--name", name)
        assert f"{name}_model" in header.read_text()


@pytest.mark.parametrize("flag", ["-o", "--report", "--save-schedules"])
def test_no_output_replaces_the_weights(hone, flag):
    model = with_side_file(hone.folder)
    weights = (hone.folder / "m.data").read_bytes()
    done = hone("tune", model, "-o", "m.so", flag, "m.data", *QUICK, status=2)
    assert "m.data: this is the model's weights" in done.stderr
    assert (hone.folder / "m.data").read_bytes() == weights


def test_no_output_of_a_run_replaces_its_input(hone):
    hone("compile", one_matmul(hone.folder / "m.onnx"), "-o", "m.so")
    x = np.ones((48, 96), "f")
    np.save(hone.folder / "y.npy", x)
    done = hone("run", "m.so", "--input", "x=y.npy", "--output-dir", ".", status=2)
    assert 'the input "x"' in done.stderr
    assert np.array_equal(np.load(hone.folder / "y.npy"), x)


def test_a_disk_that_fills_at_any_point_is_named_and_nothing_is_left(hone):
    model = one_matmul(hone.folder / "m.onnx")
    (hone.folder / "small").mkdir()
    script = """
    for kilobytes in $(seq 4 8 999); do
      mount -o remount,size=${kilobytes}k small
      "$@" >/dev/null && exit
      echo "status $?, left [$(ls -A small)]"
    done
    exit 1"""
    command = ("sh", "-c", script, "sh", hone.path, "compile", model, "-o", "small/m.so")
    done = with_mount(hone, "-t tmpfs tmpfs small", *command)
    assert set(done.stdout.splitlines()) == {"status 1, left []"}
    causes = {f"hone: small/m.{end}: No space left on device" for end in ("so", "h")}
    assert set(done.stderr.splitlines()) <= causes


@pytest.mark.parametrize("limit", [1000, 30_000, 50_000])
def test_a_limit_on_file_sizes_is_an_error_like_a_full_disk(hone, limit):
    model = one_matmul(hone.folder / "m.onnx")
    restrict = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))  # noqa: E731
    done = hone("compile", model, "-o", "m.so", preexec_fn=restrict, status=1)
    assert done.stderr == "hone: m.so: File too large\n"
    assert os.listdir(hone.folder) == ["m.onnx"]


def test_libraries_run_from_a_noexec_mount(hone):
    model = one_matmul(hone.folder / "m.onnx")
    (hone.folder / "noexec").mkdir()
    hone("compile", model, "-o", "noexec/m.so")
    feed = made_up_feed(package.load(hone.folder / "noexec/m.so"))
    np.save(hone.folder / "x.npy", feed["x"])
    hone.environment["TMPDIR"] = str(hone.folder / "noexec")
    mount = "--bind -o noexec noexec noexec"
    with_mount(hone, mount, hone.path, "verify", "noexec/m.so", model)
    script = """
import hone, numpy
models = hone.compile("m.onnx"), hone.load("noexec/m.so", shared=True), hone.load("noexec")
numpy.save("y.npy", [model(numpy.load("x.npy")) for model in models])"""
    with_mount(hone, mount, sys.executable, "-c", script)
    expected = run_onnxruntime(model, feed) * 3
    np.testing.assert_allclose(np.load(hone.folder / "y.npy"), expected, atol=1e-4)


@pytest.fixture
def on_nfs(hone):
    """An environment in which the program takes every file system for NFS."""
    source = """
    #include <linux/magic.h>
    #include <sys/vfs.h>
    int statfs(const char* path, struct statfs* facts) {
      *facts = (struct statfs){.f_type = NFS_SUPER_MAGIC};
      return 0;
    }"""
    shim = hone.folder / "nfs.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", shim], input=source.encode(), check=True
    )
    return hone.environment | {"LD_PRELOAD": str(shim)}


def killed_writer(cache, *statements):
    """Leaves its commits in the write-ahead log."""
    script = """
import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1])
database.executescript(sys.argv[2])
os._exit(0)"""
    subprocess.run([sys.executable, "-c", script, cache, ";".join(statements)], check=True)
    assert Path(f"{cache}-wal").stat().st_size > 0


@pytest.mark.parametrize("state", ["closed", "log", "log without index", "rollback journal"])
def test_a_cache_in_a_read_only_folder_gives_its_schedules(hone, on_nfs, state):
    model, cache = one_matmul(hone.folder / "m.onnx"), hone.folder / "fixed/a?b#c%41.db"
    environment = on_nfs if state == "rollback journal" else hone.environment
    hone("tune", model, "-o", "tuned.so", "--name", "m", "--cache", cache, *QUICK, env=environment)
    if state.startswith("log"):
        killed_writer(
            cache,
            "UPDATE searches SET codegen_version = '?' || codegen_version",
            "PRAGMA wal_checkpoint(TRUNCATE)",
            "UPDATE searches SET codegen_version = substr(codegen_version, 2)",
        )
    if state == "log without index":
        os.remove(f"{cache}-shm")

    def read_only(*words, status=0):
        command = (hone.path, *words, "--cache", cache, "--threads", 1)
        return with_mount(hone, "--bind -o ro fixed fixed", *command, status=status)

    read_only("compile", model, "-o", "m.so", "--require-tuned")
    assert (hone.folder / "m.so").read_bytes() == (hone.folder / "tuned.so").read_bytes()
    assert "tuned" in read_only("inspect", model).stdout
    assert "--cache" in read_only("tune", model, "-o", "m.so", "--trials", 1, status=1).stderr


def test_a_new_cache_has_a_write_ahead_log_only_on_a_local_disk(hone, on_nfs):
    (hone.folder / "empty.jsonl").touch()
    hone("cache", "import", "empty.jsonl", "--cache", "nfs.db", env=on_nfs)
    hone("cache", "import", "empty.jsonl", "--cache", "nfs.db")  # as on the host that exports it
    assert journal_mode(hone.folder / "nfs.db") == "delete"
    (hone.folder / "local").mkdir()
    script = '"$0" cache import empty.jsonl --cache local/c.db && cp local/c.db local.db'
    with_mount(hone, "-t tmpfs tmpfs local", "sh", "-c", script, hone.path)
    assert journal_mode(hone.folder / "local.db") == "wal"


def test_a_cache_on_a_network_leaves_its_log_whole_though_many_open_it_at_once(hone, on_nfs):
    model = one_matmul(hone.folder / "m.onnx")
    hone("tune", model, "-o", "m.so", *QUICK)
    killed_writer(hone.cache, "PRAGMA journal_mode = WAL", "UPDATE trials SET message = 'logged'")
    os.remove(f"{hone.cache}-shm")
    for process in [hone.start("cache", "export", "-", env=on_nfs) for _ in range(8)]:
        log, errors = process.communicate(timeout=120)
        assert log.count("logged") == 3, errors
    assert [file.name for file in hone.folder.glob("cache.db*")] == ["cache.db"]
    assert journal_mode(hone.cache) == "delete"
    hone("tune", model, "-o", "m.so", *QUICK, env=on_nfs)
    assert hone.json("cache", "stats")["trials"] == 6
