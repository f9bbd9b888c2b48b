"""The Python package."""

import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import numpy as np
import onnx
import onnxruntime
import pytest

import hone as package
from support import made_up_feed, one_matmul, run_onnxruntime

pytestmark = pytest.mark.usefixtures("python_environment")


@pytest.fixture(scope="module")
def library(module_hone):
    source = one_matmul(module_hone.folder / "m.onnx")
    module_hone("compile", source, "-o", "m.so", "--threads", 2)
    return module_hone.folder / "m.so"


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def test_a_model_proto_is_tuned_and_called_in_each_way(hone):
    source = one_matmul(hone.folder / "m.onnx", rows="rows")
    model = package.tune(onnx.load(source), dims={"rows": 7}, trials=3, threads=1)
    assert model.summary["trials"] == 3
    feed = made_up_feed(model)
    x, (expected,) = feed["x"], run_onnxruntime(source, feed)
    results = [model(x), model(x=x), model(feed), model(np.asfortranarray(x)), model(x.tolist())]
    for result in results:
        assert_close(result, expected)
    assert len({result.ctypes.data for result in results}) == len(results)


def test_a_mistake_says_what_was_expected(library, hone):
    model = package.load(library)
    x = made_up_feed(model)["x"]
    for call, kind, message in (
        (lambda: model(z=x), ValueError, r'no input is named "z".*x: float32\[48, 96\]'),
        (lambda: model(), ValueError, '"x" is missing'),
        (lambda: model(x, x), TypeError, "once"),
        (lambda: model(x[:5]), ValueError, r"shape \(48, 96\), not \(5, 96\)"),
        (lambda: model(x.astype("d")), TypeError, "float32, not float64"),
        (lambda: model.run({"x": x}, {"y": x.ravel()[:3840].reshape(48, 80)}), ValueError, "overl"),
        (lambda: package.compile(hone.folder / "gone.onnx"), ValueError, "gone.onnx"),
        (lambda: package.compile(library, thread=1), TypeError, "threads"),
        (lambda: package.compile(42), TypeError, "torch.nn.Module"),
        (lambda: package.load(library.with_suffix(".onnx")), package.HoneError, "not a Hone"),
    ):
        with pytest.raises(kind, match=message):
            call()
    (hone.folder / "cut.so").write_bytes(library.read_bytes()[:9000])
    with pytest.raises(package.HoneError, match="cut short"):
        package.load(hone.folder / "cut.so")


def test_without_the_program_models_load_and_building_says_how_to_get_it(library, monkeypatch):
    monkeypatch.setenv("HONE", "/nowhere/hone")
    assert package.load(library).info["threads"] == 2
    with pytest.raises(package.HoneError, match="scripts/build"):
        package.compile(library.with_suffix(".onnx"))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_model_serves_many_threads_and_a_forked_child(library):
    model = package.load(library)
    feeds = [made_up_feed(model, seed) for seed in range(8)]
    expected = [model(feed) for feed in feeds]
    with ThreadPoolExecutor(4) as pool:
        assert all(map(np.array_equal, pool.map(model, feeds * 20), expected * 20))
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(0 if np.array_equal(model(feeds[0]), expected[0]) else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_a_file_that_was_overwritten_is_loaded_anew_and_the_old_model_lives_on(library, hone):
    path = shutil.copy(library, hone.folder / "served.so")
    old = package.load(path)
    feed = made_up_feed(old)
    before = old(feed)
    retrained = one_matmul(hone.folder / "new.onnx", seed=1)
    package.compile(retrained, output=hone.folder / "new.so")
    shutil.copy(hone.folder / "new.so", path)
    assert_close(package.load(path)(feed), run_onnxruntime(retrained, feed)[0])
    assert np.array_equal(old(feed), before)


def test_a_load_never_gives_the_code_of_an_earlier_one(library, hone):
    other = one_matmul(hone.folder / "other.onnx", seed=1)
    hone("compile", other, "-o", "other.so")
    kept = package.load(library, shared=True)
    feed = made_up_feed(kept)
    for shared in (True, False):
        package.load(library, shared=True)  # Dropped, but `kept` holds its code.
        model = package.load(hone.folder / "other.so", shared=shared)
        assert_close(model(feed), run_onnxruntime(other, feed)[0])


def test_loading_needs_no_memfd_create_in_os(library, monkeypatch):
    monkeypatch.delattr(os, "memfd_create")  # as in conda's Python
    model = package.load(library)
    feed = made_up_feed(model)
    assert_close(model(feed), run_onnxruntime(library.with_suffix(".onnx"), feed)[0])


def test_a_library_that_changes_while_it_is_copied_is_refused(library, hone, monkeypatch):
    path = shutil.copy(library, hone.folder / "served.so")
    copy = shutil.copyfileobj
    monkeypatch.setattr(shutil, "copyfileobj", lambda *a: (os.truncate(path, 9000), copy(*a)))
    with pytest.raises(package.HoneError, match="changed while"):
        package.load(path)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 targets")
def test_of_a_folder_the_best_library_that_runs_here_is_loaded(library, hone):
    for target in ("aarch64", "x86-64", "x86-64-v2"):
        hone(
            "compile", library.with_suffix(".onnx"), "-o", f"all/{target}/m.so", "--target", target
        )
    assert package.load(hone.folder / "all").info["target"] == "x86-64-v2"
    with pytest.raises(package.HoneError, match="another kind of CPU"):
        package.load(hone.folder / "all/aarch64")
    hidden = onnx.load(library.with_suffix(".onnx")).graph.node[0].output[0]
    hone("compile", library.with_suffix(".onnx"), "-o", "all/cut.so", "--outputs", hidden)
    with pytest.raises(package.HoneError, match="different models"):
        package.load(hone.folder / "all")


def test_compare_prints_speed_error_and_a_verdict(library):
    command = [sys.executable, "-m", "hone", "compare", library.with_suffix(".onnx")]
    options = ["--budget", "0s", "--rounds", "2", "--threads", "1"]
    lines = subprocess.check_output([*command, *options], text=True).splitlines()
    row = next(line.split() for line in lines if line.startswith("onnxruntime"))
    assert float(row[1]) > 0
    assert float(row[3]) < 1e-4
    assert any(line.startswith("Hone ") and "onnxruntime" in line for line in lines)


def test_compare_names_a_bad_input_file(library, hone):
    (hone.folder / "empty.npy").touch()
    command = [sys.executable, "-m", "hone", "compare", library.with_suffix(".onnx")]
    result = subprocess.run(
        [*command, "--input", f"x={hone.folder}/empty.npy"], capture_output=True, text=True
    )
    assert result.returncode == 2
    assert "empty.npy: not a .npy file" in result.stderr


def test_the_package_has_the_programs_version(hone):
    assert hone("--version").stdout.split() == ["hone", package.__version__]


def test_a_call_lets_other_python_threads_run(library):
    model = package.load(library)
    feed = made_up_feed(model)
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now a thread keeps the GIL until it gives it up.
    try:
        go.set()
        assert any(model(feed) is not None and ran for _ in range(100_000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_a_notebook_gets_the_live_bar(library, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", ModuleType("ipykernel"))
    monkeypatch.setenv("TERM", "xterm-color")
    package.tune(library.with_suffix(".onnx"), trials=3, threads=1)
    assert re.search(r"\r\[[#.]+\] \d+ s, \d trial", capsys.readouterr().err)
    package.tune(library.with_suffix(".onnx"), trials=1, threads=1, progress=False)
    assert capsys.readouterr().err == ""


def test_an_input_may_be_anything_that_offers_dlpack(library):
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    model = package.load(library)
    x = made_up_feed(model)["x"]
    unaligned = np.frombuffer(b"." + x.tobytes(), "f", offset=1).reshape(x.shape)
    for given in (Foreign(x), onnxruntime.OrtValue.ortvalue_from_numpy(x), unaligned):
        assert np.array_equal(model(given), model(x))


def test_calls_and_failures_keep_no_references(library):
    model = package.load(library)
    x, y = made_up_feed(model)["x"], np.empty((48, 80), "f")
    before = sys.getrefcount(x), sys.getrefcount(y)
    for _ in range(5):
        model.run({"x": x}, {"y": y})
        with pytest.raises(ValueError, match="shape"):
            model.run({"x": x}, {"y": y[1:]})
    result = model(x)
    assert (sys.getrefcount(x), sys.getrefcount(y), sys.getrefcount(result)) == (*before, 2)
