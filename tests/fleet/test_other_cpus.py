"""Libraries for other CPUs, built here and run by a C program under qemu."""

import platform
import re
import subprocess

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from cluster import hone
from nets import Net, f32, i64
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


def run_on(cpu, target, network, folder, x=None):
    cache = folder / "cache.db"
    other = one_matmul(folder / "other.onnx")
    for name, model in (("net", network), ("other", other)):
        hone("compile", model, "-o", folder / f"{name}.so", "--target", target, "--cache", cache)
    arch = "aarch64" if target.startswith("aarch64") else "x86_64"
    subprocess.run(
        [
            *f"clang-19 --target={arch}-linux-gnu -fuse-ld=lld -std=c99 -pedantic -Werror".split(),
            *("-Wall", f"-I{ROOT}", "-include", folder / "net.h", "-include", folder / "other.h"),
            *(ROOT / "tests/fleet/driver.c", folder / "other.so", folder / "net.so"),
            *("-o", folder / "driver"),
        ],
        check=True,
    )
    if x is None:
        x = np.random.default_rng(1).normal(size=(1, 5, 19, 17)).astype(np.float32)
    command = [f"qemu-{arch}", "-L", f"/usr/{arch}-linux-gnu", "-cpu", cpu, folder / "driver"]
    return subprocess.run(command, input=x.tobytes(), capture_output=True), x


@pytest.mark.parametrize(
    ("cpu", "target"),
    [("cortex-a53", "aarch64"), ("Nehalem", "x86-64-v2"), ("Haswell", "x86-64-v3")],
)
def test_the_oldest_cpu_of_a_target_gets_the_right_values(cpu, target, network, tmp_path):
    result, x = run_on(cpu, target, network, tmp_path)
    (expected,) = run_onnxruntime(network, {"x": x})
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


def exact_products(folder):
    """Products of bytes, nibbles and bfloat16 at prime sizes, with an input and their sums."""
    net = Net(opset=21)
    rows, depth, columns = 13, 131, 37
    x = f32(net.rng.choice([0, 1, 127, 128, 254, 255], (rows, depth)))
    x[0], x[1, :32] = 255, 255
    given = net.input(name="x", value=x)
    whole = net.op("Cast", given, to=onnx.TensorProto.UINT8)
    results, expected = [], []
    # Weights of each headroom, with a few runs that overflow it.
    for largest in (16, 32, 64, 128):
        weights = net.rng.integers(-largest, largest, (depth, columns)).astype(np.int8)
        weights[:4, 0], weights[-3:, -1] = -128, 127
        sums = net.op("MatMulInteger", whole, weights)
        results.append(net.op("Cast", sums, to=onnx.TensorProto.FLOAT))
        expected.append(x @ weights.astype(float))
    # With 127 in each block, quantising the activations changes nothing.
    blocks = np.where(np.arange(128) % 32 == 0, 127, x[:, :128] // 2)
    left = net.op("Floor", net.op("Div", net.op("Slice", given, *i64([[0], [128], [1]])), f32(2)))
    left = net.op("Where", np.arange(128) % 32 == 0, f32(127), left)
    codes = net.rng.choice([0, 1, 8, 15], (columns, 128)).astype(np.uint8)
    codes[0] = 15
    packed = (codes[:, ::2] | codes[:, 1::2] << 4).reshape(columns, 4, 16)
    sizes = {"K": 128, "N": columns, "block_size": 32, "accuracy_level": 4}
    scales = np.ones((columns, 4), np.float32)
    results.append(net.op("MatMulNBits", left, packed, scales, domain="com.microsoft", **sizes))
    expected.append(blocks @ (codes.T - 8.0))
    weights = f32(net.rng.integers(-128, 128, (128, columns)))
    halves = [net.op("Cast", array, to=onnx.TensorProto.BFLOAT16) for array in (left, weights)]
    wide = [net.op("Cast", array, to=onnx.TensorProto.FLOAT) for array in halves]
    results.append(net.op("MatMul", *wide))
    expected.append(blocks @ weights.astype(float))
    net.outputs(net.op("Concat", *results, axis=0))
    return net.save(folder), x, np.concatenate(expected)


@pytest.mark.parametrize(
    ("cpu", "target", "dots"),
    [
        ("Nehalem", "x86-64-v2", {"widened"}),
        ("Haswell", "x86-64-v3", {"vpmaddubsw", "vpmaddubsw8", "widened"}),
        ("cortex-a53", "aarch64", {"widened"}),
        ("neoverse-n1", "aarch64+dotprod", {"sdot"}),
        ("max", "aarch64+dotprod+i8mm+bf16", {"sdot", "usdot", "bfdot"}),
    ],
)
def test_dot_instructions_give_exact_integers(cpu, target, dots, tmp_path):
    model, x, expected = exact_products(tmp_path)
    result, _ = run_on(cpu, target, model, tmp_path, x)
    assert result.returncode == 0, result.stderr
    np.testing.assert_array_equal(np.frombuffer(result.stdout, np.float32), expected.ravel())
    assert dots <= set(re.findall(r"dot=(\w+)", (tmp_path / "net.so").read_text("latin-1")))


@pytest.mark.parametrize(
    ("cpu", "target", "feature"),
    [
        ("cortex-a53", "aarch64+dotprod", "dotprod"),
        ("neoverse-n1", "aarch64+i8mm", "i8mm"),
        ("Haswell", "x86-64-v3+avxvnni", "avxvnni"),
    ],
)
def test_only_a_library_with_dot_instructions_needs_them(cpu, target, feature, network, tmp_path):
    assert run_on(cpu, target, network, tmp_path)[0].returncode == 0
    model, x, _ = exact_products(tmp_path)
    result, _ = run_on(cpu, target, model, tmp_path, x)
    assert result.returncode == UNSUPPORTED_CPU
    assert f"lacks {feature}" in result.stderr.decode()


def test_a_worker_times_nothing_for_a_cpu_that_it_is_not(cluster):
    cluster.start_server()
    assert "aarch64" in cluster.client("worker", "--target", "aarch64", status=2).stderr
    assert cluster.json("devices")["classes"] == []
