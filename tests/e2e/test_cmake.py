"""hone_add_model, from find_package(Hone)."""

import subprocess

import numpy as np
import onnx
import pytest

from hone import load
from paths import HONE
from support import one_matmul, run_onnxruntime

PROJECT = """\
cmake_minimum_required(VERSION 3.19)
project(App LANGUAGES NONE)
find_package(Hone REQUIRED)
hone_add_model(net MODEL "my models/m.onnx" FLAGS --cache none.db)
add_custom_target(app ALL)
add_dependencies(app net_library)
"""


def cmake(*arguments):
    result = subprocess.run(["cmake", *arguments], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout


@pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja"])
def test_a_library_is_rebuilt_when_only_a_side_file_changes(tmp_path, generator):
    side_file = "onnx::w #1;$x.data"
    folder, build = tmp_path / "my models", tmp_path / "the build"
    folder.mkdir()
    model = one_matmul(folder / "m.onnx")
    onnx.save(onnx.load(model), model, save_as_external_data=True, location=side_file)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    cmake("-S", tmp_path, "-B", build, "-G", generator, f"-DCMAKE_PREFIX_PATH={HONE.parents[1]}")

    library = build / "hone/net/net.so"
    cmake("--build", build)
    built = library.stat().st_mtime_ns
    cmake("--build", build)
    assert library.stat().st_mtime_ns == built

    (-np.fromfile(folder / side_file, np.float32)).tofile(folder / side_file)
    cmake("--build", build)
    feed = {"x": np.ones((48, 96), np.float32)}
    (expected,) = run_onnxruntime(model, feed)
    np.testing.assert_allclose(load(library)(feed), expected, atol=1e-4)
