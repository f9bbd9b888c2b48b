"""Kinds of model that other compilers have got wrong, each compiled and also tuned."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

from nets import Net, check, f32, i64


def odd_padding_goes_first_or_last_by_mode():
    net = Net()
    x, w = net.input(1, 4, 7, 10), net.constant(net.normal(5, 4, 4, 3))
    paddings = {"auto_pad": "SAME_LOWER"}, {"auto_pad": "SAME_UPPER"}, {"pads": [3, 0, 0, 1]}
    return net.outputs(*(net.op("Conv", x, w, strides=[1, 2], **p) for p in paddings))


def a_group_may_have_several_output_channels():
    net = Net()
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 2, 1, 2]}
    x = net.input(2, 4, 9, 11)
    hidden = net.op("Conv", x, net.normal(12, 1, 3, 3), net.normal(12), group=4, **window)
    return net.outputs(net.op("Conv", hidden, net.normal(10, 6, 1, 1), group=2))


def missing_cells_of_a_partial_window_never_win():
    net = Net()
    x = net.input(value=net.normal(1, 3, 10, 7) - 4)
    return net.outputs(net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1))


def resize_follows_the_scale_not_the_rounded_size():
    net = Net()
    operands = net.input(1, 2, 5, 7), "", f32([1, 1, 1.75, 1.5])
    old = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return net.outputs(
        net.op("Resize", *operands, mode="linear"), net.op("Resize", *operands, **old)
    )


def old_softmax_spans_all_later_axes():
    net = Net(opset=11)
    x = net.input(2, 5, 3, 4)
    return net.outputs(net.op("Softmax", x), net.op("Softmax", x, axis=2))


def negative_indices_count_from_the_end():
    net = Net()
    rows = net.op("Gather", net.normal(11, 5), net.input(value=i64([[4, -1, -11], [-6, 10, -2]])))
    return net.outputs(rows, net.op("Gather", rows, i64(-1), axis=-2))


def zero_in_a_target_shape_copies_a_size():
    net = Net()
    heads = net.op("Reshape", net.input(2, 5, 12), i64([0, 0, 3, -1]))
    offsets = net.op("Reshape", net.normal(5, 12), i64([0, -1, 4]))
    return net.outputs(net.op("Add", heads, offsets))


def products_of_prime_and_narrow_sizes():
    net = Net()
    hidden = net.op("Gemm", net.input(37, 131), net.normal(67, 131), net.normal(67), transB=1)
    column = net.normal(37, 1)
    return net.outputs(net.op("Gemm", hidden, net.normal(67, 3), column, alpha=0.25, beta=-1.5))


def initializers_listed_as_inputs_are_constants():
    net = Net()
    halves = net.op("ConstantOfShape", i64([3, 5]), value=numpy_helper.from_array(f32([0.5])))
    net.outputs(net.op("Add", net.op("MatMul", net.input(3, 6), net.normal(6, 5)), halves))
    for tensor in net.graph.initializer:
        info = helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        net.graph.input.insert(0, info)
    return net


def names_that_differ_only_in_punctuation():
    net = Net()
    a, b, c = (net.input(2, 3, name=name) for name in ("in:0", "in.0", "in_0"))
    gap = net.op("Sub", a, b, out="17")
    scaled = net.op("Mul", gap, c, out="float")
    bias = net.constant(net.normal(3), "onnx::Add_3")
    total = net.op("Add", scaled, bias, out="/head/fc.1/Add_output_0")
    return net.outputs(total, net.op("Neg", gap, out="größe (m)"))


def outputs_may_be_inputs_constants_copies_or_intermediates():
    net = Net()
    x, w = net.input(3, 4), net.constant(net.normal(4, 5))
    hidden = net.op("MatMul", x, w)
    y = net.op("Relu", hidden)
    return net.outputs(y, x, hidden, w, net.op("Identity", y))


def attention_rows_that_are_fully_masked():
    net = Net()
    q, k, v = (net.input(2, 19, 4) for _ in range(3))
    keep = net.input(value=np.tri(19, dtype=bool) & (np.arange(19) >= 9))
    scores = net.op("MatMul", q, net.op("Transpose", k, perm=[0, 2, 1]))
    bias = net.op("Where", keep, f32(0), f32(np.finfo(np.float32).min))
    uniform = net.op("Softmax", net.op("Add", scores, bias))
    undefined = net.op("Softmax", net.op("Where", keep, scores, f32(-np.inf)))
    zeroed = net.op("Where", net.op("IsNaN", undefined), f32(0), undefined)
    return net.outputs(net.op("MatMul", uniform, v), net.op("MatMul", zeroed, v))


def activations_do_not_overflow_on_large_inputs():
    net = Net()
    x = net.input(value=net.normal(3, 13) * f32([[1], [60], [900]]))
    return net.outputs(*(net.op(kind, x) for kind in ("Softplus", "Sigmoid", "Tanh", "LogSoftmax")))


def variance_survives_a_large_mean():
    net = Net()
    # Eighths in opposite pairs make the mean exact in any order of summation.
    half = net.rng.integers(-12, 13, (4, 16)) / 8 * [[1], [1], [1], [0]]
    rows = net.rng.permuted(np.hstack([half, -half]), axis=1)
    x = net.input(value=f32(rows + np.array([[0], [3000], [-5000], [777]])))
    centred = net.op("Sub", x, net.op("ReduceMean", x, axes=[-1]))
    variance = net.op("ReduceMean", net.op("Pow", centred, f32(2)), axes=[-1])
    unit = net.op("Div", centred, net.op("Sqrt", net.op("Add", variance, f32(1e-5))))
    return net.outputs(net.op("Add", net.op("Mul", unit, net.normal(32)), net.normal(32)))


def optional_operands_may_be_skipped_or_left_off():
    net = Net()
    x = net.input(5, 7)
    return net.outputs(*(net.op("Clip", x, *b) for b in (("", f32(0.4)), (f32(0.4),), ())))


def empty_tensors_reach_concat():
    net = Net()
    past = net.input(2, 0, 6, declared=["batch", "past", 6])
    present = net.op("Concat", past, net.input(2, 5, 6, declared=["batch", "new", 6]), axis=1)
    shape = net.op("Shape", present)
    leading = net.op("Slice", shape, i64([0]), i64([2]))
    nothing = net.op("Slice", shape, i64([3]), i64([2**63 - 1]))
    target = net.op("Concat", leading, i64([2, 3]), nothing, axis=0)
    return net.outputs(net.op("Reshape", present, target))


PITFALLS = [
    odd_padding_goes_first_or_last_by_mode,
    a_group_may_have_several_output_channels,
    missing_cells_of_a_partial_window_never_win,
    resize_follows_the_scale_not_the_rounded_size,
    old_softmax_spans_all_later_axes,
    negative_indices_count_from_the_end,
    zero_in_a_target_shape_copies_a_size,
    products_of_prime_and_narrow_sizes,
    initializers_listed_as_inputs_are_constants,
    names_that_differ_only_in_punctuation,
    outputs_may_be_inputs_constants_copies_or_intermediates,
    attention_rows_that_are_fully_masked,
    activations_do_not_overflow_on_large_inputs,
    variance_survives_a_large_mean,
    optional_operands_may_be_skipped_or_left_off,
    empty_tensors_reach_concat,
]


@pytest.mark.parametrize("way", [("compile",), ("tune", "--trials", "12")], ids=lambda w: w[0])
@pytest.mark.parametrize("make", PITFALLS)
def test_matches_onnx_runtime(make, way, hone):
    net = make()
    flags = list(way[1:])
    for value in net.graph.input:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            if dim.dim_param:
                flags += ["--dim", f"{dim.dim_param}={net.feed[value.name].shape[axis]}"]
    check(hone, net, *flags, command=way[0])
