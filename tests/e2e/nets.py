"""Small ONNX models for tests, and their comparison with ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from hone import load


def f32(value):
    return np.array(value, np.float32)


def i64(value):
    return np.array(value, np.int64)


class Net:
    """A model under construction, with the inputs to run it on."""

    def __init__(self, opset=17, seed=0, prefix="t"):
        self.opset = opset
        self.rng = np.random.default_rng(seed)
        self.prefix = prefix
        self.graph = helper.make_graph([], "net", [], [])
        self.functions = []
        self.feed = {}

    def normal(self, *shape):
        return self.rng.standard_normal(shape).astype(np.float32)

    def input(self, *shape, name=None, value=None, declared=None):
        name = name or f"{self.prefix}_in{len(self.feed)}"
        value = self.feed[name] = self.normal(*shape) if value is None else value
        dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
        sizes = declared or value.shape
        self.graph.input.append(helper.make_tensor_value_info(name, dtype, sizes))
        return name

    def constant(self, value, name=None):
        name = name or f"{self.prefix}_c{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    def op(self, kind, *operands, out=1, **attributes):
        """An operand is a name or an array. `out` is a name, or the number of outputs."""
        inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
        stem = f"{self.prefix}{len(self.graph.node)}"
        outputs = [out] if isinstance(out, str) else [f"{stem}_{k}" for k in range(out)]
        self.graph.node.append(helper.make_node(kind, inputs, outputs, **attributes))
        return outputs[0] if len(outputs) == 1 else outputs

    def outputs(self, *names):
        self.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)
        return self

    def body(self, inputs, outputs):
        """The graph as that of a node. `inputs` maps names to types; a loop's own are scalars."""
        for name, dtype in inputs.items():
            shape = [] if name in ("trip", "go") else None
            self.graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
        return self.outputs(*outputs).graph

    def model(self):
        domains = {node.domain: 1 for node in self.graph.node} | {"": self.opset}
        opsets = [helper.make_opsetid(*domain) for domain in domains.items()]
        return helper.make_model(
            self.graph, opset_imports=opsets, functions=self.functions, ir_version=10
        )

    def save(self, folder, name="net.onnx", **options):
        onnx.save(self.model(), folder / name, **options)
        return folder / name

    def expected(self):
        """From ONNX Runtime without its optimiser, which gets some awkward graphs wrong."""
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        session = onnxruntime.InferenceSession(self.model().SerializeToString(), options)
        return session.run(None, self.feed)


def input_flags(folder, feed):
    flags = []
    for k, (name, value) in enumerate(feed.items()):
        np.save(folder / f"input{k}.npy", value)
        flags += ["--input", f"{name}={folder / f'input{k}.npy'}"]
    return flags


def run(hone, feed):
    """The outputs of net.so."""
    report = hone.json("run", "net.so", *input_flags(hone.folder, feed), "--output-dir", "out")
    return [np.load(hone.folder / output["file"]) for output in report["outputs"]]


def assert_close(actual, expected, tolerance=1e-4):
    assert [(a.dtype, a.shape) for a in actual] == [(e.dtype, e.shape) for e in expected]
    for k, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        inexact = np.isfinite(wanted) & (wanted.dtype.kind == "f")
        np.testing.assert_array_equal(got[~inexact], wanted[~inexact], f"output {k}")
        got, wanted = got[inexact].astype(float), wanted[inexact].astype(float)
        # The floor is for results that cancel to nearly nothing.
        norm = max(np.linalg.norm(wanted), 0.01 * wanted.size**0.5)
        assert np.linalg.norm(got - wanted) <= tolerance * norm, f"output {k}"


def check_feeds(hone, net, feeds, *flags, command="compile"):
    """One library, and one context, takes the net's own inputs and then each change to them."""
    hone(command, net.save(hone.folder), "-o", "net.so", *flags)
    model, first = load(hone.folder / "net.so"), net.feed
    for change in [{}, *feeds]:
        net.feed = first | change
        assert_close(list(model.run(net.feed).values()), net.expected())
    net.feed = first
    return model


def check(hone, net, *flags, command="compile", expected=None, tolerance=1e-4):
    hone(command, net.save(hone.folder), "-o", "net.so", *flags)
    assert_close(run(hone, net.feed), expected or net.expected(), tolerance)
