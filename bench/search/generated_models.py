"""Random ONNX models, each a bag of unconnected blocks of the kinds that real models are made of.

No image has a side that 7 divides, and no text has 96 or 128 tokens. So the shapes of the models
that Hone is evaluated on are never among these.
"""

import math
import random
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

WEIGHT_BYTES = 30e6  # enough that they come from memory, as most models' do
HELD_OUT_TOKENS = (96, 128)


class Builder:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.values = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def input(self, *shape: int) -> str:
        name = f"x{len(self.inputs)}"
        self.inputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        return name

    def output(self, name: str) -> None:
        self.outputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))

    def constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape: int) -> str:
        return self.constant(self.values.standard_normal(shape, np.float32) / 16)

    def between(self, low: float, high: float, step: int = 1) -> int:
        """Evenly in the logarithm."""
        value = math.exp(self.random.uniform(math.log(low), math.log(high)))
        return max(1, round(value / step)) * step

    def width(self, low: float, high: float) -> int:
        """Strides that are powers of two conflict in caches, and real models are full of them."""
        value = self.between(low, high)
        power = 2 ** int(math.log2(value))
        step = max(self.random.choice([8, power // 4, power // 2, power, power]), 8)
        return max(1, round(value / step)) * step

    def side(self, low: int, high: int) -> int:
        side = self.between(low, high)
        return side + (side % 7 == 0)

    def image(self, side: int, channels: int) -> str:
        """With the channels last, as inside a model."""
        batch = self.random.choice([1, 1, 1, 1, 2]) if side < 20 else 1
        return self.add("Transpose", self.input(batch, side, side, channels), perm=[0, 3, 1, 2])

    def output_image(self, x: str) -> None:
        self.output(self.add("Transpose", x, perm=[0, 2, 3, 1]))

    def convolve(
        self, x: str, ins: int, outs: int, size: int, stride: int = 1, groups: int = 1
    ) -> str:
        weights = self.weights(outs, ins // groups, size, size)
        window = {"pads": [size // 2] * 4, "strides": [stride] * 2, "group": groups}
        return self.add("Conv", x, weights, self.weights(outs), **window)

    def activate(self, x: str, kind: str) -> str:
        if kind == "Clip":
            return self.add(kind, x, self.constant(np.float32(0)), self.constant(np.float32(6)))
        return self.add("Mul", x, self.add(kind, x)) if kind == "Sigmoid" else self.add(kind, x)

    def linear(self, x: str, ins: int, outs: int) -> str:
        return self.add("Add", self.add("MatMul", x, self.weights(ins, outs)), self.weights(outs))


def stem(b: Builder) -> None:
    side, outs = 4 * b.side(20, 66), b.width(16, 80)
    x = b.add("Relu", b.convolve(b.input(1, 3, side, side), 3, outs, b.random.choice([3, 7]), 2))
    if b.random.random() < 0.6:
        x = b.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    b.output_image(x)


def residual(b: Builder) -> None:
    side, stride = b.side(5, 64), b.random.choice([1, 1, 2])
    outs = b.width(1500 / side, 4000 / side)
    ins = outs // stride
    x = b.image(side * stride, ins)
    y = b.convolve(b.add("Relu", b.convolve(x, ins, outs, 3, stride)), outs, outs, 3)
    b.output_image(
        b.add("Relu", b.add("Add", y, b.convolve(x, ins, outs, 1, 2) if stride > 1 else x))
    )


def bottleneck(b: Builder) -> None:
    side, stride = b.side(5, 64), b.random.choice([1, 1, 1, 2])
    inner = b.width(1500 / side, 4000 / side)
    outs = inner * b.random.choice([2, 4, 4])
    ins, groups = outs // stride, b.random.choice([1, 1, 1, 1, inner // 8])
    x = b.image(side * stride, ins)
    y = b.add("Relu", b.convolve(x, ins, inner, 1))
    y = b.convolve(b.add("Relu", b.convolve(y, inner, inner, 3, stride, groups)), inner, outs, 1)
    b.output_image(
        b.add("Relu", b.add("Add", y, b.convolve(x, ins, outs, 1, 2) if stride > 1 else x))
    )


def inverted_residual(b: Builder) -> None:
    side, stride = b.side(5, 80), b.random.choice([1, 1, 2])
    outs = b.width(700 / side, 1800 / side)
    ins = outs if stride == 1 else b.width(outs / 2, outs)
    inner, kind = ins * b.random.choice([3, 4, 6, 6]), b.random.choice(["Clip", "Clip", "Sigmoid"])
    x = b.image(side * stride, ins)
    y = b.activate(b.convolve(x, ins, inner, 1), kind)
    y = b.activate(b.convolve(y, inner, inner, b.random.choice([3, 3, 5]), stride, inner), kind)
    if b.random.random() < 0.15:
        gate = b.add("Relu", b.convolve(b.add("GlobalAveragePool", y), inner, ins // 4, 1))
        y = b.add("Mul", y, b.add("Sigmoid", b.convolve(gate, ins // 4, inner, 1)))
    y = b.convolve(y, inner, outs, 1)
    b.output_image(b.add("Add", x, y) if stride == 1 else y)


def transformer(b: Builder) -> None:
    head = b.random.choice([32, 64, 64])
    width = head * b.between(192 / head, 1024 / head, 2)
    tokens = b.between(
        8 if b.random.random() < 0.2 else 40, 150_000 / width, b.random.choice([1, 8])
    )
    tokens += 8 * (tokens in HELD_OUT_TOKENS)
    x = b.input(1, tokens, width)

    def heads(*order: int) -> str:
        split = b.add("Reshape", b.linear(x, width, width), b.constant([1, tokens, -1, head]))
        return b.add("Transpose", split, perm=order)

    def normalize(y: str) -> str:
        return b.add("LayerNormalization", y, b.weights(width), b.weights(width))

    scores = b.add("MatMul", heads(0, 2, 1, 3), heads(0, 2, 3, 1))
    scores = b.add("Mul", scores, b.constant(np.float32(head**-0.5)))
    scores = b.add("Softmax", b.add("Add", scores, b.input(1, 1, 1, tokens)))
    y = b.add("Transpose", b.add("MatMul", scores, heads(0, 2, 1, 3)), perm=[0, 2, 1, 3])
    y = b.linear(b.add("Reshape", y, b.constant([1, tokens, width])), width, width)
    y = normalize(b.add("Add", x, y))
    inner = width * b.random.choice([2, 4, 4])
    z = b.linear(b.add("Gelu", b.linear(y, width, inner)), inner, width)
    b.output(normalize(b.add("Add", y, z)))


def long_attention(b: Builder) -> None:
    head, tokens = b.random.choice([32, 64, 64, 128]), b.between(300, 1100)
    heads = b.between(2, 6)
    query, key, value = (b.input(1, heads, tokens, head) for _ in range(3))
    scores = b.add("MatMul", query, b.add("Transpose", key, perm=[0, 1, 3, 2]))
    b.output(b.add("MatMul", b.add("Softmax", scores), value))


def byte_product(b: Builder) -> None:
    ins, outs = b.width(64, 2048), b.width(64, 2048)
    codes = np.clip(b.values.normal(0, b.random.choice([12, 35]), (ins, outs)), -127, 127)
    scale, zero = b.constant(np.float32(0.02)), b.constant(np.uint8(128))
    x = b.add("QuantizeLinear", b.input(b.between(20, 200_000 / max(ins, outs)), ins), scale, zero)
    weights = b.constant(codes.astype(np.int8)), scale, b.constant(np.int8(0))
    y = b.add("QLinearMatMul", x, scale, zero, *weights, scale, zero)
    b.output(b.add("DequantizeLinear", y, scale, zero))


def classifier(b: Builder) -> None:
    channels = b.width(256, 2048)
    pooled = b.add("Flatten", b.add("GlobalAveragePool", b.image(b.side(4, 12), channels)))
    b.output(b.linear(pooled, channels, b.between(10, 990, 10)))


BLOCKS: dict[Callable[[Builder], None], float] = {
    stem: 1.5,
    residual: 4,
    bottleneck: 4,
    inverted_residual: 4,
    transformer: 2.5,
    long_attention: 1,
    byte_product: 2.5,
    classifier: 0.5,
}


def generate(seed: int) -> onnx.ModelProto:
    b = Builder(seed)
    while sum(len(constant.raw_data) for constant in b.constants) < WEIGHT_BYTES:
        b.random.choices(list(BLOCKS), list(BLOCKS.values()))[0](b)
    graph = helper.make_graph(b.nodes, "generated", b.inputs, b.outputs, b.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])
