"""Writes a small image classifier with random weights: whole, and in two parts.

Usage: python make_models.py FOLDER
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.utils
from onnx import TensorProto, helper, numpy_helper

random = np.random.default_rng(0)
nodes: list[Any] = []
weights: list[Any] = []


def node(operator: str, *inputs: str, **attributes: Any) -> str:
    name = f"{operator.lower()}{len(nodes)}"
    nodes.append(helper.make_node(operator, inputs, [name], **attributes))
    return name


def weight(*shape: int) -> str:
    deviation = np.sqrt(2 / np.prod(shape[1:])) if len(shape) > 1 else 0.1
    name = f"weight{len(weights)}"
    weights.append(numpy_helper.from_array(random.normal(0, deviation, shape).astype("f"), name))
    return name


def conv(x: str, inputs: int, outputs: int, size: int, stride: int = 1, group: int = 1) -> str:
    kernel = weight(outputs, inputs // group, size, size)
    pads = [size // 2] * 4
    return node("Conv", x, kernel, weight(outputs), pads=pads, strides=[stride] * 2, group=group)


def residual_block(x: str, width: int) -> str:
    inner = node("Relu", conv(x, width, width, 3))
    return node("Relu", node("Add", conv(inner, width, width, 3), x))


def inverted_block(x: str, inputs: int, outputs: int, stride: int) -> str:
    wide = 4 * inputs
    x = node("HardSwish", conv(x, inputs, wide, 1))
    x = node("HardSwish", conv(x, wide, wide, 3, stride, group=wide))
    return conv(x, wide, outputs, 1)


def main(folder: Path) -> None:
    x = node("Relu", conv("image", 3, 32, 3, stride=2))
    x = inverted_block(residual_block(x, 32), 32, 64, stride=2)
    x = inverted_block(residual_block(x, 64), 64, 128, stride=2)
    nodes.append(helper.make_node("Flatten", [node("GlobalAveragePool", x)], ["features"]))
    dense = ["features", weight(100, 128), weight(100)]
    nodes.append(helper.make_node("Gemm", dense, ["scores"], transB=1))
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 128, 128])
    scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, [1, 100])
    graph = helper.make_graph(nodes, "demo", [image], [scores], weights)
    opsets = [helper.make_opsetid("", 17)]
    folder.mkdir(parents=True, exist_ok=True)
    whole = str(folder / "net.onnx")
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), whole)
    onnx.utils.extract_model(whole, str(folder / "backbone.onnx"), ["image"], ["features"])
    onnx.utils.extract_model(whole, str(folder / "head.onnx"), ["features"], ["scores"])
    print(f"Wrote net.onnx ({len(nodes)} operators), backbone.onnx and head.onnx to {folder}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
