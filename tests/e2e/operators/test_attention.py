"""The Attention operator against a plain float64 reading of ONNX's text."""

import numpy as np
import pytest

from hone import load
from nets import Net, assert_close, check, f32, i64

LOWEST = np.finfo(np.float32).min


def attend(q, k, v, bias=0.0, softcap=0.0):
    """The result, and the scores in the order of qk_matmul_output_mode."""
    scores = q.astype(float) @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])
    capped = softcap * np.tanh(scores / softcap) if softcap else scores
    masked = capped + bias
    powers = np.exp(masked)
    weights = powers / np.maximum(powers.sum(-1, keepdims=True), 1e-300)
    return f32(weights @ v), [f32(step) for step in (scores, capped, masked, weights)]


def hiding(is_visible):
    return f32(np.where(is_visible, 0, -np.inf))


def operands(net, queries, keys):
    names = [net.input(3, 2, length, 8) for length in (queries, keys, keys)]
    return names, [net.feed[name] for name in names]


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize("queries", [1, 4])
def test_causal_queries_are_the_last_of_the_keys_that_are_not_padding(queries, is_constant, hone):
    net, lengths = Net(opset=24), i64([6, 2, 0])
    names, values = operands(net, queries, 7)
    given = lengths if is_constant else net.input(value=lengths)
    net.outputs(net.op("Attention", *names, "", "", "", given, is_causal=1))
    places = np.arange(queries)[:, None] + lengths.reshape(3, 1, 1, 1) - queries
    check(hone, net, expected=[attend(*values, hiding(np.arange(7) <= places))[0]])


def test_the_causal_offset_follows_sizes_with_ranges(hone):
    net = Net(opset=24)
    names = [net.input(1, 1, 1, 8, declared=[1, 1, n, 8]) for n in ("new", "cache", "cache")]
    net.outputs(net.op("Attention", *names, "", "", "", net.input(value=i64([1])), is_causal=1))
    sizes = "--dim", "new=1..5", "--dim", "cache=1..20"
    hone("compile", net.save(hone.folder), "-o", "net.so", *sizes)
    model = load(hone.folder / "net.so")
    for new, cache, filled in [(1, 1, 1), (1, 20, 13), (5, 9, 9), (4, 11, 2)]:
        values = [net.normal(1, 1, n, 8) for n in (new, cache, cache)]
        bias = hiding(np.tri(new, cache, filled - new))
        assert_close([model(*values, i64([filled]))], [attend(*values, bias)[0]])


@pytest.mark.parametrize("is_bool", [True, False])
def test_a_fully_masked_row_gives_zeros_whatever_its_scores(is_bool, hone):
    net, keep = Net(opset=23), np.arange(6) >= 2
    names, values = operands(net, 6, 6)
    y, steps = attend(*values, hiding(keep & np.tri(6, dtype=bool)))
    values[0][:, :, 1] = np.inf
    mask = net.input(value=np.tile(keep if is_bool else hiding(keep), (6, 1)))
    outputs = net.op("Attention", *names, mask, is_causal=1, qk_matmul_output_mode=3, out=4)
    assert not y[:, :, :2].any()
    check(hone, net.outputs(outputs[0], outputs[3]), expected=[y, steps[3]])


@pytest.mark.parametrize("mode", range(4))
def test_the_cap_comes_before_the_mask(mode, hone):
    net = Net(opset=23)
    names, values = operands(net, 5, 5)
    mask = f32(np.where(np.tri(5), 3 * net.normal(5, 5), LOWEST if mode != 2 else -np.inf))
    outputs = net.op("Attention", *names, mask, softcap=0.7, qk_matmul_output_mode=mode, out=4)
    y, steps = attend(*values, mask, softcap=0.7)
    check(hone, net.outputs(outputs[0], outputs[3]), expected=[y, steps[mode]])


def test_a_window_is_centred_on_the_place_after_the_past(hone):
    net = Net(opset=25)
    names, (q, k, v) = operands(net, 4, 4)
    past = [net.normal(3, 2, 3, 8) for _ in range(2)]
    window = {"left_window_size": 2, "right_window_size": 1}
    net.outputs(net.op("Attention", *names, "", *past, **window))
    k, v = (np.concatenate(pair, 2) for pair in zip(past, (k, v), strict=True))
    check(hone, net, expected=[attend(q, k, v, hiding(np.tri(4, 7, 4) - np.tri(4, 7)))[0]])


def test_a_row_of_nan_weights_that_the_model_drops_gives_zeros(hone):
    net = Net()
    mask = np.zeros((5, 7), "f")
    mask[1], mask[2, :3] = -np.inf, -np.inf
    scores = net.op("MatMul", net.input(5, 8), net.input(8, 7))
    weights = net.op("Softmax", net.op("Add", scores, net.input(value=mask)))
    weights = net.op("Where", net.op("IsNaN", weights), np.float32(0), weights)
    check(hone, net.outputs(net.op("MatMul", weights, net.input(7, 6))))
    assert not net.expected()[0][1].any()


@pytest.mark.parametrize("mask", ["causal", "padding", "lowest"])
def test_long_sequences_stream_and_match(mask, hone):
    net = Net(opset=23)
    names = [net.input(2, 2, 1, 8, declared=[2, 2, "n", 8]) for _ in range(3)]
    if mask != "causal":
        names.append(net.input(2, 1, 1, 1, declared=[2, 1, 1, "n"]))
    net.outputs(net.op("Attention", *names, is_causal=int(mask == "causal")))
    hone("compile", net.save(hone.folder), "-o", "net.so", "--dim", "n=1..2000")
    model = load(hone.folder / "net.so", threads=2)
    assert any(each["schedule"].startswith("streaming") for each in model.info["subgraphs"])
    for length in (1, 50, 777):
        values = [3 * net.normal(2, 2, length, 8) for _ in range(3)]
        # The first sequence is padded at its end, and the second at its start.
        keep = np.stack([np.arange(length) < 0.3 * length, np.arange(length) >= length // 2])
        bias = hiding(np.tri(length, dtype=bool) if mask == "causal" else keep[:, None, None])
        given = {"causal": [], "padding": [bias], "lowest": [np.maximum(bias, LOWEST)]}[mask]
        assert_close([model(*values, *given)], [attend(*values, bias)[0]])
