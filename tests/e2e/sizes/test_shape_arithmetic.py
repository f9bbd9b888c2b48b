"""Operators on sizes that have ranges: right at every size, or refused with the way out."""

import numpy as np
import pytest
from onnx import TensorProto

from hone import load
from nets import assert_close, f32, i64
from ranged_nets import Shaper
from support import assert_matches_onnxruntime

LAST = np.iinfo(np.int64).max


def scaled(net, size, factor):
    """int(size * factor), by way of floats."""
    product = net.op("Mul", net.op("Cast", size, to=TensorProto.FLOAT), f32(factor))
    return net.op("Cast", net.op("Floor", product), to=TensorProto.INT64)


def slices(net, x, n):
    half = net.op("Div", n, i64(2))
    bounds = [
        (-3, LAST, 1),
        (1, -1, 2),
        (-1, -LAST, -3),
        (half, 7, 1),
        (0, half, 1),
        (half, LAST, -2),
    ]
    bounds += [(net.op("Neg", half), LAST, 1), (net.op("Sub", n, i64(5)), n, 1)]
    return [
        net.op("Slice", x, net.shape(start), net.shape(end), i64([2]), i64([step]))
        for start, end, step in bounds
    ]


def windows(net, x, n):
    """Pads to a multiple of 4, as windowed attention does."""
    missing = net.op("Mod", net.op("Sub", i64(4), net.op("Mod", n, i64(4))), i64(4))
    padded = net.op("Pad", x, net.shape(0, 0, 0, 0, 0, 0, missing, 0))
    return [net.op("ReduceMax", net.op("Reshape", padded, i64([2, -1, 4, 3])), i64([2]))]


def borders(net, x, n):
    pads = i64([0, 0, 1, 0, 0, 0, 1, 0])
    return [net.op("Pad", x, pads, mode=mode) for mode in ("reflect", "edge", "wrap")]


def repeats(net, x, n):
    tiled = net.op("Tile", x, net.shape(1, 1, 2, n))
    parts = net.op("Split", tiled, net.shape(1, net.op("Sub", n, i64(1)), n), axis=2, out=3)
    return [*parts, *net.op("Split", x, num_outputs=2, axis=2, out=2)]


def clipping(net, x, n):
    wide = net.op("Mul", net.op("Cast", n, to=TensorProto.FLOAT), f32(0.5))
    clipped = [net.op("Clip", wide, f32(3)), net.op("Clip", wide, "", f32(3))]
    counts = [net.op("Cast", value, to=TensorProto.INT64) for value in clipped]
    return [net.op("Tile", x, net.shape(count, 1, 1, 1)) for count in counts]


def transposed_convolutions(net, x, n):
    windows = [{"pads": [1, 1, 0, 1]}, {"auto_pad": "SAME_UPPER"}, {"dilations": [2, 3]}]
    weights = net.weights(2, 3, 3, 3)
    return [
        net.op("ConvTranspose", x, weights, strides=[s, 2], **w) for w in windows for s in (2, 3)
    ]


def counting(net, x, n):
    wide = net.op("Cast", n, to=TensorProto.FLOAT)
    down = net.op("Range", n, i64(-2), i64(-3))
    return [
        down,
        net.op("Range", f32(0.5), wide, f32(0.25)),
        net.op("Range", i64(0), net.op("Gather", down, i64(0)), i64(2)),
        net.op("Div", x, net.op("Sqrt", wide)),
        net.op("ReduceProd", net.op("Shape", x)),
        net.op("OneHot", i64([0, 1]), n, f32([0, 1])),
        net.op("TopK", x, net.shape(net.op("Min", n, i64(4))), axis=2, out=2)[1],
    ]


def resizes(net, x, n):
    by_scale = [(2, "nearest"), (0.5, "nearest"), (1.5, "linear"), (3, "cubic")]
    outputs = [net.op("Resize", x, "", f32([1, 1, s, 1]), mode=mode) for s, mode in by_scale]
    for size in (8, scaled(net, n, 1.3), net.op("Add", n, n)):
        sizes = net.shape(1, 2, size, 3)
        options = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
        outputs += [
            net.op("Resize", x, "", "", sizes, **options),
            net.op("Resize", x, "", "", sizes),
        ]
    return outputs


@pytest.mark.parametrize(
    "operators",
    [slices, windows, borders, repeats, clipping, transposed_convolutions, counting, resizes],
)
def test_every_size_matches_onnx_runtime(operators, hone):
    net = Shaper()
    x = net.floats("x", 1, 2, "n", 3)
    net.outputs(*operators(net, x, net.size(x, 2)))
    hone("compile", net.save(hone.folder), "-o", "net.so", "--dim", "n=2..19")
    model = load(hone.folder / "net.so")
    for n in range(2, 20):
        net.feed = {"x": net.normal(1, 2, n, 3)}
        assert_close(list(model.run(net.feed).values()), net.expected())


def test_a_size_that_is_1_does_not_broadcast_and_unnamed_sizes_get_names(hone):
    net = Shaper()
    a, b = (net.floats(name, None, 3) for name in "ab")
    path = net.outputs(net.op("Add", a, b, name="sum")).save(hone.folder)
    flags = ["--shape", "a=1..9x3", "--shape", "b=0..20x3", "--typical", "a:0=5"]
    hone("compile", path, "-o", "net.so", *flags)
    model, rows = load(hone.folder / "net.so"), net.normal(4, 3)
    assert model.ranges == {"a:0": (1, 9), "b:0": (0, 20)}
    assert np.array_equal(model(rows, rows), rows + rows)
    with pytest.raises(
        ValueError, match=r'"sum" \(Add\).*\[a:0,3\] and \[b:0,3\] do not broadcast'
    ):
        model(rows, rows[:1])


def test_sizes_that_leave_an_operator_nothing_to_work_on_fail_in_the_run(hone):
    net = Shaper()
    x = net.floats("x", 1, 1, "n")
    third = net.op("Gather", x, i64(-3), axis=2, name="picker")
    net.outputs(third, net.op("Conv", x, net.weights(1, 1, 5), name="slider"))
    hone("compile", net.save(hone.folder), "-o", "net.so", "--dim", "n=0..9")
    model = load(hone.folder / "net.so")
    for n, problem in [(2, '"picker".*index -3 is outside'), (4, '"slider".*does not fit')]:
        with pytest.raises(ValueError, match=problem):
            model(net.normal(1, 1, n))
    assert model(f32([[[1, 2, 3, 4, 5]]]))[0] == 3


def test_a_run_in_which_reshape_would_copy_a_size_fails(hone):
    net = Shaper()
    x = net.floats("x", 2, "n", 3)
    net.outputs(net.op("Reshape", x, net.shape(net.size(x, 1), -1)))
    hone("compile", net.save(hone.folder), "-o", "net.so", "--dim", "n=0..9")
    model = load(hone.folder / "net.so")
    assert model(net.normal(2, 5, 3)).shape == (5, 6)
    with pytest.raises(ValueError, match="would copy a size"):
        model(net.normal(2, 0, 3))


def test_constant_indices_from_both_ends_set_the_least_size(hone):
    net = Shaper()
    picked = net.op("Gather", net.floats("x", "n"), i64([-2, 5, -4]))
    path = net.outputs(picked).save(hone.folder)
    hone("compile", path, "-o", "net.so", "--dim", "n=0..9")
    checks = hone.json("verify", "net.so", path)["by_sizes"]
    assert min(check["sizes"]["n"] for check in checks) == 6


def recurrence(net, x):
    return net.op("RNN", x, net.weights(1, 3, 4), net.weights(1, 3, 3), hidden_size=3, name="it")


def root_of_size(net, x):
    root = net.op("Sqrt", net.op("Cast", net.size(x, 0), to=TensorProto.FLOAT))
    return net.op("Tile", x, net.shape(net.op("Cast", root, to=TensorProto.INT64), 1, 1), name="it")


@pytest.mark.parametrize("operator", [recurrence, root_of_size])
def test_a_size_may_count_steps_or_pass_through_any_arithmetic(operator, hone):
    net = Shaper()
    path = net.outputs(operator(net, net.floats("x", "n", 2, 4))).save(hone.folder)
    hone("compile", path, "-o", "net.so", "--dim", "n=1..16")
    for n in (1, 3, 16):
        assert_matches_onnxruntime(hone.folder / "net.so", path, {"x": net.normal(n, 2, 4)})


def test_a_node_that_cannot_take_a_range_is_named_with_a_flag_that_works(hone):
    net = Shaper()
    reshaped = net.op("Reshape", net.floats("x", "n", 2, 4), i64([5, 8]), name="it")
    path = net.outputs(reshaped).save(hone.folder)
    error = hone("compile", path, "-o", "net.so", "--dim", "n=1..16", status=2).stderr
    assert 'node "it"' in error
    assert error.endswith("for example: --dim n=5\n")
    hone("compile", path, "-o", "net.so", "--dim", "n=5")
