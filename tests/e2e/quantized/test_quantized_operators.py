"""Each quantised operator, against ONNX Runtime or exact integers."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

from hone import load
from nets import Net, check, check_feeds, f32, i64

BYTES = pytest.mark.parametrize("dtype", [np.uint8, np.int8])


def microsoft(net, kind, *operands, **attributes):
    return net.op(kind, *operands, domain="com.microsoft", **attributes)


def codes(net, dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return net.rng.integers(limits.min, limits.max + 1, shape).astype(dtype)


def weights(net, *shape):
    """Small enough that ONNX Runtime's products do not saturate."""
    return net.rng.integers(-63, 64, shape).astype(np.int8)


def scales(net, *shape):
    return f32(net.rng.uniform(0.005, 0.02, shape))


def quantized_input(net, dtype, *shape):
    zero = np.array(131 if dtype == np.uint8 else -7, dtype)
    return net.input(value=codes(net, dtype, *shape)), f32(0.031), zero


def output_of(dtype, scale):
    return f32(scale), np.array(101 if dtype == np.uint8 else -21, dtype)


@BYTES
@pytest.mark.parametrize("other", [np.uint8, np.int8])
def test_integer_products_are_exact_at_the_extremes(hone, dtype, other):
    net = Net()
    a, b = codes(net, dtype, 2, 7, 67), codes(net, other, 67, 37)
    a[0, 0], b[:, 0], b[:, 1] = np.iinfo(dtype).max, np.iinfo(other).max, np.iinfo(other).min
    by_row, by_column = codes(net, dtype, 2, 7, 1), codes(net, other, 37)
    x = net.input(value=a)
    net.outputs(net.op("MatMulInteger", x, b), net.op("MatMulInteger", x, b, by_row, by_column))
    net.outputs(net.op("MatMulInteger", x, net.input(value=b), by_row[0, 0, 0], by_column[0]))
    a, b = a.astype(np.int32), b.astype(np.int32)
    expected = [a @ b, (a - by_row) @ (b - by_column), (a - by_row[0, 0, 0]) @ (b - by_column[0])]
    check(hone, net, expected=expected)


@pytest.mark.parametrize(
    ("channels", "group", "size"), [(3, 1, 5), (24, 24, 3), (24, 2, 3), (20, 1, 1)]
)
def test_integer_convolutions_pad_with_the_zero_point(hone, channels, group, size):
    net = Net()
    x = net.input(value=codes(net, np.uint8, 2, channels, 11, 9))
    w = codes(net, np.uint8, 24, channels // group, size, size)
    options = {"group": group, "pads": [2, 1, 0, 1], "strides": [2, 1]}
    net.outputs(net.op("ConvInteger", x, w, np.uint8(77), np.uint8(140), **options))
    check(hone, net)


@BYTES
def test_qlinear_products_have_the_bits_of_onnx_runtime_s(hone, dtype):
    net = Net()
    x, bias = quantized_input(net, dtype, 1, 16, 9, 9), np.int32(net.rng.integers(-9999, 9999, 32))
    for group in (1, 16):
        w = weights(net, 32, 16 // group, 3, 3), scales(net, 32), np.zeros(32, np.int8)
        y = output_of(dtype, 0.07)
        net.outputs(net.op("QLinearConv", *x, *w, *y, bias, group=group, pads=[1] * 4))
    a = quantized_input(net, dtype, 5, 40)
    b = weights(net, 40, 32), scales(net, 32), np.zeros(32, np.int8)
    net.outputs(net.op("QLinearMatMul", *a, *b, *output_of(dtype, 0.09)))
    net.outputs(microsoft(net, "QGemm", *a, *b, bias, *output_of(dtype, 0.09)))
    net.outputs(microsoft(net, "QGemm", *a, b[0].T.copy(), *b[1:], bias, transB=1, alpha=0.5))
    check(hone, net)


@BYTES
def test_the_qlinear_family_is_within_a_step(hone, dtype):
    net = Net()
    x, other = (quantized_input(net, dtype, 2, 6, 7, 5) for _ in range(2))
    y, fine = output_of(dtype, 0.053), (f32(1 / 256), np.array(np.iinfo(dtype).min, dtype))
    window = {"kernel_shape": [3, 3], "pads": [1] * 4}
    for kind, operands, attributes in [
        ("Add", (*x, *other, *y), {}),
        ("Mul", (*x, *other, *y), {}),
        ("LeakyRelu", (*x, *y), {"alpha": 0.2}),
        ("Sigmoid", (*x, *fine), {}),
        ("Softmax", (*x, *fine), {"axis": 1, "opset": 13}),
        ("Softmax", (*x, *fine), {"axis": 2, "opset": 11}),
        ("AveragePool", (*x, *y), window),
        ("AveragePool", (*x, *y), window | {"channels_last": 1}),
        ("GlobalAveragePool", (*x, *y), {"channels_last": 1}),
        ("Concat", (*y, *x, *other), {"axis": 2}),
        ("Where", (net.input(value=net.normal(7, 5) > 0), *x, *other, *y), {}),
    ]:
        net.outputs(microsoft(net, f"QLinear{kind}", *operands, **attributes))
    hone("compile", net.save(hone.folder), "-o", "net.so")
    outputs = load(hone.folder / "net.so").run(net.feed).values()
    for actual, expected in zip(outputs, net.expected(), strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        gaps = np.abs(actual.astype(int) - expected)
        assert gaps.max() <= 1
        assert gaps.mean() < 0.05


def test_activations_are_quantised_at_run_time(hone):
    net = Net()
    x = net.input(3, 5, 72, name="x", declared=["batch", "length", 72])
    b, scale, bias = weights(net, 72, 48), scales(net, 48), net.normal(48)
    stored, step, zero = net.op("DynamicQuantizeLinear", x, out=3)
    sums = net.op("Cast", net.op("MatMulInteger", stored, b, zero), to=TensorProto.FLOAT)
    net.outputs(stored, step, zero, net.op("Mul", sums, net.op("Mul", step, f32(0.01))))
    net.outputs(microsoft(net, "DynamicQuantizeMatMul", x, b, scale, "", bias))
    net.outputs(microsoft(net, "MatMulIntegerToFloat", stored, b, step, scale, zero, "", bias))
    feeds = [{"x": array} for array in (net.normal(1, 1, 72), np.zeros((2, 9, 72), "f"))]
    check_feeds(hone, net, [*feeds, {"x": 5 + net.normal(1, 33, 72)}])


@pytest.mark.parametrize("steps", [3, "steps"])
def test_a_dynamically_quantised_lstm(hone, steps):
    net = Net()
    x = net.input(3, 2, 20, declared=[steps, 2, 20])
    operands = [x, weights(net, 2, 20, 64), weights(net, 2, 16, 64), net.normal(2, 128), *[""] * 4]
    operands += [
        scales(net, 2, 64),
        np.zeros((2, 64), np.int8),
        scales(net, 2),
        np.zeros(2, np.int8),
    ]
    options = {"hidden_size": 16, "direction": "bidirectional", "out": 3}
    check(
        hone,
        net.outputs(*microsoft(net, "DynamicQuantizeLSTM", *operands, **options)),
        tolerance=2e-3,
    )


def test_quantised_attention_and_embeddings(hone):
    net = Net()
    x, scale, zero = quantized_input(net, np.uint8, 2, 7, 32)
    mask = net.input(value=np.int32([[1] * 7, [1] * 4 + [0] * 3]))
    operands = x, weights(net, 32, 96), net.normal(96), scale, f32(0.002), mask, zero, np.int8(0)
    net.outputs(microsoft(net, "QAttention", *operands, num_heads=2))
    ids = net.input(value=np.int32(net.rng.integers(0, 50, (2, 7))))
    tables = [codes(net, np.uint8, *shape) for shape in [(50, 32), (9, 32), (2, 32), (32,), (32,)]]
    operands = ids, mask, *tables, mask, *scales(net, 5), *codes(net, np.uint8, 5)
    net.outputs(*microsoft(net, "QEmbedLayerNormalization", *operands, epsilon=1e-5, out=2))
    check(hone, net)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("depth", [96, 70])
def test_weights_of_few_bits(hone, bits, depth):
    net = Net()
    x = net.input(5, depth, name="x", declared=["rows", depth])
    operands = x, codes(net, np.uint8, 37, 3, 4 * bits), scales(net, 37, 3)
    sizes = {"K": depth, "N": 37, "bits": bits, "block_size": 32}
    packed = codes(net, np.uint8, 37, (3 * bits + 7) // 8)
    net.outputs(microsoft(net, "MatMulNBits", *operands, **sizes))
    net.outputs(microsoft(net, "MatMulNBits", *operands, packed, "", net.normal(37), **sizes))
    if bits == 4:
        net.outputs(microsoft(net, "MatMulNBits", *operands, 8 + net.normal(37, 3), **sizes))
    check_feeds(hone, net, [{"x": net.normal(1, depth)}])


def test_accuracy_level_4_quantises_each_block_of_activations(hone):
    net = Net()
    x, packed, scale = net.normal(7, 128), codes(net, np.uint8, 48, 4, 16), scales(net, 48, 4)
    sizes = {"K": 128, "N": 48, "block_size": 32, "accuracy_level": 4}
    x[2, 32:64] = 0
    given = net.input(value=x)
    net.outputs(*(microsoft(net, "MatMulNBits", given, packed, scale * k, **sizes) for k in (1, 2)))
    blocks = x.reshape(7, 4, 32)
    step = np.abs(blocks).max(2, keepdims=True) / f32(127)
    rounded = (np.rint(blocks / np.maximum(step, 1e-30)) * step).reshape(7, 128)
    decoded = (np.stack([packed & 15, packed >> 4], 3).reshape(48, 4, 32) - f32(8)) * scale[
        ..., None
    ]
    expected = rounded @ decoded.reshape(48, 128).T
    check(hone, net, expected=[expected, 2 * expected], tolerance=1e-5)
    hone("verify", "net.so", "net.onnx")


def test_gathering_from_blocks(hone):
    net = Net(opset=21)
    ids = net.input(value=i64([[0, 9, -1], [4, 4, 2]]))
    scale = scales(net, 10, 3)
    for table, zero in [
        (codes(net, np.uint8, 10, 24), codes(net, np.uint8, 10, 2)),
        (codes(net, np.uint8, 10, 24), ""),
        (codes(net, ml_dtypes.int4, 10, 48), codes(net, ml_dtypes.int4, 10, 3)),
        (codes(net, ml_dtypes.uint4, 10, 48), ""),
    ]:
        net.outputs(microsoft(net, "GatherBlockQuantized", table, ids, scale, zero, block_size=16))
    check(hone, net)


@pytest.mark.parametrize(
    "dtype",
    [getattr(ml_dtypes, f"float8_{name}") for name in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")]
    + [ml_dtypes.float4_e2m1fn],
)
def test_every_small_float_and_every_tie_between_two(hone, dtype):
    net = Net(opset=23)
    every = np.arange(1 << ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype)
    values = np.unique(f32(every)[np.isfinite(f32(every))])
    ties = (values[1:] + values[:-1]) / 2
    x = np.concatenate([values, ties, np.nextafter(ties, f32(1e9)), np.nextafter(ties, f32(-1e9))])
    stored = net.op("QuantizeLinear", net.input(value=x), f32(1), np.zeros((), dtype))
    net.outputs(net.op("DequantizeLinear", stored, f32(1)))
    net.outputs(net.op("DequantizeLinear", net.input(value=every, name="codes"), f32(2)))
    hone("compile", net.save(hone.folder), "-o", "net.so")
    rounded, doubled = (
        load(hone.folder / "net.so").run(net.feed | {"codes": every.view("u1")}).values()
    )
    np.testing.assert_array_equal(rounded, f32(x.astype(dtype)))
    np.testing.assert_array_equal(doubled, 2 * f32(every))


@pytest.mark.parametrize(
    ("kind", "operands", "cause"),
    [
        ("DequantizeLinear", [f32([1, 2]), np.uint8([0, 0])], "must have"),
        ("DequantizeLinear", [f32(1), np.int8(0)], "the zero point is int8"),
        ("MatMulInteger", [np.ones((5, 2), np.int16)], "must be int8 or uint8"),
        ("Add", [np.ones(5, ml_dtypes.int4)], "int4 is not supported"),
    ],
)
def test_operands_that_do_not_fit_are_named(hone, kind, operands, cause):
    net = Net(opset=21)
    net.outputs(net.op(kind, net.input(value=codes(net, np.uint8, 3, 5)), *operands))
    assert cause in hone("compile", net.save(hone.folder), "-o", "net.so", status=2).stderr
