"""Models whose results a shortcut in arithmetic would change, compiled and tuned."""

import math

import numpy as np
import pytest

from hone import load
from nets import Net, assert_close, f32, i64, input_flags, run
from support import Layers

SAME = {"pads": [1] * 4}
# The last is tuned for Intel's cores, on which products flush subnormals.
WAYS = {
    "compile": ("compile",),
    "tune": ("tune", "--trials", "12"),
    "flushing": ("compile", "--target", "x86-64-v2"),
}
# Where the machine model finds that it pays for a middling product.
STRASSEN = ("compile", "--target", "x86-64-v2", "--threads", "1")


def build(hone, net, way=("compile",)):
    hone(way[0], net.save(hone.folder), "-o", "net.so", *way[1:])


def algorithms(hone):
    subgraphs = load(hone.folder / "net.so").info["subgraphs"]
    return {subgraph["schedule"].split()[0].rstrip("24") for subgraph in subgraphs}


def window_sums(x, w):
    """A padded 3 x 3 convolution in float64."""
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    return np.einsum("ncyxij,kcij->nkyx", windows, w.astype(float))


def counts_of_a_mask_are_whole():
    net = Net()
    mask = f32(net.rng.random((1, 16, 20, 20)) < 0.7)
    ones = np.ones((16, 16, 3, 3), np.float32)
    return net.outputs(net.op("Conv", net.input(value=mask), ones, **SAME)), window_sums(mask, ones)


def products_of_whole_numbers_are_exact():
    net = Net()
    x, w = net.rng.integers(-9, 10, (32, 255)), net.rng.integers(-1, 2, (255, 256))
    return net.outputs(net.op("MatMul", net.input(value=f32(x)), f32(w))), x @ w


def a_product_less_itself_is_zero():
    net = Net()
    x = net.normal(5, 33)
    first, second = (net.op("Mul", net.input(value=x), f32(1 / 1.3)) for _ in range(2))
    return net.outputs(net.op("Sub", first, second)), np.zeros_like(x)


def a_softmax_of_scaled_huge_logits_is_even():
    net = Net()
    logits = net.input(value=np.full((6, 32), np.finfo(np.float32).min))
    weights = net.op("Softmax", net.op("Mul", logits, f32(1 / 1.3)))
    return net.outputs(weights), np.full((6, 32), 1 / 32)


def a_scale_applies_before_the_sum_can_overflow():
    net = Net()
    x = net.op("Mul", net.input(value=np.full((4, 16), 2.0**120, np.float32)), f32(2.0**-120))
    y = net.op("MatMul", x, net.input(value=np.full((16, 8), 2.0**20, np.float32)))
    return net.outputs(y), np.full((4, 8), 2.0**24)


def subnormals_pass_through_arithmetic():
    net = Net()
    x = f32(np.arange(-9, 10) * 2.0**-140)
    return net.outputs(net.op("Add", net.input(value=x), net.input(value=x))), 2 * x


def large_weights_bring_subnormals_back():
    net = Net()
    x = net.input(value=np.full((4, 16), 2.0**-140, np.float32))
    y = net.op("MatMul", x, np.full((16, 8), 2.0**120, np.float32))
    return net.outputs(y), np.full((4, 8), 2.0**-16)


def subnormal_products_can_be_normalised():
    net = Net()
    belief = net.input(value=np.full((3, 8), 2.0**-130, np.float32))
    moved = net.op("MatMul", belief, np.full((8, 8), 1 / 8, np.float32))
    y = net.op("Div", moved, net.op("ReduceSum", moved, i64([1])))
    return net.outputs(y), np.full((3, 8), 1 / 8)


def a_product_that_is_summed_and_kept_is_rounded_once():
    net = Net()
    rows = np.repeat(f32(1e6 * net.normal(64, 1)), 4, axis=1)
    scaled = net.op("Mul", net.input(value=rows), f32(1 / 1.3))
    y = net.op("Sub", scaled, net.op("ReduceMean", scaled, axes=[-1]))
    return net.outputs(y), np.zeros_like(rows)


def a_softmax_averages_huge_values():
    net = Net()
    weights = net.op("Softmax", net.input(value=np.zeros((8, 64), np.float32)))
    y = net.op("MatMul", weights, net.input(value=np.full((64, 16), -(2.0**127), np.float32)))
    return net.outputs(y), np.full((8, 16), -(2.0**127))


def large_inputs_bring_subnormals_back():
    net = Net()
    x = net.input(value=np.full((4, 16), 2.0**-140, np.float32))
    y = net.op("MatMul", x, net.input(value=np.full((16, 8), 2.0**120, np.float32)))
    return net.outputs(y), np.full((4, 8), 2.0**-16)


def subnormal_terms_of_tiny_weights_add_up():
    net = Net()
    x = net.input(value=np.full((4, 64), 2.0**-64, np.float32))
    y = net.op("MatMul", x, np.full((64, 8), 2.0**-64, np.float32))
    return net.outputs(y), np.full((4, 8), 2.0**-122)


def a_scattered_sum_keeps_its_small_terms():
    net = Net()
    total, ones = net.input(value=f32([2**24])), net.input(value=np.ones(1000, np.float32))
    y = net.op("ScatterElements", total, np.zeros(1000, np.int64), ones, reduction="add")
    return net.outputs(y), [2**24 + 1000]


def a_running_sum_keeps_its_small_terms():
    net = Net()
    x = f32([2**24] + [1] * 1000)
    return net.outputs(net.op("CumSum", net.input(value=x), i64(0))), f32(np.cumsum(x, dtype=float))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "make",
    [
        counts_of_a_mask_are_whole,
        products_of_whole_numbers_are_exact,
        a_product_less_itself_is_zero,
        a_softmax_of_scaled_huge_logits_is_even,
        a_scale_applies_before_the_sum_can_overflow,
        subnormals_pass_through_arithmetic,
        large_weights_bring_subnormals_back,
        subnormal_products_can_be_normalised,
        a_product_that_is_summed_and_kept_is_rounded_once,
        a_softmax_averages_huge_values,
        large_inputs_bring_subnormals_back,
        subnormal_terms_of_tiny_weights_add_up,
        a_scattered_sum_keeps_its_small_terms,
        a_running_sum_keeps_its_small_terms,
    ],
)
def test_is_exact(make, way, hone):
    net, expected = make()
    build(hone, net, WAYS[way])
    np.testing.assert_array_equal(run(hone, net.feed)[0], expected)


@pytest.mark.parametrize("way", WAYS)
def test_logarithms_see_subnormal_floors_and_powers(way, hone):
    net = Net()
    silence = net.op("MatMul", net.input(value=np.zeros((4, 9), np.float32)), net.normal(9, 8))
    exponents = f32(np.linspace(-95, -80, 16))
    net.outputs(
        net.op("Log", net.op("Max", silence, f32(1e-38))),
        net.op("Log", net.op("Exp", net.input(value=exponents))),
    )
    build(hone, net, WAYS[way])
    floors, again = run(hone, net.feed)
    np.testing.assert_allclose(floors, np.log(1e-38), rtol=1e-6)
    np.testing.assert_allclose(again, exponents, rtol=1e-5)


@pytest.mark.parametrize("way", WAYS)
def test_tiny_values_survive_products_on_their_way_to_what_magnifies_them(way, hone):
    net = Net()
    x, first, second = 1e-39 * np.abs(net.normal(4, 16)), net.normal(16, 16), net.normal(16, 8)
    layers = net.op("MatMul", net.op("MatMul", net.input(value=x), first), second)
    decay, growth = (net.op("Exp", net.input(value=f32(np.full((4, 4), v)))) for v in (-88, 87))
    net.outputs(net.op("Mul", layers, f32(1e38)), net.op("MatMul", decay, growth))
    build(hone, net, WAYS[way])
    expected = x.astype(float) @ first @ second * 1e38, np.full((4, 4), 4 / np.e)
    assert_close(run(hone, net.feed), [f32(output) for output in expected])


def test_a_bright_channel_with_small_weights_hides_no_fill_value(hone):
    net = Net()
    x, w = net.normal(1, 32, 28, 28), net.normal(32, 32, 3, 3)
    x[:, 0], w[:, 0], x[0, 5, 13, 21] = 1e6, w[:, 0] * 1e-6, -999999
    build(hone, net.outputs(net.op("Conv", net.input(value=x), w, **SAME)))
    assert "winograd" in algorithms(hone)
    error = np.abs(run(hone, net.feed)[0] - window_sums(x, w))
    assert (error <= 4e-6 * window_sums(np.abs(x), np.abs(w))).all()


def test_verify_sees_errors_beside_a_huge_value(hone):
    def model(factor):
        net = Net()
        x = net.input(name="x", value=f32([-3e30, *range(99)]))
        return net.outputs(net.op("Mul", x, f32([1] + [factor] * 99)))

    build(hone, model(2))
    flags = input_flags(hone.folder, model(2).feed)
    hone("verify", "net.so", "net.onnx", *flags)
    hone("verify", "net.so", model(3).save(hone.folder, "other.onnx"), *flags, status=1)


@pytest.mark.parametrize("way", ["compile", "tune"])
def test_the_mean_of_a_large_image_keeps_its_digits_with_channels_last(way, hone):
    net = Net()
    x, w = f32(net.rng.uniform(0.88, 1, (1, 3, 384, 384))), np.abs(net.normal(16, 3, 1, 1))
    net.outputs(net.op("GlobalAveragePool", net.op("Conv", net.input(value=x), w)))
    build(hone, net, WAYS[way])
    expected = w[:, :, 0, 0] @ x.mean((0, 2, 3), float)
    np.testing.assert_allclose(run(hone, net.feed)[0].ravel(), expected, rtol=4e-7)


@pytest.mark.parametrize(
    "flags", [(), ("--dim", "height=1..40", "--typical", "height=28")], ids=["fixed", "ranged"]
)
def test_winograd_leaves_awkward_images_to_the_direct_algorithm(flags, hone):
    net = Net()
    shape, w = (1, 32, 28, 28), net.normal(32, 32, 3, 3)
    name = net.input(*shape, declared=[1, 32, "height" if flags else 28, 28])
    build(hone, net.outputs(net.op("Conv", name, w, **SAME)), ("compile", *flags))
    assert "winograd" in algorithms(hone)

    model = load(hone.folder / "net.so", threads=2)
    images = [net.normal(*shape) for _ in range(8)]
    for image, cell in zip(images, (np.nan, np.inf, -3e30, -9999), strict=False):
        image[0, 5, 13, 21] = cell
    images[4][..., 6:17, 5:19] = 0
    images[5][..., 27:, :] *= 1e6
    images[6] *= 1e36 / 32
    for image in images:
        (actual,) = model.run({name: image}).values()
        expected, scale = window_sums(image, w), window_sums(np.abs(image), np.abs(w))
        finite = np.isfinite(expected)
        np.testing.assert_array_equal(actual[~finite], expected[~finite])
        assert (np.abs(actual[finite] - expected[finite]) <= 4e-6 * scale[finite]).all()


def test_strassen_leaves_awkward_rows_to_the_direct_algorithm(hone):
    net = Net()
    w = net.normal(512, 1027)
    w[3] *= 1e-6
    w[:, [7, 20]] *= f32([0, 1e-9])
    build(hone, net.outputs(net.op("MatMul", net.input(129, 512, name="x"), w)), STRASSEN)
    assert algorithms(hone) == {"strassen"}

    model = load(hone.folder / "net.so", threads=2)
    requests = [net.normal(129, 512) for _ in range(8)]
    for x, cell in zip(requests, (np.nan, np.inf, -3e30, -99999), strict=False):
        x[40, 300] = cell
    requests[4][64] = 0
    requests[5][:, 3] *= 1e6
    requests[6] *= 1e35
    for x in requests:
        with np.errstate(invalid="ignore"):
            expected, scale = x.astype(float) @ w, np.abs(x.astype(float)) @ np.abs(w)
        actual, finite = model(x), np.isfinite(expected)
        np.testing.assert_array_equal(actual[~finite], expected[~finite])
        assert (np.abs(actual[finite] - expected[finite]) <= 2e-6 * scale[finite]).all()


def test_a_column_that_passes_a_feature_on_stays_exact(hone):
    net = Net()
    w = net.normal(512, 1027)
    w[:, 9] = np.arange(512) == 5
    build(hone, net.outputs(net.op("MatMul", net.input(129, 512, name="x"), w)), STRASSEN)
    np.testing.assert_array_equal(run(hone, net.feed)[0][:, 9], net.feed["x"][:, 5])


def through_a_pool(net, x):
    return net.op("AveragePool", net.op("Abs", x), kernel_shape=[2, 2])


READERS = {
    "leaky": (True, lambda net, x: net.op("LeakyRelu", x)),
    "prelu": (True, lambda net, x: net.op("PRelu", x, net.normal(32, 1, 1))),
    "silu": (True, lambda net, x: net.op("Mul", x, net.op("Sigmoid", x))),
    "mish": (True, lambda net, x: net.op("Mish", x)),
    "elu": (True, lambda net, x: net.op("Elu", x)),
    "instance_norm": (True, lambda net, x: net.op("InstanceNormalization", x, *net.normal(2, 32))),
    "learned_layer": (True, lambda net, x: net.op("Round", net.conv(x, 32, 8, 1))),
    "comparison": (False, lambda net, x: net.op("Greater", net.op("Sigmoid", x), f32(0.5))),
    "rounding": (False, lambda net, x: net.op("Round", x)),
    "integer": (False, lambda net, x: net.op("Cast", x, to=6)),
    "logarithm": (False, lambda net, x: net.op("Log", through_a_pool(net, x))),
    "root": (False, lambda net, x: net.op("Sqrt", net.op("Transpose", net.op("Relu", x)))),
    "divisor": (False, lambda net, x: net.op("Div", f32(2), x)),
}


@pytest.mark.parametrize("reader", READERS)
def test_winograd_depends_on_what_reads_the_result(reader, hone):
    net = Layers()
    mixes, read = READERS[reader]
    build(hone, net.outputs(read(net, net.conv(net.input(1, 32, 28, 28), 32, 32, 3))))
    assert ("winograd" in algorithms(hone)) == mixes


def test_erf_has_no_bias_that_a_wide_layer_would_add_up(hone):
    net = Net()
    x = np.linspace(0.5, 4, 50_000, dtype="f")
    net.outputs(net.op("Erf", net.input(value=x, name="x")))
    hone("compile", net.save(hone.folder), "-o", "net.so")
    exact = np.array([math.erf(value) for value in x.tolist()])
    errors = load(hone.folder / "net.so")(x) - exact
    assert abs(np.mean(errors)) < 1e-8
    assert np.abs(errors[x > 2]).max() < 2**-24
