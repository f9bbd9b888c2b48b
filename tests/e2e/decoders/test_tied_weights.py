"""An embedding that is also the last layer's weights is in the library once."""

import numpy as np
import pytest

from decoder_nets import MICROSOFT
from hone import load
from nets import Net, check_feeds, i64

WORDS, WIDTH = 4099, 128


def layer(net, x):
    return net.op("LayerNormalization", x, net.constant(net.normal(WIDTH)))


def rows(net, ids):
    table = net.constant(net.normal(WORDS, WIDTH))
    x = layer(net, net.op("Gather", table, ids))
    return net.op("MatMul", x, net.op("Transpose", table)), 4


def columns(net, ids):
    table = net.constant(net.normal(WIDTH, WORDS))
    x = layer(net, net.op("Gather", net.op("Transpose", table), ids))
    return net.op("MatMul", x, table), 4


def nibbles(net, ids):
    codes = net.constant(net.rng.integers(0, 256, (WORDS, 1, WIDTH // 2), np.uint8))
    scales = net.constant(net.normal(WORDS, 1))
    blocks = {"bits": 4, "block_size": WIDTH, **MICROSOFT}
    table = net.op("Reshape", codes, i64([WORDS, WIDTH // 2]))
    x = layer(net, net.op("GatherBlockQuantized", table, ids, scales, **blocks))
    return net.op("MatMulNBits", x, codes, scales, K=WIDTH, N=WORDS, **blocks), 0.55


def every_other_row(net, ids):
    """Its product lacks rows that are looked up, so it needs both."""
    table = net.constant(net.normal(WORDS, WIDTH))
    some = net.op("Slice", table, i64([0]), i64([WORDS]), i64([0]), i64([2]))
    return net.op("MatMul", net.op("Gather", table, ids), net.op("Transpose", some)), 6


@pytest.mark.parametrize("model", [rows, columns, nibbles, every_other_row])
def test_size_and_values(model, hone):
    net = Net()
    ids = net.input(name="ids", value=i64([[0, 1, WORDS - 1, -2]]), declared=[1, "tokens"])
    logits, bytes_per_weight = model(net, ids)
    check_feeds(hone, net.outputs(logits), [{"ids": net.rng.integers(0, WORDS, (1, 150))}])
    weight_bytes = load(hone.folder / "net.so").info["weight_bytes"]
    assert weight_bytes / (WORDS * WIDTH) == pytest.approx(bytes_per_weight, rel=0.2)
