"""Branches and loops that only a run decides."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from nets import Net, check_feeds, f32, i64
from ranged_nets import styled

LOOP = {"trip": TensorProto.INT64, "go": TensorProto.BOOL}
FLOAT = TensorProto.FLOAT


@pytest.mark.parametrize("command", [["compile"], ["tune", "--trials", 8]])
def test_data_choose_a_branch_and_the_shape_of_its_result(command, hone):
    net = styled()
    feeds = [{"sr": i64(8)}, {"x": net.normal(9, 8)}, {"x": net.normal(1, 8), "sr": i64(0)}]
    check_feeds(hone, net, feeds, *command[1:], command=command[0])
    assert hone.json("verify", "net.so", "net.onnx")["matches"]
    assert hone.json("bench", "net.so", "--runs", 2)["subgraphs"]


def test_sizes_that_both_branches_tie_are_one_size(hone):
    net = Net()
    x, y = (net.input(3, 4, name=name, declared=[None, 4]) for name in "xy")
    sides = {}
    for side, operator in (("then_branch", "Add"), ("else_branch", "Mul")):
        result = helper.make_empty_tensor_value_info(side)
        sides[side] = helper.make_graph(
            [helper.make_node(operator, [x, y], [side])], side, [], [result]
        )
    net.outputs(net.op("If", net.input(name="adds", value=np.array(True)), **sides))
    assert len(check_feeds(hone, net, [{"adds": np.array(False)}]).ranges) == 1


def test_sizes_choose_a_branch(hone):
    net, yes, no = Net(), Net(prefix="yes"), Net(prefix="no")
    x = net.input(7, name="x", declared=["n"])
    branches = {
        "then_branch": yes.body({}, [yes.op("Slice", x, i64([0]), i64([4]))]),
        "else_branch": no.body({}, [no.op("Neg", x)]),
    }
    net.outputs(net.op("If", net.op("Greater", net.op("Size", x), i64(5)), **branches))
    check_feeds(hone, net, [{"x": net.normal(n)} for n in (1, 5, 6, 100)])


def test_a_loop_ends_by_its_data_and_swaps_what_it_carries(hone):
    net, inner = Net(), Net(prefix="inner")
    limit = net.input(name="limit", value=f32(100))
    total = inner.op("Add", "a", "b")
    results = [
        inner.op("Less", total, limit),
        inner.op("Identity", "b"),
        total,
        inner.op("Neg", "a"),
    ]
    body = inner.body(LOOP | {"a": FLOAT, "b": FLOAT}, results)
    net.outputs(*net.op("Loop", "", np.array(True), f32(0), f32(1), body=body, out=3))
    check_feeds(hone, net, [{"limit": f32(0)}, {"limit": f32(1e30)}, {"limit": f32(3)}])


def test_what_a_loop_carries_may_grow_and_there_may_be_no_round(hone):
    net, inner = Net(), Net(prefix="inner")
    trips, x = net.input(name="trips", value=i64(3)), net.input(2, 4)
    mean = inner.op("ReduceMean", inner.op("Sin", "rows"), axes=[0])
    longer = inner.op("Concat", "rows", mean, axis=0)
    body = inner.body(LOOP | {"rows": FLOAT}, [inner.op("Identity", "go"), longer])
    net.outputs(net.op("Loop", trips, np.array(True), x, body=body))
    check_feeds(hone, net, [{"trips": i64(n)} for n in (0, 200, -1, 1)])


def test_a_branch_in_a_loop_in_a_loop(hone):
    net, outer, inner, yes, no = (Net(prefix=name) for name in ("t", "out", "in", "yes", "no"))
    trips = net.input(name="trips", value=i64(4))
    branches = {
        "then_branch": yes.body({}, [yes.op("Mul", "y", f32(-0.75))]),
        "else_branch": no.body({}, [no.op("Add", "y", f32(1))]),
    }
    is_positive = inner.op("Greater", inner.op("ReduceSum", "y", keepdims=0), f32(0))
    types = {"step": TensorProto.INT64, "on": TensorProto.BOOL, "y": FLOAT}
    results = [inner.op("Identity", "on"), inner.op("If", is_positive, **branches)]
    body = inner.body(types, results)
    for value in body.input[:2]:
        value.type.tensor_type.shape.SetInParent()
    result = outer.op("Loop", "trip", "go", "x", body=body)
    body = outer.body(LOOP | {"x": FLOAT}, [outer.op("Identity", "go"), result])
    net.outputs(net.op("Loop", trips, np.array(True), net.input(5), body=body))
    check_feeds(hone, net, [{"trips": i64(n)} for n in (1, 9)])


def test_a_loop_appends_items_of_different_lengths_to_a_sequence(hone):
    net, inner = Net(), Net(prefix="inner")
    trips, x = net.input(name="trips", value=i64(3)), net.input(20, 2)
    end = inner.op("Unsqueeze", inner.op("Add", "trip", i64(1)), i64([0]))
    longer = inner.op("SequenceInsert", "items", inner.op("Slice", x, i64([0]), end))
    body = inner.body(LOOP, [inner.op("Identity", "go"), longer])
    body.input.append(helper.make_tensor_sequence_value_info("items", FLOAT, None))
    items = net.op("Loop", trips, np.array(True), net.op("SequenceEmpty"), body=body)
    net.outputs(net.op("ConcatFromSequence", items, axis=0), net.op("SequenceAt", items, i64(-1)))
    check_feeds(hone, net, [{"trips": i64(n)} for n in (1, 25)])


def test_scan_runs_over_a_length_that_the_input_gives(hone):
    net, inner = Net(), Net(prefix="inner")
    x = net.input(3, 6, name="x", declared=[3, "length"])
    total = inner.op("Add", inner.op("Mul", "state", f32(0.9)), "row")
    body = inner.body({"state": FLOAT, "row": FLOAT}, [total, inner.op("Tanh", total)])
    options = {"scan_input_axes": [1], "scan_output_directions": [1], "num_scan_inputs": 1}
    net.outputs(*net.op("Scan", net.normal(3), x, body=body, out=2, **options))
    check_feeds(hone, net, [{"x": net.normal(3, n)} for n in (1, 500)])


@pytest.mark.parametrize(("kind", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_a_recurrent_layer_takes_any_length_and_batch(kind, gates, hone):
    net = Net()
    x = net.input(5, 2, 6, name="x", declared=["length", "batch", 6])
    lengths = net.input(name="lengths", value=np.int32([5, 2]), declared=["batch"])
    weights = [net.normal(2, gates * 7, n) / 3 for n in (6, 7)]
    options = {"hidden_size": 7, "direction": "bidirectional"}
    net.outputs(*net.op(kind, x, *weights, net.normal(2, 14 * gates), lengths, out=2, **options))
    feeds = [
        {"x": net.normal(1, 1, 6), "lengths": np.int32([1])},
        {"x": net.normal(150, 3, 6), "lengths": np.int32([149, 1, 150])},
    ]
    check_feeds(hone, net, feeds)
