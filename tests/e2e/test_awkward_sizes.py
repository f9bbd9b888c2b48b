"""Operators at the sizes and along the axes where they take a path of their own."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto

from nets import Net, assert_close, check, f32, i64, run


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_top_k_selects_few_or_all_and_breaks_ties_by_position(hone, dtype):
    net = Net()
    x = net.input(value=net.rng.integers(-99, 99, (3, 1009)).astype(dtype))
    for (axis, k), largest in itertools.product(
        [(1, 1), (1, 16), (1, 17), (1, 700), (1, 1009), (0, 2)], (0, 1)
    ):
        net.outputs(*net.op("TopK", x, i64([k]), axis=axis, largest=largest, out=2))
    check(hone, net, tolerance=0)


@pytest.mark.parametrize("flags", [(), ("--dim", "n=1..50")])
def test_running_sums_along_each_axis(hone, flags):
    net = Net()
    declared = [5, "n", 1, 19] if flags else None
    x = net.input(value=f32(net.rng.integers(-9, 9, (5, 37, 1, 19))), declared=declared)
    for axis, reverse, exclusive in itertools.product(range(4), (0, 1), (0, 1)):
        net.outputs(net.op("CumSum", x, i64(axis), reverse=reverse, exclusive=exclusive))
    check(hone, net, *flags, tolerance=0)


def test_scattered_rows_that_meet(hone):
    net = Net(opset=18)
    table, rows = net.input(7, 37), net.input(12, 37)
    at = net.input(value=net.rng.integers(-7, 7, (12, 1)))
    for reduction in ("none", "add", "max"):
        net.outputs(net.op("ScatterND", net.op("Neg", table), at, rows, reduction=reduction))
    check(hone, net)


def test_a_long_scattered_sum_into_few_rows_keeps_its_small_terms(hone):
    net = Net(opset=18)
    table = net.input(value=np.full((3, 100, 19), 2**24, np.float32))
    at = net.input(value=i64([[[2, -1], [0, 7]]] * 50))
    rows = net.input(value=np.ones((50, 2, 19), np.float32))
    net.outputs(net.op("ScatterND", table, at, rows, reduction="add"))
    expected = net.feed[table].copy()
    expected[2, -1] = expected[0, 7] = 2**24 + 50
    check(hone, net, expected=[expected], tolerance=0)


@pytest.mark.parametrize("dilation", [5, 13, 20])
def test_a_widely_dilated_convolution(hone, dilation):
    net = Net()
    window = {"dilations": [dilation] * 2, "pads": [dilation] * 4}
    net.outputs(net.op("Conv", net.input(1, 8, 17, 19), net.normal(32, 8, 3, 3), **window))
    check(hone, net)


def test_an_infinite_weight_makes_nan_of_padding(hone):
    net = Net()
    weights = net.normal(32, 8, 3, 3)
    weights[3, 0, 0, 0] = np.inf
    net.outputs(net.op("Conv", net.input(1, 8, 9, 9), weights, dilations=[9, 9], pads=[9] * 4))
    hone("compile", net.save(hone.folder), "-o", "net.so")
    (y,) = run(hone, net.feed)
    assert np.isnan(y[0, 3]).all()
    assert np.isfinite(np.delete(y, 3, axis=1)).all()


def test_col2im_sums_blocks_that_overlap_touch_or_lie_apart(hone):
    net = Net(opset=18)
    for stride, dilation, pad in itertools.product((2, 5, 7), (1, 2), (0, 3)):
        places = [
            (size + pad + 1 - (k - 1) * dilation - 1) // stride + 1
            for size, k in ((13, 3), (41, 5))
        ]
        window = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": [pad, pad, 1, 1]}
        blocks = net.input(1, 2 * 15, places[0] * places[1])
        net.outputs(net.op("Col2Im", blocks, i64([13, 41]), i64([3, 5]), **window))
    check(hone, net)


@pytest.mark.parametrize("flags", [(), ("--target", "aarch64"), ("--target", "x86-64-v3")])
def test_every_float16_is_gathered_and_converted_exactly(hone, flags):
    net = Net()
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    table, at = net.input(value=halves), net.input(value=np.arange(2**16 - 3)[::-1].copy())
    picked = net.op("Gather", table, at)
    wide = net.op("Cast", picked, to=TensorProto.DOUBLE)
    whole = net.op("Cast", net.op("Cast", at, to=TensorProto.FLOAT), to=TensorProto.FLOAT16)
    tripled = net.op("Cast", net.op("Mul", wide, np.array(3.0)), to=TensorProto.FLOAT)
    net.outputs(picked, wide, whole, net.op("Cast", tripled, to=TensorProto.FLOAT16))
    # A conversion that LLVM leaves to a support library would not link.
    hone("compile", net.save(hone.folder), "-o", "net.so", *flags)
    if not flags:
        assert_close(run(hone, net.feed), net.expected(), tolerance=0)


def test_tiles_of_long_rows_and_resizes_that_shrink_one_axis(hone):
    net = Net()
    x = net.input(1, 2, 23, 37)
    net.outputs(net.op("Tile", x, i64([1, 2, 3, 5])))
    for mode, sizes in itertools.product(("nearest", "linear"), ([7, 11], [7, 50], [41, 11])):
        net.outputs(net.op("Resize", x, "", "", i64([1, 2, *sizes]), mode=mode))
    check(hone, net)
