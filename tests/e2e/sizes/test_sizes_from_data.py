"""Operators whose results' sizes only a run finds, and random ones."""

import subprocess

import numpy as np
import pytest
from onnx import TensorProto

import hone as package
from nets import Net, assert_close, check_feeds, f32, i64


def positives():
    net = Net()
    x = net.input(name="x", value=f32([1, -2, 3, -4, 5]))
    return net.outputs(net.op("Compress", x, net.op("Greater", x, f32(0)), out="kept"))


def test_a_selection_may_be_empty_or_whole_and_feeds_a_product(hone):
    net = Net()
    x = net.input(40, 8, name="x", declared=["rows", 8])
    is_kept = net.op("Greater", net.op("Gather", x, i64(0), axis=1), f32(0))
    places = net.op("Squeeze", net.op("NonZero", is_kept), i64([0]))
    rows = net.op("MatMul", net.op("Gather", x, places), net.normal(8, 5))
    net.outputs(places, net.op("Softmax", rows), net.op("ReduceSum", rows))
    ones = np.ones((3, 8), np.float32)
    check_feeds(hone, net, [{"x": -ones}, {"x": ones}, {"x": net.normal(5000, 8)}])
    assert hone.json("verify", "net.so", "net.onnx")["matches"]


@pytest.mark.parametrize("options", [{"sorted": 0}, {"axis": 0}])
def test_unique_gives_all_its_outputs(options, hone):
    net = Net()
    x = net.input(name="x", value=i64([[2, 1], [0, 1], [2, 1]]), declared=["n", 2])
    net.outputs(*net.op("Unique", x, out=4, **options))
    check_feeds(hone, net, [{"x": net.rng.integers(-3, 3, (n, 2))} for n in (1, 200)])


def test_suppression_keeps_the_same_boxes(hone):
    def scene(count):
        corners = f32(net.rng.random((2, count, 2)))
        boxes = np.concatenate([corners, corners + f32(net.rng.random((2, count, 2)) / 2)], 2)
        return {"boxes": boxes, "scores": f32(net.rng.random((2, 3, count)))}

    net = Net()
    first = scene(30)
    net.input(name="boxes", value=first["boxes"], declared=[2, "n", 4])
    net.input(name="scores", value=first["scores"], declared=[2, 3, "n"])
    most = net.input(name="most", value=i64([10]))
    net.outputs(net.op("NonMaxSuppression", "boxes", "scores", most, f32([0.3]), f32([0.2])))
    feeds = [scene(1), scene(400) | {"most": i64([2**63 - 1])}, {"most": i64([0])}]
    check_feeds(hone, net, feeds)


def test_operands_that_decide_shapes_may_be_inputs(hone):
    net = Net()
    x, n = net.input(4, 6), net.input(name="n", value=i64([2]))
    net.outputs(
        net.op("TopK", x, n, out=2)[0],
        net.op("Slice", x, net.op("Neg", n), i64([99]), i64([1])),
        net.op("Reshape", x, net.op("Concat", n, i64([-1]), axis=0)),
        net.op("Expand", x, net.op("Concat", n, i64([1, 1]), axis=0)),
        net.op("Pad", x, net.op("Concat", n, i64([0, 1]), n, axis=0)),
        net.op("Resize", x, "", "", net.op("Concat", i64([4]), n, axis=0), mode="linear"),
        net.op("Range", i64(0), net.op("Squeeze", n), i64(2)),
    )
    check_feeds(hone, net, [{"n": i64([k])} for k in (1, 6, 3)])


def test_many_selections_are_joined_though_some_are_empty(hone):
    net = Net()
    x, scores = net.input(9, 3, name="x"), net.input(9, name="scores")
    above = [net.op("Greater", scores, f32(k / 4 - 2)) for k in range(20)]
    parts = [net.op("Compress", x, mask, axis=0) for mask in reversed(above)]
    net.outputs(
        net.op("Relu", net.op("Concat", *parts, axis=0)), net.op("Concat", *parts[8:], axis=0)
    )
    check_feeds(hone, net, [{"scores": f32([value] * 9)} for value in (-9, 9, 0)])


def test_a_size_beyond_the_machines_memory_is_an_error(hone):
    net = Net()
    shape = net.input(name="shape", value=i64([2, 3]))
    tensors = [net.op("Expand", net.op("Cast", net.input(1, 1), to=TensorProto.DOUBLE), shape)]
    for k in range(40):
        tensors.append(net.op("CumSum", tensors[-1], i64(k % 2)))
    net.outputs(*(net.op("CumSum", tensor, i64(0)) for tensor in tensors))
    model = check_feeds(hone, net, [])
    with pytest.raises(package.HoneError, match="more memory"):
        model.run(net.feed | {"shape": i64([2**17, 2**17])})
    assert_close(list(model.run(net.feed).values()), net.expected())


@pytest.mark.parametrize("size", [-1, 2**20, 2**31, 2**40, 2**63 - 1, -(2**63)])
def test_an_absurd_size_is_an_error_and_the_context_goes_on(size, hone):
    net = Net()
    shape = net.input(name="shape", value=i64([2, 3]))
    net.outputs(net.op("CumSum", net.op("Expand", net.input(1, 1), shape), i64(0)))
    model = check_feeds(hone, net, [])
    with pytest.raises(ValueError, match=r"must|over the limit"):
        model.run(net.feed | {"shape": i64([size, size])})
    assert_close(list(model.run(net.feed).values()), net.expected())


PROGRAM = r"""
#include <stdio.h>
#include "net.h"

int main(void) {
  const HoneModel* model = net_model();
  HoneContext* context;
  if (model->create(NULL, &context) != HONE_OK) return 1;
  float x[] = {1, -2, 3, -4, 5}, own[5];
  const void* inputs[] = {x};
  void* outputs[] = {own};
  printf("%d ", (int)model->output_shape(context, 0)[0]);
  printf("%d ", model->run(context, inputs, outputs) == HONE_BAD_ARGUMENT);
  outputs[0] = NULL;
  if (model->run(context, inputs, outputs) != HONE_OK) return 1;
  const float* kept = model->output_data(context, 0);
  for (int i = 0; i < model->output_shape(context, 0)[0]; ++i) printf("%g ", kept[i]);
  model->destroy(context);
}
"""


def test_c_reads_such_an_output_from_the_context(hone):
    hone("compile", positives().save(hone.folder), "-o", "net.so")
    (hone.folder / "main.c").write_text(PROGRAM)
    subprocess.run(["cc", "main.c", "./net.so", "-o", "main"], cwd=hone.folder, check=True)
    printed = subprocess.check_output(["./main"], cwd=hone.folder, text=True)
    assert printed.split() == ["-1", "1", "1", "3", "5"]


def test_python_owns_such_an_output_and_takes_no_buffer_for_it(hone):
    net = positives()
    model = check_feeds(hone, net, [])
    first = model(net.feed["x"])
    assert model(-net.feed["x"]).tolist() == [2, 4]
    assert first.tolist() == [1, 3, 5]
    with pytest.raises(ValueError, match="depends on data"):
        model.run(net.feed, {"kept": first})


def test_random_operators_have_their_distributions_and_follow_the_seed(hone):
    net = Net()
    x = net.input(name="x", value=np.full(40_000, 0.25, np.float32))
    net.outputs(
        net.op("RandomNormalLike", x, mean=2.0, scale=3.0),
        net.op("RandomUniformLike", x, low=-1.0, high=5.0),
        net.op("Bernoulli", x),
        net.op(
            "Multinomial", np.log(f32([[0.2, 0.8]])), sample_size=40_000, dtype=TensorProto.INT64
        ),
    )
    hone("compile", net.save(hone.folder), "-o", "net.so")
    model, again, other = (package.load(hone.folder / "net.so", seed=seed) for seed in (7, 7, None))
    drawn = model(net.feed)
    assert [y.mean() for y in drawn] == pytest.approx([2, 2, 0.25, 0.8], rel=0.04)
    assert [y.std() for y in drawn] == pytest.approx([3, 3**0.5, 3**0.5 / 4, 0.4], rel=0.04)
    assert abs(np.corrcoef(drawn[0], drawn[1])[0, 1]) < 0.03
    assert all(map(np.array_equal, drawn, again(net.feed)))
    assert not any(map(np.array_equal, drawn, model(net.feed)))
    assert not any(map(np.array_equal, drawn, other(net.feed)))

    np.save(hone.folder / "x.npy", net.feed["x"])
    report = hone.json("run", "net.so", "--input", "x.npy", "--output-dir", "out", "--seed", 7)
    assert np.array_equal(np.load(hone.folder / report["outputs"][0]["file"]), drawn[0])
    assert hone.json("verify", "net.so", "net.onnx")["matches"]
