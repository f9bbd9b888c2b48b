"""Operators against ONNX's own tests and against ONNX Runtime."""

import os
import random

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto, helper

import backend_suite
from nets import Net, check, f32, i64
from random_graphs import random_net


def test_a_share_of_the_backend_tests_pass_and_none_is_wrong(hone):
    cases = random.Random(0).sample(backend_suite.all_cases(), 300)
    results = backend_suite.run_cases(hone.path, cases)
    assert [result for result in results if result.outcome in ("wrong", "crashed")] == []
    assert sum(result.outcome == "passed" for result in results) >= 225


def test_with_a_range_on_an_input_axis_a_backend_test_passes_or_is_refused(hone):
    cases = random.Random(1).sample(backend_suite.all_cases(), 60)
    results = backend_suite.run_cases(hone.path, cases, ranges_seed=0)
    assert [result for result in results if result.outcome in ("wrong", "crashed")] == []
    assert sum(result.outcome == "passed" for result in results) >= 35


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_GRAPHS", "60"))))
def test_a_random_graph_matches_onnx_runtime(seed, hone):
    check(hone, random_net(seed))


def test_a_loop_over_shapes_unrolls_and_sees_outer_names(hone):
    net, inner = Net(), Net(prefix="inner")
    x = net.input(20, 3)
    total = inner.op("Add", "total", inner.op("Gather", x, "trip"))
    types = {"trip": TensorProto.INT64, "go": TensorProto.BOOL, "total": TensorProto.FLOAT}
    graph = inner.body(types, [inner.op("Identity", "go"), total, inner.op("Tanh", total)])
    trips = net.op("Gather", net.op("Shape", x), i64(0))
    net.outputs(*net.op("Loop", trips, np.array(True), net.normal(3), body=graph, out=2))
    check(hone, net)


def test_a_branch_that_is_not_taken_may_hold_anything(hone):
    net, taken, other = Net(), Net(prefix="taken"), Net(prefix="other")
    x = net.input(3, 3)
    is_square = net.op("Equal", net.op("Size", x), i64(9))
    branches = {
        "then_branch": taken.body({}, [taken.op("Neg", x)]),
        "else_branch": other.body({}, [other.op("NoSuchOperator", x)]),
    }
    check(hone, net.outputs(net.op("If", is_square, **branches)), expected=[-net.feed[x]])


def test_functions_take_attributes_defaults_and_their_own_opset(hone):
    leak = helper.make_node("LeakyRelu", ["x"], ["leaked"])
    leak.attribute.append(helper.make_attribute_ref("alpha", AttributeProto.FLOAT))
    leak.attribute[0].ref_attr_name = "slope"
    nodes = [leak, helper.make_node("Softmax", ["leaked"], ["y"])]
    default = helper.make_attribute("slope", 0.5)
    opsets = [helper.make_opsetid("", 11)]
    net = Net()
    net.functions = [helper.make_function("my", "F", ["x"], ["y"], nodes, opsets, [], [default])]
    x = net.input(2, 3, 4)
    net.outputs(net.op("F", x, domain="my"), net.op("F", x, domain="my", slope=2.0))
    value = net.feed[x]
    powers = [np.exp(np.where(value < 0, value * slope, value)) for slope in (0.5, 2)]
    check(hone, net, expected=[p / p.sum((1, 2), keepdims=True) for p in powers])


def test_half_floats_are_computed_in_float32_but_a_cast_rounds(hone):
    net = Net()
    x = net.input(value=np.array([[300, 400.5, -7]], np.float16))
    # The squares are beyond float16.
    squares = net.op("Reshape", net.op("Mul", x, x), i64([3]))
    rounded = net.op("Cast", net.input(value=f32([2049.0, 0.1])), to=TensorProto.FLOAT16)
    net.outputs(net.op("Sqrt", squares), net.op("Cast", rounded, to=TensorProto.FLOAT))
    expected = [np.array([300, 400.5, 7], np.float16), f32([2048, np.float16(0.1)])]
    check(hone, net, expected=expected, tolerance=0)


def test_one_hot_has_the_type_of_its_values(hone):
    net = Net()
    net.outputs(net.op("OneHot", net.input(value=f32([2, 0])), f32(3), np.float16([-1, 5])))
    check(hone, net, expected=[np.float16([[-1, -1, 5], [5, -1, -1]])])


def test_large_integers_stay_exact(hone):
    net = Net()
    value = i64([2**62 + 1, -(2**53) - 1, 2**62, 3])
    x = net.input(value=value)
    net.outputs(net.op("Add", x, i64(1)), net.op("ReduceMax", x), net.op("ArgMax", x))
    net.outputs(net.op("TopK", x, i64([2]), out=2)[0], net.op("Mod", x, i64(-7)))
    expected = [value + 1, value[:1], i64([0]), value[[0, 2]], value % -7]
    check(hone, net, expected=expected)


def test_softcap_does_not_reveal_masked_keys(hone):
    net = Net(opset=23)
    q, k, v = (net.input(1, 2, 5, 4) for _ in range(3))
    net.outputs(net.op("Attention", q, k, v, is_causal=1, softcap=1.0))
    scores = np.tanh(net.feed[q] @ net.feed[k].swapaxes(2, 3) / 2)
    weights = np.exp(scores) * np.tri(5, dtype=np.float32)
    check(hone, net, expected=[weights / weights.sum(-1, keepdims=True) @ net.feed[v]])


def test_einsum_of_three_operands_with_a_diagonal(hone):
    net = Net()
    operands = net.input(3, 3, 4), net.input(4, 5), net.normal(5, 2)
    check(hone, net.outputs(net.op("Einsum", *operands, equation="iij,jk,kl->li")))


def test_nonzero_of_a_constant_folds(hone):
    net = Net()
    positions = net.op("Squeeze", net.op("NonZero", f32([0, 2, 0, 1, 5])))
    check(hone, net.outputs(net.op("Gather", net.input(5, 2), positions)))


def test_empty_and_rank_zero_tensors(hone):
    net = Net()
    nothing, scalar = net.input(3, 0), net.input()
    product = net.op("MatMul", nothing, net.normal(0, 2))
    net.outputs(net.op("Add", product, scalar), net.op("Relu", nothing), net.op("Exp", scalar))
    check(hone, net)
