"""Models with random weights, each built once for both ONNX and PyTorch."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_file
import torch
from numpy.typing import NDArray
from torch.nn import functional


class Network:
    """Each layer adds ONNX nodes, and the call that PyTorch would make for them."""

    def __init__(self, example: NDArray[Any]) -> None:
        self.example = example
        self._random = np.random.default_rng(0)
        self._weights: dict[str, NDArray[Any]] = {}
        self._nodes: list[bytes] = []
        self._calls: list[tuple[Callable[..., Any], Sequence[str], str]] = []

    def constant(self, array: NDArray[Any]) -> str:
        self._weights[name := f"w{len(self._weights)}"] = array
        return name

    def weight(self, *shape: int, scale: float, mean: float = 0) -> str:
        return self.constant(
            self._random.standard_normal(shape, np.float32) * np.float32(scale) + np.float32(mean)
        )

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        self._nodes.append(
            onnx_file.node(operator, inputs, name := f"t{len(self._nodes)}", attributes)
        )
        return name

    def call(self, function: Callable[..., Any], inputs: Sequence[str], output: str) -> str:
        self._calls.append((function, inputs, output))
        return output

    def layer(
        self, function: Callable[..., Any], operator: str, *inputs: str, **attributes: Any
    ) -> str:
        return self.call(function, inputs, self.node(operator, *inputs, **attributes))

    def conv(
        self, x: str, before: int, after: int, size: int, stride: int = 1, gain: float = 1.4
    ) -> str:
        weights = self.weight(
            after, before, size, size, scale=gain / math.sqrt(before * size * size)
        )
        function = functools.partial(functional.conv2d, stride=stride, padding=size // 2)
        return self.layer(
            function,
            "Conv",
            x,
            weights,
            self.weight(after, scale=0.1),
            strides=[stride] * 2,
            pads=[size // 2] * 4,
        )

    def dense(self, x: str, before: int, after: int) -> str:
        weights, bias = (
            self.weight(after, before, scale=1 / math.sqrt(before)),
            self.weight(after, scale=0.1),
        )
        product = self.node("MatMul", x, self.node("Transpose", weights))
        return self.call(functional.linear, [x, weights, bias], self.node("Add", product, bias))

    def relu(self, x: str) -> str:
        return self.layer(torch.relu, "Relu", x)

    def add(self, a: str, b: str) -> str:
        return self.layer(torch.add, "Add", a, b)

    def normalise(self, x: str, width: int) -> str:
        scale, bias = self.weight(width, scale=0.1, mean=1), self.weight(width, scale=0.1)
        return self.layer(
            lambda x, w, b: functional.layer_norm(x, [width], w, b),
            "LayerNormalization",
            x,
            scale,
            bias,
        )

    def attention(self, x: str, width: int, heads: int) -> str:
        def attend(packed: torch.Tensor) -> torch.Tensor:
            q, k, v = packed.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
            return functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)

        packed = self.dense(x, width, 3 * width)
        parts = self.node("Reshape", packed, self.constant(np.array([0, 0, 3, heads, -1])))
        q, k, v = (
            self.node(
                "Transpose",
                self.node("Gather", parts, self.constant(np.array(i)), axis=2),
                perm=order,
            )
            for i, order in enumerate([[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]])
        )
        scale = self.constant(np.array(1 / math.sqrt(width // heads), np.float32))
        weights = self.node("Softmax", self.node("Mul", self.node("MatMul", q, k), scale))
        mixed = self.node("Transpose", self.node("MatMul", weights, v), perm=[0, 2, 1, 3])
        return self.call(
            attend, [packed], self.node("Reshape", mixed, self.constant(np.array([0, 0, -1])))
        )

    def onnx(self) -> bytes:
        return onnx_file.model(self._nodes, self._weights, self.example, self._calls[-1][2])

    def pytorch(self, device: str, dtype: torch.dtype) -> Callable[[torch.Tensor], torch.Tensor]:
        """It takes and gives what the ONNX file does, and keeps images with their channels last."""

        def converted(x: torch.Tensor) -> torch.Tensor:
            x = x.to(dtype) if x.is_floating_point() else x
            return x.contiguous(memory_format=torch.channels_last) if x.dim() == 4 else x

        weights = {
            name: converted(torch.tensor(array, device=device))
            for name, array in self._weights.items()
        }

        def forward(x: torch.Tensor) -> torch.Tensor:
            values = {"x": converted(x), **weights}
            for function, inputs, output in self._calls:
                values[output] = function(*[values[name] for name in inputs])
            return values[output].float()

        return forward


def resnet50(batch: int, side: int = 224) -> Network:
    net = Network(np.random.default_rng(1).standard_normal((batch, 3, side, side), np.float32))
    pool = functools.partial(functional.max_pool2d, kernel_size=3, stride=2, padding=1)
    x = net.layer(
        pool,
        "MaxPool",
        net.relu(net.conv("x", 3, 64, 7, 2)),
        kernel_shape=[3, 3],
        strides=[2, 2],
        pads=[1] * 4,
    )
    channels = 64
    for width, blocks in (64, 3), (128, 4), (256, 6), (512, 3):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = net.relu(
                net.conv(net.relu(net.conv(x, channels, width, 1)), width, width, 3, stride)
            )
            y = net.conv(y, width, 4 * width, 1, gain=0.3)
            x = net.relu(
                net.add(y, x if block > 0 else net.conv(x, channels, 4 * width, 1, stride, gain=1))
            )
            channels = 4 * width
    mean = net.node("Flatten", net.node("GlobalAveragePool", x))
    net.dense(net.call(lambda x: x.mean((2, 3)), [x], mean), channels, 1000)
    return net


def encoder(layers: int, width: int, batch: int, length: int = 128) -> Network:
    net = Network(np.random.default_rng(1).integers(0, 30522, (batch, length)))
    x = net.layer(
        lambda table, ids: functional.embedding(ids, table),
        "Gather",
        net.weight(30522, width, scale=1),
        "x",
    )
    x = net.normalise(net.add(x, net.weight(length, width, scale=1)), width)
    for _ in range(layers):
        x = net.normalise(net.add(net.dense(net.attention(x, width, 12), width, width), x), width)
        wide = net.layer(functional.gelu, "Gelu", net.dense(x, width, 4 * width))
        x = net.normalise(net.add(net.dense(wide, 4 * width, width), x), width)
    return net


# Each takes a batch size, and perhaps a side or a length.
NETWORKS: dict[str, Callable[..., Network]] = {
    "resnet50": resnet50,
    "minilm": functools.partial(encoder, 6, 384),
    "bert_base": functools.partial(encoder, 12, 768),
}
