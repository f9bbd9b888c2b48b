"""Operators at ties, infinities, lengths of 0 and extreme integers, element by element."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto, helper

from hone import load
from nets import Net, check, f32, i64, run

INF, NAN = np.inf, np.nan
LAST = np.iinfo(np.int64).max


def results(hone, net):
    hone("compile", net.save(hone.folder), "-o", "net.so")
    return run(hone, net.feed)


def assert_gives(hone, net, expected, rtol=0):
    """`expected` maps the names of tensors to their values."""
    for got, (name, wanted) in zip(
        results(hone, net.outputs(*expected)), expected.items(), strict=True
    ):
        kind = next(node.op_type for node in net.graph.node if name in node.output)
        if rtol:
            np.testing.assert_allclose(got, wanted, rtol, err_msg=f"{kind} {name}")
        else:
            np.testing.assert_array_equal(got, wanted, f"{kind} {name}")


def test_an_average_of_ones_is_one(hone):
    # In float32, 41 * (1 / 41) is below 1, and so are the same products of 47, 55 and 61.
    net = Net(opset=19)
    x = net.input(value=np.ones((1, 2, 41), np.float32))
    averages = [
        net.op("AveragePool", x, kernel_shape=[41]),
        net.op("AveragePool", x, kernel_shape=[47], pads=[23, 23]),
        net.op("GlobalAveragePool", x),
        net.op("ReduceMean", x, i64([2])),
        net.op("Mean", *[x] * 41),
        net.op("NegativeLogLikelihoodLoss", net.op("Neg", x), i64([[1] * 41])),
    ]
    for mode, antialias, size in itertools.product(("linear", "cubic"), (0, 1), (6, 29, 67)):
        sizes = i64([1, 2, size])
        averages.append(net.op("Resize", x, "", "", sizes, mode=mode, antialias=antialias))
    assert_gives(hone, net, dict.fromkeys(averages, 1))


def test_a_value_over_its_own_norm_is_one(hone):
    net, values = Net(opset=23), np.arange(1, 201, dtype=np.float32)
    x = net.input(value=values.reshape(1, 200, 1))
    pair = net.op("Concat", x, net.op("Neg", x), axis=2)
    ones, zeros = np.ones_like(values), np.zeros_like(values)
    units = [
        net.op("LpNormalization", x, p=1),
        net.op("LpNormalization", x, p=2),
        net.op("LpNormalization", x, p=3),
        net.op("LRN", x, size=1, alpha=1.0, beta=0.5, bias=0.0),
        net.op("RMSNormalization", x, f32([1]), epsilon=0.0),
        net.op("BatchNormalization", x, ones, zeros, zeros, values**2, epsilon=0.0),
    ]
    signs = [
        net.op("LayerNormalization", pair, f32([1, 1]), epsilon=0.0),
        net.op("InstanceNormalization", pair, ones, zeros, epsilon=0.0),
        net.op("GroupNormalization", pair, ones, zeros, num_groups=200, epsilon=0.0),
    ]
    assert_gives(hone, net, dict.fromkeys(units + [net.op("Abs", y) for y in signs], 1))


def test_softmax_divides_by_its_sum(hone):
    net = Net()
    x = net.input(value=net.normal(500, 2))
    powers = net.op("Exp", net.op("Sub", x, net.op("ReduceMax", x, axes=[1])))
    quotient = net.op("Div", powers, net.op("ReduceSum", powers, i64([1])))
    np.testing.assert_array_equal(*results(hone, net.outputs(net.op("Softmax", x), quotient)))


def test_small_results_keep_their_digits(hone):
    net = Net(opset=29)
    tail, tiny = f32([-3, -5, -8]), f32([1e-30, -1e-9, 1e-3, 2])
    gelu = tail / (1 + np.exp(-np.sqrt(8 / np.pi) * (tail + 0.044715 * tail.astype(float) ** 3)))
    bright = net.input(value=f32([[1e6 + 0.125], [1e6 - 3]]))
    statistics = (f32([value]) for value in (1, 0, 1e6, 9))
    logits = net.input(value=f32([[0, -30, -30], [0, 0, -INF]]))
    expected = {
        net.op("BatchNormalization", bright, *statistics, epsilon=0.0): [[0.125 / 3], [-1]],
        net.op("LogSoftmax", logits): [[-2 * np.exp(-30), -30, -30], [*np.log([0.5, 0.5]), -INF]],
        net.op("Gelu", net.input(value=tail), approximate="tanh"): gelu,
        net.op("Softplus", net.input(value=10 * tail)): np.log1p(np.exp(10 * tail)),
        net.op("Sigmoid", net.input(value=10 * tail)): np.exp(10 * tail),
        net.op("Expm1", net.input(value=tiny)): np.expm1(tiny),
        net.op("Log1p", net.input(value=f32([*tiny, -1, INF]))): [*np.log1p(tiny), -INF, INF],
    }
    assert_gives(hone, net, expected, rtol=1e-5)


@pytest.mark.parametrize("opset", [6, 13])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_missing_bound_of_clip_is_the_last_finite_value(dtype, opset, hone):
    net, top = Net(opset=opset), np.finfo(dtype).max
    x = net.input(value=np.array([INF, -INF, NAN, 2], dtype))

    def clip(**bounds):
        given = (np.array(bounds[end], dtype) if end in bounds else "" for end in ("min", "max"))
        return net.op("Clip", x, **bounds) if opset < 11 else net.op("Clip", x, *given)

    expected = {
        clip(): [top, -top, NAN, 2],
        clip(min=0.0): [top, 0, NAN, 2],
        clip(max=1.0): [1, -top, NAN, 1],
        clip(min=-INF, max=INF): net.feed[x],
    }
    assert_gives(hone, net, expected)


def test_powers_of_extreme_values(hone):
    net, bases = Net(), f32([-INF, -0.0, 0, INF, 16, -4])
    x, whole = net.input(value=bases), net.input(value=i64([3, -3, -1, 7]))
    expected = {
        net.op("Pow", x, f32(0.5)): [INF, 0, 0, INF, 4, NAN],
        net.op("Pow", x, f32(-0.5)): [0, INF, INF, 0, 0.25, NAN],
        net.op("Pow", x, f32(0.75)): [INF, 0, 0, INF, 8, NAN],
        net.op("Pow", net.input(value=f32(-1)), net.input(value=i64(2**24 + 1))): -1,
        net.op("Pow", whole, i64(21)): i64([3**21, -(3**21), -1, 7**21]),
        net.op("Pow", whole, net.input(value=i64([39, 39, 101, -1]))): [3**39, -(3**39), -1, 0],
    }
    assert_gives(hone, net, expected)


def test_integers_are_rounded_once_and_keep_their_sign(hone):
    net = Net(opset=28)
    one, flat = net.input(value=i64([[1]])), net.input(value=np.full((1, 7), 2**24 + 1, np.int32))
    signed = net.input(value=np.int8([-128, -5, -5, 100]))
    expected = {
        net.op("Gemm", one, one, one, alpha=0.5, beta=0.5): 1,
        net.op("Resize", flat, "", "", i64([1, 31]), mode="linear"): 2**24 + 1,
        net.op("BitShift", signed, np.int8([7, 1, 9, -1]), direction="RIGHT"): [-1, -3, -1, 0],
    }
    assert_gives(hone, net, expected)


@pytest.mark.parametrize("shape", [(2, 3, 7, 9), (1, 2, 6, 7), (1, 2, 5)])
def test_unpooling_to_the_pooled_shape_puts_each_maximum_back(shape, hone):
    net = Net()
    x = net.input(*shape)
    window = {"kernel_shape": [2] * (len(shape) - 2), "strides": [2] * (len(shape) - 2)}
    pooled = net.op("MaxPool", x, **window, out=2)
    net.outputs(net.op("MaxUnpool", *pooled, net.op("Shape", x), **window))
    check(hone, net, tolerance=0)


@pytest.mark.parametrize("coordinates", ["half_pixel", "asymmetric", "align_corners"])
def test_a_tie_in_nearest_resize_goes_to_the_preferred_cell(coordinates, hone):
    net, expected = Net(), {}
    for old, new in [(24, 28), (24, 52), (20, 6), (38, 12), (28, 8), (240, 280), (3001, 2001)]:
        x, cells = net.input(value=np.arange(old, dtype=np.float32)), np.arange(new)
        top, bottom = {
            "half_pixel": ((2 * cells + 1) * old - new, 2 * new),
            "asymmetric": (cells * old, new),
            "align_corners": (cells * (old - 1), new - 1),
        }[coordinates]
        for mode, down in [("round_prefer_floor", 1), ("round_prefer_ceil", 0)]:
            options = {"nearest_mode": mode, "coordinate_transformation_mode": coordinates}
            nearest = ((2 * top + bottom - down) // (2 * bottom)).clip(0, old - 1)
            expected[net.op("Resize", x, "", "", i64([new]), **options)] = nearest
    assert_gives(hone, net, expected)


def test_a_rounded_scale_keeps_the_ties_that_onnx_runtime_sees(hone):
    net = Net()
    x = net.input(value=np.arange(12, dtype=np.float32))
    for scale, mode in itertools.product((0.3, 7 / 6, 13 / 6), ("floor", "ceil")):
        net.outputs(net.op("Resize", x, "", f32([scale]), nearest_mode=f"round_prefer_{mode}"))
    check(hone, net, tolerance=0)


def test_a_crop_fills_what_lies_outside_with_exactly_the_given_value(hone):
    net = Net()
    operands = net.input(value=np.ones((3, 3), np.float32)), f32([0, 0, 1, 2]), "", i64([5, 3])
    options = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": INF}
    y = net.op("Resize", *operands, mode="linear", **options)
    assert_gives(hone, net, {y: [[1, 1, INF]] * 5})


def test_a_resized_cell_that_lies_on_an_input_cell_takes_only_that(hone):
    net, row = Net(), f32([1, INF, 2, NAN, 3, -INF])
    x, options = net.input(value=row), {"coordinate_transformation_mode": "asymmetric"}
    doubled = [net.op("Resize", x, "", f32([2]), mode=m, **options) for m in ("linear", "cubic")]
    for y in results(hone, net.outputs(*doubled)):
        np.testing.assert_array_equal(y[::2], row)


def test_grid_sample_at_ties_and_far_outside(hone):
    net = Net(opset=20)
    x = net.input(value=f32([[[[1, 2, 3, 4]]]]))
    halves = net.input(value=f32([[[[-2, 0], [-1.5, 0], [1.5, 0], [2, 0]]]]))
    far = net.input(value=f32([[[[1e10, 0], [-1e10, 0]]]]))
    expected = {
        net.op("GridSample", x, halves, mode="nearest", padding_mode="reflection"): [
            [[[2, 2, 4, 2]]]
        ],
        net.op("GridSample", x, far, mode="cubic", padding_mode="border"): [[[[4, 1]]]],
    }
    assert_gives(hone, net, expected)


@pytest.mark.parametrize(
    ("kernel", "stride", "dilation"), [(3, 2, 1), (1, 2, 1), (2, 3, 2), (5, 4, 6), (4, 2, 1)]
)
def test_a_transposed_convolution_keeps_nan_and_infinity_local(kernel, stride, dilation, hone):
    net = Net()
    x = net.input(1, 4, 6, 7)
    net.feed[x][0, 0, 1, 2], net.feed[x][0, 3, 4, 5] = NAN, INF
    window = {"strides": [stride] * 2, "dilations": [dilation] * 2, "output_padding": [1, 0]}
    weights = net.normal(4, 3, kernel, kernel)
    net.outputs(net.op("ConvTranspose", x, weights, group=2, pads=[1, 0, 0, 2], **window))
    check(hone, net)


def loop_body(shape, rounds):
    """Keeps each round's counter and condition, and stops after `rounds`."""
    inner = Net(prefix="inner")
    inner.input(name="trip", value=np.zeros(shape, np.int64))
    inner.input(name="go", value=np.ones(shape, bool))
    outputs = [
        (inner.op("Less", "trip", i64(rounds - 1)), TensorProto.BOOL),
        (inner.op("Identity", "trip"), TensorProto.INT64),
        (inner.op("Identity", "go"), TensorProto.BOOL),
    ]
    inner.graph.output.extend(helper.make_tensor_value_info(*port, shape) for port in outputs)
    return inner.graph


@pytest.mark.parametrize("condition", [np.array(True), np.array([True]), ""], ids=repr)
@pytest.mark.parametrize("shape", [(), (1,)], ids=repr)
def test_a_loop_counter_has_the_shape_that_the_body_declares(shape, condition, hone):
    net = Net()
    trips, conditions = net.op("Loop", i64(5), condition, body=loop_body(shape, 3), out=2)
    x = net.input(5, 2)
    rows = net.feed[x][:3].reshape(3, *shape, 2)
    net.outputs(net.op("Gather", x, trips), conditions)
    check(hone, net, expected=[rows, np.ones((3, *shape), bool)], tolerance=0)


def recurrence(net, kind, lengths):
    gates, states = {"RNN": (1, 1), "GRU": (3, 1), "LSTM": (4, 2)}[kind]
    weights = net.normal(2, gates * 4, 2), net.normal(2, gates * 4, 4), net.normal(2, gates * 8)
    initial = [net.input(2, 3, 4) for _ in range(states)]
    options = {"hidden_size": 4, "direction": "bidirectional", "out": 1 + states}
    return net.op(kind, net.input(3, 3, 2), *weights, lengths, *initial, **options)


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_a_sequence_of_length_0_ends_in_zeros(kind, hone):
    net = Net()
    for lengths in (np.int32([0, 0, 0]), np.int32([2, 0, 3]), net.input(value=np.int32([0, 3, 1]))):
        net.outputs(*recurrence(net, kind, lengths))
    check(hone, net)


def test_a_reverse_slice_to_the_largest_integer_runs_to_the_start(hone):
    net, expected = Net(), {}
    x = net.input(7)
    for start, end, step in itertools.product((-1, 3, LAST), (LAST, 2**31 - 1), (-1, -2)):
        y = net.op("Slice", x, *(i64([n]) for n in (start, end, 0, step)))
        expected[y] = net.feed[x][start::step]
    assert_gives(hone, net, expected)


def attention(net, lengths):
    return net.op("Attention", *[net.input(3, 1, 3, 2)] * 3, "", "", "", lengths)


def unpooling(net, indices):
    indices = net.op("Reshape", indices, i64([1, 1, 3]))
    return net.op("MaxUnpool", net.input(1, 1, 3), indices, kernel_shape=[2])


@pytest.mark.parametrize(
    "operator",
    [
        attention,
        unpooling,
        lambda net, lengths: recurrence(net, "GRU", lengths)[1],
        lambda net, lengths: net.op("ReverseSequence", net.input(3, 3), lengths),
        lambda net, starts: net.op("TensorScatter", net.input(3, 4, 2), net.input(3, 1, 2), starts),
    ],
)
def test_a_length_or_offset_out_of_range_fails_the_run(operator, hone):
    net = Net(opset=24)
    net.outputs(operator(net, net.input(name="lengths", value=i64([0, 3, 1]))))
    hone("compile", net.save(hone.folder), "-o", "net.so")
    model = load(hone.folder / "net.so")
    model.run(net.feed)
    for bad in (-1, 4):
        with pytest.raises(ValueError, match="outside the valid range"):
            model.run(net.feed | {"lengths": i64([0, bad, 1])})
