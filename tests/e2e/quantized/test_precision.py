"""--precision and --max-error, on a float model."""

import numpy as np
import pytest

import hone as package
from hone._timing import relative_error
from nets import f32
from support import Layers, run_onnxruntime

WIDTH = 512


def perceptron(folder, seed=0):
    """Its input has outlier channels. The last layer sees what is left when nearly all cancels."""
    net = Layers(seed)
    x = net.input(name="x", declared=["rows", WIDTH])
    for k in range(2):
        w = net.weights(WIDTH, WIDTH, fan_in=WIDTH)
        w[:4] /= 1 if k else 40
        x = net.op("Relu", net.op("MatMul", x, w, name=f"robust{k}"))
    w = net.weights(WIDTH, WIDTH, fan_in=WIDTH)
    twice = net.op("Concat", x, net.op("Mul", x, f32(1.02)), axis=1)
    y = net.op("MatMul", twice, np.concatenate([w, -w]), name="fragile")
    return net.write(folder / "net.onnx", net.op("Identity", y, out="y"))


def request(seed, rows=48):
    x = Layers(1000 + seed).normal(rows, WIDTH)
    x[:, :4] = 40 * x[:, :4] + f32([300, -200, 0, 0])
    return {"x": x}


def save_samples(folder, count=9):
    (folder / "samples").mkdir()
    for seed in range(count):
        np.savez(folder / "samples" / f"{seed}.npz", **request(seed))
    return "samples"


def error_on_unseen(library, model, rows=48):
    feeds = [request(seed, rows) for seed in range(100, 110)]
    outputs = [list(package.load(library).run(feed).values()) for feed in feeds]
    return max(map(relative_error, outputs, (run_onnxruntime(model, feed) for feed in feeds)))


def precisions(summary):
    return {layer["name"]: layer["precision"] for layer in summary["layers"]}


def test_a_bound_spares_the_fragile_layer_and_holds_on_unseen_requests(hone):
    path = perceptron(hone.folder)
    flags = "--samples", save_samples(hone.folder), "--max-error", 0.04
    summary = hone.json("compile", path, "-o", "net.so", *flags)
    chosen = precisions(summary)
    assert (chosen["robust0"], chosen["robust1"]) == ("int8", "int8")
    assert chosen["fragile"] in ("fp32", "fp16")
    assert 0.005 < summary["error"] <= summary["max_error"] == 0.04
    assert summary["error"] / 2 < error_on_unseen(hone.folder / "net.so", path) <= 0.04
    assert hone.json("verify", "net.so", path, *flags[:2])["tolerance"] == 0.04
    assert "--tolerance" in hone("verify", "net.so", path, "--tolerance", 1e-4, status=1).stderr


def test_a_tiny_bound_leaves_the_model_as_it_is(hone):
    path = perceptron(hone.folder)
    flags = "--samples", save_samples(hone.folder), "--max-error", 1e-7
    summary = hone.json("compile", path, "-o", "net.so", *flags)
    assert (set(precisions(summary).values()), summary["error"]) == ({"fp32"}, 0)
    assert error_on_unseen(hone.folder / "net.so", path) < 1e-4


def test_without_the_flags_nothing_changes(hone):
    path = perceptron(hone.folder)
    summary = hone.json("compile", path, "-o", "a/net.so", "--samples", save_samples(hone.folder))
    hone("compile", path, "-o", "b/net.so", "--samples", "samples", "--precision", "fp32")
    assert (summary["layers"], summary["error"]) == ([], None)
    assert (hone.folder / "a/net.so").read_bytes() == (hone.folder / "b/net.so").read_bytes()


@pytest.mark.parametrize(
    ("precision", "least", "most", "share"),
    [
        ("fp16", 1e-5, 1e-3, 0.52),
        ("bf16", 1e-4, 1e-2, 0.52),
        ("int8", 1e-3, 3e-2, 0.28),
        ("int4", 0.02, 0.2, 0.16),
    ],
)
def test_a_precision_alone_applies_where_it_is_faster(hone, precision, least, most, share):
    net = Layers()
    x = net.op("Relu", net.dense(net.input(1, 1024), 1024, 1024))
    path = net.write(hone.folder / "net.onnx", net.dense(x, 1024, 1024))
    summary = hone.json("compile", path, "-o", "net.so", "--precision", precision)
    assert set(precisions(summary).values()) == {precision}
    model = package.load(hone.folder / "net.so")
    assert least < relative_error(list(model.run(net.feed).values()), net.expected()) < most
    assert model.info["weight_bytes"] < share * path.stat().st_size


def test_convolutions_keep_each_image_to_itself(hone):
    net = Layers()
    x = net.input(2, 64, 14, 14, name="x", declared=["batch", 64, 14, 14])
    x = net.op("Relu", net.conv(net.op("Relu", net.conv(x, 64, 128, 1)), 128, 128, 5, stride=2))
    path = net.write(hone.folder / "net.onnx", net.conv(x, 128, 128, 1, group=2))
    flags = "--precision", "int8", "--target", "x86-64-v3"  # where bf16 is no rival
    summary = hone.json("compile", path, "-o", "net.so", *flags)
    assert list(precisions(summary).values())[:2] == ["int8"] * 2
    model = package.load(hone.folder / "net.so")
    net.feed["x"][1] *= 1000
    (both,) = model.run(net.feed).values()
    (alone,) = model.run({"x": net.feed["x"][:1]}).values()
    assert relative_error([both[:1]], [alone]) < 1e-5
    assert relative_error([both[:1]], [net.expected()[0][:1]]) < 0.05


def test_a_schedules_file_repeats_the_build_without_samples_data(hone):
    path = perceptron(hone.folder)
    flags = "--dim", "rows=48", "--samples", save_samples(hone.folder), "--max-error", 0.04
    result = hone("tune", path, "-o", "a/net.so", *flags, "--trials", 8, "--save-schedules", "s")
    assert "held out" in result.stdout
    assert (hone.folder / "s").read_text().startswith("hone-schedules 2\n")
    again = "compile", path, "--schedules", "s", "--dim", "rows=48", "-o"
    hone(*again, "b/net.so")
    assert (hone.folder / "a/net.so").read_bytes() == (hone.folder / "b/net.so").read_bytes()
    assert "--max-error 0.04" in hone(*again, "c.so", "--max-error", 0.01, status=2).stderr
    perceptron(hone.folder, seed=1)
    assert "other weights" in hone(*again, "c.so", status=2).stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("layer 0123456789ab int8", "other layers"),
        ("layer 0123456789ab int9", "s:7: expected"),
        ("layer 0123456789ab int8 1:2", "s:7: expected"),
        ("max-error 0.1", "s:7: expected"),
    ],
)
def test_a_damaged_mix_is_refused(hone, line, cause):
    header = (
        "hone-schedules 2\ncodegen 1\nclass any\ntarget aarch64\nthreads 1\ncaches 4096 4096 4096"
    )
    (hone.folder / "s").write_text(f"{header}\n{line}\n")
    result = hone("compile", perceptron(hone.folder), "-o", "net.so", "--schedules", "s", status=2)
    assert cause in result.stderr


def test_flags_that_cannot_work_say_why(hone):
    command = "compile", perceptron(hone.folder), "-o", "net.so"
    assert "int8" in hone(*command, "--precision", "int3", status=2).stderr
    assert "at least two" in hone(*command, "--max-error", 0.1, status=2).stderr
    flags = "--samples", save_samples(hone.folder, 1), "--max-error", 0.1
    assert "at least two" in hone(*command, *flags, status=2).stderr
    np.savez(hone.folder / "samples/wide.npz", x=request(0)["x"].astype(float))
    assert 'wide.npz: its "x" is float64' in hone(*command, *flags, status=2).stderr
    assert not (hone.folder / "net.so").exists()


@pytest.mark.usefixtures("python_environment")
def test_python_takes_the_same_options(hone):
    samples = [request(seed) for seed in range(6)]
    model = package.compile(
        perceptron(hone.folder), samples=samples, max_error=0.04, precision="int8"
    )
    assert 0 < model.summary["error"] == model.info["error"] <= 0.04


def test_a_float_layer_before_an_int8_one_may_still_use_winograd(hone):
    net = Layers()
    x = net.op("Relu", net.conv(net.input(1, 64, 28, 28), 64, 64, 3))
    path = net.write(hone.folder / "net.onnx", net.conv(x, 64, 512, 1))
    flags = "--precision", "int8", "--target", "x86-64-v3", "--dump-ir", "ir"
    summary = hone.json("compile", path, "-o", "net.so", *flags)
    assert list(precisions(summary).values()) == ["fp32", "int8"]
    assert not any("no mixing" in file.read_text() for file in hone.folder.glob("ir/*subgraph.txt"))


def test_a_layer_that_no_sample_reaches_stays_as_it_is(hone):
    net = Layers()
    x = net.input(48, WIDTH, name="x")
    sides = [
        net.op("MatMul", net.op(op, x), net.weights(WIDTH, WIDTH, fan_in=WIDTH), name=op)
        for op in ("Tanh", "Relu")
    ]
    path = net.write(hone.folder / "net.onnx", net.op("Where", net.op("Less", x, f32(1e6)), *sides))
    flags = "--samples", save_samples(hone.folder), "--max-error", 0.1
    summary = hone.json("compile", path, "-o", "net.so", *flags)
    assert precisions(summary) == {"Tanh": "int8", "Relu": "fp32"}
