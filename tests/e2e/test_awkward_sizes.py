"""Operators at the sizes and along the axes where they take a path of their own."""

import itertools

import numpy as np
import pytest

from nets import Net, check, f32, i64, run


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


def test_tiles_of_long_rows_and_resizes_that_shrink_one_axis(hone):
    net = Net()
    x = net.input(1, 2, 23, 37)
    net.outputs(net.op("Tile", x, i64([1, 2, 3, 5])))
    for mode, sizes in itertools.product(("nearest", "linear"), ([7, 11], [7, 50], [41, 11])):
        net.outputs(net.op("Resize", x, "", "", i64([1, 2, *sizes]), mode=mode))
    check(hone, net)
