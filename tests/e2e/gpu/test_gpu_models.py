"""Whole models on the emulator and on PoCL, against ONNX Runtime."""

import random

import numpy as np
import pytest
from gpus import both_targets, devices  # noqa: F401
from onnx import TensorProto

import backend_suite
from hone import load
from hone._timing import relative_error
from nets import Net, assert_close, check, check_feeds, f32, i64
from random_graphs import random_net
from support import Layers, run_onnxruntime, small_cnn, small_encoder


@pytest.mark.parametrize(("target", "count", "least"), [("cuda", 200, 150), ("opencl", 50, 35)])
def test_a_share_of_the_backend_tests_pass_and_none_is_wrong(hone, target, count, least):
    cases = random.Random(target).sample(backend_suite.all_cases(), count)
    results = backend_suite.run_cases(hone.path, cases, target=target)
    assert [result for result in results if result.outcome in ("wrong", "crashed")] == []
    assert sum(result.outcome == "passed" for result in results) >= least


@pytest.mark.parametrize(
    ("target", "seed"), [*(("cuda", k) for k in range(25)), ("opencl", 30), ("opencl", 31)]
)
def test_a_random_graph_matches_onnx_runtime(hone, target, seed):
    check(hone, random_net(seed), "--target", target)


@both_targets
def test_one_context_takes_lengths_that_grow_and_come_back(hone, target):
    path = small_encoder(hone.folder / "net.onnx")
    hone("compile", path, "-o", "net.so", "--target", target, "--dim", "length=1..200")
    model = load(hone.folder / "net.so")
    for length in (3, 70, 3, 1, 150, 70):
        feed = {"tokens": np.arange(length)[None] % 100}
        assert_close(list(model.run(feed).values()), run_onnxruntime(path, feed))
    with pytest.raises(ValueError, match=r'"tokens" holds the index 100, outside .*\[-100, 99\]'):
        model.run({"tokens": i64([[1, 100]])})
    assert_close(list(model.run(feed).values()), run_onnxruntime(path, feed))
    hone("verify", "net.so", path, "--dim", "length=9")


@both_targets
def test_loops_sorts_scatters_and_sizes_from_data(hone, target):
    net, inner = Net(), Net(prefix="inner")
    x = net.input(6, 40, name="x", declared=["rows", 40])
    types = {"trip": TensorProto.INT64, "go": TensorProto.BOOL, "total": TensorProto.FLOAT}
    total = inner.op("Tanh", inner.op("Add", "total", x))
    body = inner.body(types, [inner.op("Identity", "go"), total, total])
    net.outputs(*net.op("Loop", net.input(name="trips", value=i64(3)), "", x, body=body, out=2))
    net.outputs(net.op("NonZero", net.op("Greater", x, f32(1))))
    net.outputs(*net.op("TopK", net.op("Round", x), i64([5]), out=2))
    rows = net.input(name="at", value=i64([[1], [0], [1]]))
    net.outputs(net.op("ScatterND", x, rows, net.normal(3, 40), reduction="add"))
    others = [{"x": net.normal(2, 40), "trips": i64(20)}, {"x": np.zeros((9, 40), "f")}]
    check_feeds(hone, net, others, "--target", target)


@both_targets
def test_attention_with_hidden_rows_is_one_launch(hone, target):
    net = Net(opset=23)
    mask = np.tril(np.ones((37, 70), bool), 20)
    mask[5] = False
    q, k, v = net.input(1, 4, 37, 24), net.input(1, 2, 70, 24), net.input(1, 2, 70, 40)
    net.outputs(net.op("Attention", q, k, v, net.input(value=mask)))
    hone("compile", net.save(hone.folder), "-o", "net.so", "--target", target)
    model = load(hone.folder / "net.so")
    (actual,), (expected,) = model.run(net.feed).values(), net.expected()
    expected[:, :, 5] = 0
    assert_close([actual], [expected])
    assert [
        entry["steps"] for entry in model.info["subgraphs"] if "attention" in entry["schedule"]
    ] == [1]


@pytest.mark.parametrize("target", ["cuda:sm_75", "cuda:sm_80"])
def test_only_a_lower_precision_turns_on_tensor_cores(hone, target):
    net = Layers()
    x = net.op("Relu", net.conv(net.input(1, 64, 14, 14, name="x"), 64, 96, 3))
    path = net.write(hone.folder / "net.onnx", net.conv(x, 96, 128, 3))
    for precision, least, most in ("fp32", 0, 1e-5), ("fp16", 1e-5, 2e-3):
        hone("compile", path, "-o", "net.so", "--target", target, "--precision", precision)
        model = load(hone.folder / "net.so")
        assert any("mma" in entry["schedule"] for entry in model.info["subgraphs"]) == (least > 0)
        assert least <= relative_error(list(model.run(net.feed).values()), net.expected()) < most
        hone("verify", "net.so", path)


def test_a_bound_allows_for_the_rounding_of_activations(hone):
    net = Layers()
    path = net.write(hone.folder / "net.onnx", net.dense(net.input(128, 512, name="x"), 512, 512))
    (hone.folder / "samples").mkdir()
    for k in range(3):
        np.savez(hone.folder / f"samples/{k}.npz", x=net.normal(128, 512))
    flags = "--target", "cuda", "--samples", "samples", "--max-error", 0.01
    measured = hone.json("compile", path, "-o", "net.so", *flags)["error"]
    outputs = load(hone.folder / "net.so").run(net.feed)
    assert (
        1e-4
        < relative_error(list(outputs.values()), net.expected())
        == pytest.approx(measured, 0.1)
    )


def test_the_search_on_pocl_keeps_its_results_and_repeats_its_build(hone):
    path = small_cnn(hone.folder / "net.onnx")
    flags = "--target", "opencl"
    summary = hone.json(
        "tune", path, "-o", "a/net.so", *flags, "--trials", 6, "--save-schedules", "s"
    )
    assert (summary["trials"], summary["trials_failed"]) == (6, 0)
    assert "opencl" in summary["device_class"]
    hone("verify", "a/net.so", path)
    hone("compile", path, "-o", "b/net.so", "--schedules", "s")
    assert (hone.folder / "a/net.so").read_bytes() == (hone.folder / "b/net.so").read_bytes()
    report = hone.json("bench", "a/net.so", "--runs", 3)
    assert report["gpu"]
    assert all(row["ms"] > 0 for row in report["subgraphs"])
