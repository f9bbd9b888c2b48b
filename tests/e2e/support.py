"""Small models, and ONNX Runtime as the oracle."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from hone import load
from hone._timing import relative_error


class Builder:
    """Writes a float32 graph node by node."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.nodes, self.inputs, self.constants = [], [], []

    def input(self, name, shape, kind=TensorProto.FLOAT):
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape, fan_in=1):
        values = self.random.standard_normal(shape) * np.sqrt(2 / fan_in)
        return self.constant(values.astype(np.float32))

    def __call__(self, operator, *inputs, output=None, **attributes):
        output = output or f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def conv(self, x, channels, outputs, size, group=1, stride=1):
        depth = channels // group
        weights = self.weights(outputs, depth, size, size, fan_in=depth * size * size)
        bias = self.weights(outputs, fan_in=50)
        options = {"pads": [size // 2] * 4, "group": group, "strides": [stride] * 2}
        return self("Conv", x, weights, bias, **options)

    def dense(self, x, width, outputs):
        product = self("MatMul", x, self.weights(width, outputs, fan_in=width))
        return self("Add", product, self.weights(outputs, fan_in=50))

    def save(self, path, *outputs):
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, results, self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
        onnx.save(onnx.shape_inference.infer_shapes(model), path)
        return path


def one_matmul(path, rows=48, seed=0):
    """x[rows, 96] -> y[rows, 80]. `rows` may be a name."""
    graph = Builder(seed)
    hidden = graph.dense(graph.input("x", [rows, 96]), 96, 80)
    return graph.save(path, graph("Relu", hidden, output="y"))


def small_cnn(path, seed=0):
    """image[1, 3, 30, 30] -> scores[1, 10], by way of a residual and an inverted block."""
    graph = Builder(seed)
    stem = graph("Relu", graph.conv(graph.input("image", [1, 3, 30, 30]), 3, 16, 3))
    x = graph("Relu", graph("Add", graph.conv(stem, 16, 16, 3), stem))
    x = graph("Relu", graph.conv(x, 16, 48, 1))
    x = graph("Relu", graph.conv(x, 48, 48, 3, group=48, stride=2))
    x = graph("Flatten", graph("GlobalAveragePool", x))
    return graph.save(path, graph("Identity", graph.dense(x, 48, 10), output="scores"))


def small_encoder(path):
    """tokens[1, length] below 100 -> hidden[1, length, 32] and pooled[1, 32]."""
    graph = Builder()
    tokens = graph.input("tokens", [1, "length"], TensorProto.INT64)
    x = graph("Gather", graph.weights(100, 32), tokens)
    query, key, value = (graph.dense(x, 32, 32) for _ in range(3))
    scores = graph("MatMul", query, graph("Transpose", key, perm=[0, 2, 1]))
    scores = graph("Softmax", graph("Mul", scores, graph.constant(np.float32(0.1))))
    x = graph("Add", graph("MatMul", scores, value), x)
    x = graph("LayerNormalization", x, graph.weights(32), graph.weights(32))
    hidden = graph("Gelu", graph.dense(x, 32, 32), output="hidden")
    pooled = graph("ReduceMean", hidden, graph.constant([1]), keepdims=0, output="pooled")
    return graph.save(path, hidden, pooled)


def made_up_feed(model, seed=0):
    random = np.random.default_rng(seed)
    return {
        tensor.name: (
            random.standard_normal(tensor.shape)
            if tensor.dtype.kind == "f"
            else random.integers(0, 100, tensor.shape)
        ).astype(tensor.dtype)
        for tensor in model.inputs
    }


def run_library(path, feed):
    """The outputs, in order."""
    return list(load(path).run(feed).values())


def run_onnxruntime(path, feed):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options).run(None, feed)


def assert_matches_onnxruntime(library, model, feed=None):
    feed = feed or made_up_feed(load(library))
    expected = run_onnxruntime(model, feed)
    assert all(np.abs(output).max() > 1e-3 for output in expected)
    assert relative_error(run_library(library, feed), expected) < 1e-4
