"""Whole files as ONNX Runtime's quantiser writes them, and the size of their libraries."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from hone import load
from hone._timing import relative_error
from nets import Net, assert_close, f32, i64
from support import small_cnn, small_encoder


class Reader:
    def __init__(self, feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


def exact_outputs(path, feed):
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(path, options).run(None, feed)


def images(count):
    return [{"image": Net(seed=seed).normal(1, 3, 30, 30)} for seed in range(count)]


def static_cnn(folder, **options):
    path = folder / "quantized.onnx"
    quantization.quantize_static(
        small_cnn(folder / "float.onnx"), path, Reader(images(4)), **options
    )
    return path


def products_of(model):
    return [entry for entry in model.info["subgraphs"] if entry["label"].startswith("contract")]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"activation_type": QuantType.QUInt8, "per_channel": True},
        {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8},
        {"activation_type": QuantType.QUInt8, "quant_format": QuantFormat.QOperator},
        {"extra_options": {"ActivationSymmetric": True, "AddQDQPairToWeight": True}},
    ],
)
def test_a_static_file_runs_in_integers(hone, options):
    path = static_cnn(hone.folder, **options)
    hone("compile", path, "-o", "net.so")
    model = load(hone.folder / "net.so")
    assert {entry["precision"] for entry in products_of(model)} == {"int8"}
    assert all("dot=" in entry["schedule"] for entry in products_of(model))
    for feed in images(3):
        # A value that rounds the other way moves a score by one step of 255.
        assert relative_error(list(model.run(feed).values()), exact_outputs(path, feed)) < 0.02
    hone("verify", "net.so", path)


@pytest.mark.parametrize(
    "options", [{"activation_type": QuantType.QUInt16}, {"weight_type": QuantType.QInt4}]
)
def test_sixteen_bit_activations_and_four_bit_weights(hone, options):
    path = static_cnn(hone.folder, **options, extra_options={"UseQDQContribOps": True})
    hone("compile", path, "-o", "net.so")
    (feed,) = images(1)
    outputs = load(hone.folder / "net.so").run(feed)
    assert relative_error(list(outputs.values()), exact_outputs(path, feed)) < 0.02


def test_tuning_and_the_target_change_no_bit(hone):
    path = static_cnn(hone.folder, per_channel=True)
    summary = hone.json("tune", path, "-o", "tuned.so", "--trials", 60, "--threads", 2)
    assert (summary["trials"], summary["trials_failed"]) == (60, 0)
    assert "int8" in {entry["precision"] for entry in summary["by_subgraph"]}
    oldest = (
        "x86-64-v2"
        if "x86" in np.__config__.CONFIG["Machine Information"]["host"]["cpu"]
        else "aarch64"
    )
    hone("compile", path, "-o", "plain.so", "--target", oldest)
    for feed in images(3):
        tuned, plain = (load(hone.folder / name).run(feed) for name in ("tuned.so", "plain.so"))
        np.testing.assert_array_equal(tuned["scores"], plain["scores"])


@pytest.mark.parametrize("weight_type", [QuantType.QInt8, QuantType.QUInt8])
def test_a_dynamic_file_takes_any_length(hone, weight_type):
    path = hone.folder / "quantized.onnx"
    quantization.quantize_dynamic(
        small_encoder(hone.folder / "float.onnx"), path, weight_type=weight_type
    )
    summary = hone.json("tune", path, "-o", "net.so", "--trials", 30, "--dim", "length=1..64")
    assert summary["trials_failed"] == 0
    model = load(hone.folder / "net.so")
    for length in (1, 7, 50):
        feed = {"tokens": np.arange(length)[None]}
        assert relative_error(list(model.run(feed).values()), exact_outputs(path, feed)) < 2e-3
    hone("verify", "net.so", path)


def test_layers_that_differ_only_in_their_scales_are_one_task(hone):
    net = Net()
    x = net.op("QuantizeLinear", net.input(9, 64), f32(0.03), np.uint8(128))
    zero, scale = np.uint8(128), f32(0.03)
    for layer in range(4):
        w = net.rng.integers(-12, 13, (64, 64)).astype(np.int8)
        following = f32(0.04 + 0.01 * layer), np.uint8(120 + layer)
        x = net.op(
            "QLinearMatMul", x, scale, zero, w, f32(0.011 * (layer + 1)), np.int8(0), *following
        )
        scale, zero = following
    hone("compile", net.outputs(x).save(hone.folder), "-o", "net.so")
    assert sorted(entry["count"] for entry in products_of(load(hone.folder / "net.so"))) == [1, 3]


def narrow_weights(net, kind, *shape):
    """The name of a float32 tensor, and its values."""
    values = net.normal(*shape)
    if kind in (np.float16, ml_dtypes.bfloat16):
        return net.op("Cast", values.astype(kind), to=TensorProto.FLOAT), f32(values.astype(kind))
    stored = np.clip(2 * values, -7, 7).astype(kind)
    scale = f32(net.rng.uniform(1, 2, (shape[0], shape[1] // 64)))
    name = net.op("DequantizeLinear", stored, scale, axis=1, block_size=64)
    return name, f32(stored) * scale.repeat(64, 1)


@pytest.mark.parametrize(
    "kind", [np.float16, ml_dtypes.bfloat16, np.int8, ml_dtypes.int4, ml_dtypes.float8_e4m3fn]
)
def test_narrow_weights_stay_narrow(hone, kind):
    net = Net(opset=21)
    (table, rows), *layers = (narrow_weights(net, kind, 768, 768) for _ in range(3))
    ids = i64([5, 767, -2])
    x = net.op("Gather", table, net.input(value=ids))
    net.outputs(*(net.op("Gemm", x, name, transB=1) for name, _ in layers))
    path = net.save(hone.folder)
    hone("compile", path, "-o", "net.so")
    model = load(hone.folder / "net.so")
    assert_close(list(model.run(net.feed).values()), [rows[ids] @ w.T for _, w in layers])
    assert model.info["weight_bytes"] < 1.05 * path.stat().st_size


@pytest.mark.parametrize("kind", [np.int8, ml_dtypes.int4])
def test_a_table_with_blocks_along_its_rows_stays_narrow(hone, kind):
    net = Net(opset=21)
    stored, scale = net.rng.integers(-7, 8, (1000, 256)).astype(kind), net.normal(32, 256)
    table = net.op("DequantizeLinear", stored, scale, axis=0, block_size=32)
    ids = i64([999, 31, 32, -40])
    path = net.outputs(net.op("Gather", table, net.input(value=ids))).save(hone.folder)
    hone("compile", path, "-o", "net.so")
    model = load(hone.folder / "net.so")
    assert_close(
        list(model.run(net.feed).values()), [(f32(stored) * scale.repeat(32, 0)[:1000])[ids]]
    )
    assert model.info["weight_bytes"] < 1.05 * path.stat().st_size


def test_bench_measures_a_product_of_bytes_against_the_peak_for_bytes(hone):
    net = Net()
    x = net.input(value=net.rng.integers(0, 256, (256, 256)).astype(np.uint8))
    weights = net.rng.integers(-9, 9, (256, 256)).astype(np.int8)
    hone(
        "compile", net.outputs(net.op("MatMulInteger", x, weights)).save(hone.folder), "-o", "a.so"
    )
    assert max(row.get("byte_share", 0) for row in hone.json("inspect", "a.so")["subgraphs"]) > 0.9
    report = hone.json("bench", "a.so", "--runs", 3)
    row = max(report["subgraphs"], key=lambda row: row["gflops"] * row["ms"])
    peak = row["gflops"] / row["roofline_share"]  # The time cancels.
    if "+avx2" in hone.json("inspect", "a.so")["features"]:
        assert peak > 1.2 * report["peak_gflops"]
