"""Small networks with named sizes, and shape arithmetic as exporters write it."""

import numpy as np
from onnx import TensorProto

from nets import Net, f32, i64
from support import Layers


class Shaper(Layers):
    def tokens(self, name, *sizes):
        return self.input(name=name, value=i64([[0]]), declared=list(sizes))

    def floats(self, name, *sizes):
        return self.input(1, name=name, declared=list(sizes))

    def size(self, x, axis):
        """A scalar, as TorchScript's exporter takes it."""
        return self.op("Gather", self.op("Shape", x), i64(axis))

    def shape(self, *sizes):
        parts = [
            self.op("Unsqueeze", n, i64([0])) if isinstance(n, str) else i64([n]) for n in sizes
        ]
        return self.op("Concat", *parts, axis=0)

    def heads(self, x):
        """[batch, length, 32] -> [batch, 4, length, 8]"""
        split = self.op("Reshape", x, self.shape(self.size(x, 0), -1, 4, 8))
        return self.op("Transpose", split, perm=[0, 2, 1, 3])

    def attend(self, x, keys, values, is_visible):
        queries = self.heads(self.dense(x, 32, 32))
        scores = self.op("MatMul", queries, self.op("Transpose", keys, perm=[0, 1, 3, 2]))
        scores = self.op("Where", is_visible, self.op("Mul", scores, f32(0.1)), f32(-1e9))
        mixed = self.op("MatMul", self.op("Softmax", scores), values)
        merged = self.op("Reshape", self.op("Transpose", mixed, perm=[0, 2, 1, 3]), i64([0, 0, -1]))
        return self.op("LayerNormalization", self.op("Add", merged, x), self.weights(32))

    def mask(self, mask, rows):
        """[batch, columns] -> bool [batch, 1, rows, columns], by Tensor.expand(-1, 1, rows, -1)"""
        wanted = self.shape(-1, 1, rows, -1)
        sizes = self.op("Where", self.op("Equal", wanted, i64(-1)), i64(1), wanted)
        wide = self.op("Expand", self.op("Unsqueeze", mask, i64([1, 2])), sizes)
        return self.op("Cast", wide, to=TensorProto.BOOL)


def encoder(path):
    """tokens, mask [batch, length] -> hidden [batch, length, 32], pooled [batch, 32]"""
    net = Shaper()
    tokens, mask = (net.tokens(name, "batch", "length") for name in ("tokens", "mask"))
    length = net.size(tokens, 1)
    positions = net.op("Slice", i64([np.arange(64)]), i64([0]), net.shape(length), i64([1]))
    words = net.op("Gather", net.weights(100, 32), tokens)
    x = net.op("Add", words, net.op("Gather", net.weights(64, 32), positions))
    keys, values = (net.heads(net.dense(x, 32, 32)) for _ in range(2))
    x = net.attend(x, keys, values, net.mask(mask, length))
    rows = net.op("Gelu", net.dense(net.op("Reshape", x, i64([-1, 32])), 32, 32))
    hidden = net.op("Reshape", rows, net.op("Shape", x), out="hidden")
    return net.write(path, hidden, net.op("ReduceMean", hidden, i64([1]), keepdims=0, out="pooled"))


def encoder_feed(batch, length):
    tokens = np.random.default_rng(length).integers(0, 100, (batch, length))
    return {"tokens": tokens, "mask": i64((tokens > 10) | (np.arange(length) == 0))}


def decoder(path):
    """As Optimum exports one: only the graph says that the mask covers past and new tokens."""
    net = Shaper()
    tokens, mask = net.tokens("tokens", "batch", "length"), net.tokens("mask", "batch", "past + 1")
    pasts = [net.floats(name, "batch", 4, "past", 8) for name in ("past_keys", "past_values")]
    length, past = net.size(tokens, 1), net.size(pasts[0], 2)
    total = net.op("Add", past, length)
    positions = net.op("Range", past, total, i64(1))
    words = net.op("Gather", net.weights(100, 32), tokens)
    x = net.op("Add", words, net.op("Gather", net.weights(64, 32), positions))
    keys, values = (
        net.op("Concat", cache, net.heads(net.dense(x, 32, 32)), axis=2, out=cache[5:])
        for cache in pasts
    )
    ones = net.op("Add", net.op("ConstantOfShape", net.shape(length, total)), f32(1))
    causal = net.op("Cast", net.op("Trilu", ones, past, upper=0), to=TensorProto.BOOL)
    x = net.attend(x, keys, values, net.op("And", causal, net.mask(mask, length), name="masker"))
    last = net.op("Gather", x, i64(-1), axis=1)
    return net.write(path, net.dense(last, 32, 100, out="logits"), keys, values)


def decoder_feed(batch, length, past):
    random = np.random.default_rng(past)
    return {
        "tokens": random.integers(0, 100, (batch, length)),
        "mask": i64(np.broadcast_to(np.arange(past + length) != 2, (batch, past + length))),
        "past_keys": f32(random.standard_normal((batch, 4, past, 8))),
        "past_values": f32(random.standard_normal((batch, 4, past, 8))),
    }


def strided_cnn(path):
    """image [batch, 3, height, width] -> features, scores [batch, 10]"""
    net = Shaper()
    x = net.op("Relu", net.conv(net.floats("image", "batch", 3, "height", "width"), 3, 16, 3, 1, 2))
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1, name="pool")
    x = net.op("Conv", x, net.weights(16, 1, 3, 3), group=16, strides=[2, 2], auto_pad="SAME_UPPER")
    features = net.op("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4, out="features")
    pooled = net.op("Flatten", net.op("GlobalAveragePool", features))
    return net.write(path, features, net.dense(pooled, 16, 10, out="scores"))


def unet(path, pads):
    """image [batch, 3, height, width]. Unless it pads, the sides must be multiples of 4."""
    net = Shaper()

    def joined(skip, wide, name):
        if pads:
            gaps = [net.op("Sub", net.size(skip, axis), net.size(wide, axis)) for axis in (2, 3)]
            before = [net.op("Div", gap, i64(2)) for gap in gaps]
            after = [net.op("Sub", *pair) for pair in zip(gaps, before, strict=True)]
            wide = net.op("Pad", wide, net.shape(0, 0, *before, 0, 0, *after))
        return net.op("Relu", net.conv(net.op("Concat", skip, wide, axis=1, name=name), 16, 8, 3))

    def halved(x):
        smaller = net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
        return net.op("Relu", net.conv(smaller, 8, 8, 3))

    top = net.op("Relu", net.conv(net.floats("image", "batch", 3, "height", "width"), 3, 8, 3))
    middle = halved(top)
    wide = net.op(
        "ConvTranspose", halved(middle), net.weights(8, 8, 2, 2, fan_in=8), strides=[2, 2]
    )
    wide = net.op("Resize", joined(middle, wide, "inner"), "", f32([1, 1, 2, 2]), mode="linear")
    return net.write(path, joined(top, wide, "outer"))


def image_feed(batch, height, width):
    return {"image": f32(np.random.default_rng(0).standard_normal((batch, 3, height, width)))}


def styled():
    """As Silero picks a network by the rate: x [rows, 8], style [8], sr -> [rows, 5 or 3]"""
    net, yes, no = Net(), Net(prefix="yes"), Net(prefix="no", seed=1)
    x = net.op("Mul", net.input(2, 8, name="x", declared=["rows", 8]), net.input(8, name="style"))
    is_high = net.op("Equal", net.input(name="sr", value=i64(16)), i64(16))
    branches = {
        "then_branch": yes.body({}, [yes.op("MatMul", x, yes.normal(8, 5))]),
        "else_branch": no.body({}, [no.op("Tanh", no.op("MatMul", x, no.normal(8, 3)))]),
    }
    return net.outputs(net.op("Relu", net.op("If", is_high, **branches)))
