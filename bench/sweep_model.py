"""Makes a model and its inputs from a few lines of ONNX's text format."""

from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from hone._model import Array


@dataclass(frozen=True)
class Random:
    """An operand that is uniform from `low` to below `high`."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    low: float = -3
    high: float = 3
    is_constant: bool = False

    def of(self, dtype: str) -> "Random":
        return replace(self, dtype=dtype)

    def within(self, low: float, high: float) -> "Random":
        return replace(self, low=low, high=high)

    def draw(self, random: np.random.Generator) -> Array:
        if self.dtype == "bool":
            return random.random(self.shape) < 0.5
        return random.uniform(self.low, self.high, self.shape).astype(self.dtype)


def floats(*shape: int) -> Random:
    return Random(shape)


def weights(*shape: int) -> Random:
    return Random(shape, low=-0.1, high=0.1, is_constant=True)


def indices(extent: int, *shape: int) -> Random:
    return Random(shape, "int64", 0, extent)


# Anything but a Random is a constant, in int64 or float32 unless it is an array.
Operand = Random | Array | np.generic | float | list[int] | list[float]


@dataclass(frozen=True)
class Case:
    """Nodes with ";" between them. The results of the last are the model's outputs."""

    nodes: str
    operands: dict[str, Operand]
    opset: int = 21

    def build(self) -> tuple[onnx.ModelProto, dict[str, Array]]:
        random = np.random.default_rng(0)
        feed, constants = {}, []
        for name, operand in self.operands.items():
            array = operand.draw(random) if isinstance(operand, Random) else np.asarray(operand)
            if isinstance(operand, list | float) and array.dtype == np.float64:
                array = array.astype(np.float32)
            if isinstance(operand, Random) and not operand.is_constant:
                feed[name] = array
            else:
                constants.append(numpy_helper.from_array(array, name))
        nodes = [onnx.parser.parse_node(text) for text in self.nodes.split(";")]
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in nodes[-1].output]
        graph = helper.make_graph(nodes, "case", inputs, outputs, constants)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10), feed
