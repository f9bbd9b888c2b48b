"""Models whose sizes no flag binds."""

import os
import shlex

import numpy as np
import pytest

import hone as package
import ranged_nets
from nets import Net, assert_close, check_feeds, f32, i64
from ranged_nets import decoder_feed, encoder_feed, image_feed
from support import assert_matches_onnxruntime, one_matmul


@pytest.fixture(scope="module")
def decoder(module_hone):
    model = ranged_nets.decoder(module_hone.folder / "decoder.onnx")
    module_hone("compile", model, "-o", model.with_suffix(".so"))
    return model.with_suffix(".so"), model


def test_an_encoder_takes_what_its_table_of_positions_allows(hone):
    model = ranged_nets.encoder(hone.folder / "encoder.onnx")
    hone("tune", model, "-o", "net.so", "--trials", 6)
    for sizes in ((1, 1), (70, 64), (3, 37)):
        assert_matches_onnxruntime(hone.folder / "net.so", model, encoder_feed(*sizes))
    with pytest.raises(ValueError, match="length"):
        package.load(hone.folder / "net.so").run(encoder_feed(1, 65))


def test_a_cache_may_be_empty_and_only_possible_sizes_are_tuned_for(decoder, hone):
    for sizes in ((1, 1, 0), (2, 24, 40), (1, 1, 37)):
        assert_matches_onnxruntime(*decoder, decoder_feed(*sizes))
    report = hone.json("inspect", decoder[0])
    assert report["ranges"]["past"] == [0, None]
    assert "past=0..," in hone("inspect", decoder[0]).stdout
    assert all(p["past + 1"] == p["past"] + p["length"] <= 64 for p in report["points"])


def test_verify_and_bench_find_sizes_that_fit(decoder, hone):
    assert len(hone.json("verify", *decoder)["by_sizes"]) > 3
    report = hone.json("bench", decoder[0], "--runs", 2, "--dim", "past=7", "--dim", "length=2")
    assert report["sizes"] == {"batch": 1, "length": 2, "past": 7, "past + 1": 9}


def test_a_strided_network_takes_any_image(hone):
    model = ranged_nets.strided_cnn(hone.folder / "cnn.onnx")
    hone("compile", model, "-o", "net.so")
    for sizes in ((1, 5, 5), (2, 31, 17), (1, 700, 1301)):
        assert_matches_onnxruntime(hone.folder / "net.so", model, image_feed(*sizes))


@pytest.mark.parametrize("declared", [[None, None], ["n", "n"], ["?", "?"], [-1, -1]])
def test_sizes_without_names_or_with_one_name_may_differ(declared, hone):
    net = Net()
    x = net.input(3, 5, name="x", declared=declared)
    net.outputs(net.op("MatMul", net.op("Transpose", x), net.op("Softmax", x)))
    check_feeds(hone, net, [{"x": net.normal(*shape)} for shape in ((1, 1), (40, 3), (2, 300))])
    assert check_feeds(hone, net, [], "--shape", "x=3x5").ranges == {}
    hone("verify", "net.so", "net.onnx")


def test_a_size_may_follow_from_that_of_a_later_input(hone):
    net = Net()
    fine = net.input(3001, name="fine", declared=[None])
    coarse = net.input(1, name="coarse", declared=[None])
    stretched = net.op("Pad", net.op("Tile", coarse, i64([3000])), i64([1, 0]))
    net.outputs(net.op("Add", stretched, fine))
    check_feeds(hone, net, [{"fine": net.normal(6001), "coarse": net.normal(2)}])


def resident_bytes():
    with open("/proc/self/statm") as numbers:
        return int(numbers.read().split()[1]) * os.sysconf("SC_PAGESIZE")


def test_memory_follows_the_request(hone):
    net = Net()
    x = net.input(3, 1, name="x", declared=["n", 1])
    outer = net.op("Sin", net.op("MatMul", x, net.op("Transpose", x)))
    net.outputs(net.op("ReduceMax", net.op("CumSum", outer, i64(0))))
    model = check_feeds(hone, net, [])
    before = resident_bytes()
    model(net.normal(5000, 1))
    assert resident_bytes() > before + 90e6
    for _ in range(70):
        model(net.feed["x"])
    assert resident_bytes() < before + 30e6
    with pytest.raises(ValueError, match="over the limit"):
        model(net.normal(3_000_000, 1))
    assert_close([model(net.feed["x"])], net.expected())


def needs_a_size():
    net = Net()
    return net.outputs(net.op("Det", net.input(3, 3, declared=["rows", "the columns"])))


def needs_a_value():
    net = Net()
    axis = net.input(name="which axis", value=i64([1]))
    shape = net.input(2, 3, 4, declared=[2, 3, 4])
    return net.outputs(
        net.op("ReduceSum", shape, net.op("Compress", axis, net.op("Greater", axis, i64(0))))
    )


def needs_a_rank():
    net = Net()
    net.outputs(net.op("Relu", net.input(3, name="it's x")))
    net.graph.input[0].type.tensor_type.ClearField("shape")
    return net


def needs_a_cut_and_a_size():
    net = Net()
    determinant = net.op("Det", net.input(3, 3, declared=["n", "n"]), out="$(a) b")
    return net.outputs(net.op("Mystery", determinant, domain="my"))


@pytest.mark.parametrize(
    "make", [needs_a_size, needs_a_value, needs_a_rank, needs_a_cut_and_a_size]
)
def test_the_advice_in_a_refusal_works_when_pasted(make, hone):
    command = ["compile", make().save(hone.folder), "-o", "net.so"]
    advice = hone(*command, status=2).stderr.splitlines()[-1]
    hone(*command, *shlex.split(advice[advice.index(": --") + 2 :]))
    assert package.load(hone.folder / "net.so").outputs


def test_bounds_and_open_ranges_give_the_same_values(hone):
    model, x = one_matmul(hone.folder / "net.onnx", "rows"), f32(np.ones((300, 96)))
    for flags in ([], ["--dim", "rows=1.."], ["--dim", "rows=1..300"]):
        hone("compile", model, "-o", "net.so", *flags)
        assert_matches_onnxruntime(hone.folder / "net.so", model, {"x": x})
