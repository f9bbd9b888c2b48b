"""Small networks, and ONNX Runtime as the oracle for libraries."""

import numpy as np
import onnxruntime

from hone import load
from hone._timing import relative_error
from nets import Net, f32, i64


class Layers(Net):
    """Layers with well-scaled weights."""

    def __init__(self, seed=0):
        super().__init__(opset=20, seed=seed)

    def weights(self, *shape, fan_in=1):
        return f32(self.normal(*shape) * np.sqrt(2 / fan_in))

    def conv(self, x, channels, outputs, size, group=1, stride=1):
        depth = channels // group
        weights = self.weights(outputs, depth, size, size, fan_in=depth * size * size)
        options = {"pads": [size // 2] * 4, "group": group, "strides": [stride] * 2}
        return self.op("Conv", x, weights, self.weights(outputs, fan_in=50), **options)

    def dense(self, x, width, outputs, out=1):
        product = self.op("MatMul", x, self.weights(width, outputs, fan_in=width))
        return self.op("Add", product, self.weights(outputs, fan_in=50), out=out)

    def write(self, path, *outputs):
        return self.outputs(*outputs).save(path.parent, path.name)


def one_matmul(path, rows=48, seed=0):
    """x[rows, 96] -> y[rows, 80]. `rows` may be a name."""
    net = Layers(seed)
    hidden = net.dense(net.input(name="x", declared=[rows, 96]), 96, 80)
    return net.write(path, net.op("Relu", hidden, out="y"))


def small_cnn(path, seed=0):
    """image[1, 3, 30, 30] -> scores[1, 10], by way of a residual and an inverted block."""
    net = Layers(seed)
    stem = net.op("Relu", net.conv(net.input(1, 3, 30, 30, name="image"), 3, 16, 3))
    x = net.op("Relu", net.op("Add", net.conv(stem, 16, 16, 3), stem))
    x = net.op("Relu", net.conv(x, 16, 48, 1))
    x = net.op("Relu", net.conv(x, 48, 48, 3, group=48, stride=2))
    x = net.op("Flatten", net.op("GlobalAveragePool", x))
    return net.write(path, net.dense(x, 48, 10, out="scores"))


def small_encoder(path):
    """tokens[1, length] below 100 -> hidden[1, length, 32] and pooled[1, 32]."""
    net = Layers()
    tokens = net.input(name="tokens", value=i64([[0]]), declared=[1, "length"])
    x = net.op("Gather", net.weights(100, 32), tokens)
    query, key, value = (net.dense(x, 32, 32) for _ in range(3))
    scores = net.op("MatMul", query, net.op("Transpose", key, perm=[0, 2, 1]))
    scores = net.op("Softmax", net.op("Mul", scores, f32(0.1)))
    x = net.op("Add", net.op("MatMul", scores, value), x)
    x = net.op("LayerNormalization", x, net.weights(32), net.weights(32))
    hidden = net.op("Gelu", net.dense(x, 32, 32), out="hidden")
    return net.write(path, hidden, net.op("ReduceMean", hidden, i64([1]), keepdims=0, out="pooled"))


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
