"""Libraries for other CPUs, built here and run by a C program under qemu."""

import platform
import subprocess

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from cluster import hone
from paths import ROOT
from support import one_matmul, relative_error, run_onnxruntime

UNSUPPORTED_CPU = 4

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64's C library")


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """Sizes that no vector divides, and most kinds of kernel."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        network (float[1, 5, 19, 17] x) => (float[1, 37, 11] y) {
            a = Conv<pads = [1, 1, 1, 1]>(x, dense)
            b = Relu(a)
            c = Conv<pads = [1, 1, 1, 1], group = 37>(b, depthwise)
            d = Erf(c)
            e = MaxPool<kernel_shape = [3, 3], strides = [2, 2]>(d)
            f = ReduceMean<axes = [2], keepdims = 0>(e)
            g = LayerNormalization(f, scale)
            h = MatMul(g, matrix)
            i = Sin(h)
            y = Softmax(i)
        }""")
    shapes = {"dense": (37, 5, 3, 3), "depthwise": (37, 1, 3, 3), "scale": (8,), "matrix": (8, 11)}
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        values = random.normal(scale=0.3, size=shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    path = tmp_path_factory.mktemp("network") / "network.onnx"
    onnx.save(model, path)
    return path


def run_on(cpu, target, network, folder):
    cache = folder / "cache.db"
    other = one_matmul(folder / "other.onnx")
    for name, model in (("net", network), ("other", other)):
        hone("compile", model, "-o", folder / f"{name}.so", "--target", target, "--cache", cache)
    arch = "aarch64" if target == "aarch64" else "x86_64"
    subprocess.run(
        [
            *f"clang-19 --target={arch}-linux-gnu -fuse-ld=lld -std=c99 -pedantic -Werror".split(),
            *("-Wall", f"-I{ROOT}", "-include", folder / "net.h", "-include", folder / "other.h"),
            *(ROOT / "tests/fleet/driver.c", folder / "other.so", folder / "net.so"),
            *("-o", folder / "driver"),
        ],
        check=True,
    )
    x = np.random.default_rng(1).normal(size=(1, 5, 19, 17)).astype(np.float32)
    command = [f"qemu-{arch}", "-L", f"/usr/{arch}-linux-gnu", "-cpu", cpu, folder / "driver"]
    return subprocess.run(command, input=x.tobytes(), capture_output=True), run_onnxruntime(
        network, {"x": x}
    )[0]


@pytest.mark.parametrize(
    ("cpu", "target"),
    [("cortex-a53", "aarch64"), ("Nehalem", "x86-64-v2"), ("Haswell", "x86-64-v3")],
)
def test_the_oldest_cpu_of_a_target_gets_the_right_values(cpu, target, network, tmp_path):
    result, expected = run_on(cpu, target, network, tmp_path)
    assert result.returncode == 0, result.stderr
    assert relative_error([np.frombuffer(result.stdout, np.float32)], [expected.ravel()]) < 1e-4


@pytest.mark.parametrize(
    ("cpu", "target", "feature"),
    [
        ("core2duo", "x86-64-v2", "sse4.1"),
        ("Nehalem", "x86-64-v3", "avx2"),
        ("Haswell", "x86-64-v4", "avx512f"),
    ],
)
def test_a_cpu_that_is_too_old_is_refused_by_name(cpu, target, feature, network, tmp_path):
    result, _ = run_on(cpu, target, network, tmp_path)
    assert result.returncode == UNSUPPORTED_CPU
    assert f"lacks {feature}" in result.stderr.decode()


def test_a_worker_times_nothing_for_a_cpu_that_it_is_not(cluster):
    cluster.start_server()
    assert "aarch64" in cluster.client("worker", "--target", "aarch64", status=2).stderr
    assert cluster.json("devices")["classes"] == []
