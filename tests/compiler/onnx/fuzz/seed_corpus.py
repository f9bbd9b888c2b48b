"""Writes the fuzzers' first inputs into a folder, from the onnx package's tests."""

import random
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests

models, tensors = (Path(sys.argv[1]) / name for name in ("import", "tensor_file"))
for folder in (models, tensors):
    folder.mkdir(parents=True, exist_ok=True)

EXTREMES = [0, 0, 0, 1, 1, -1, -2, 7, 2**24, 2**31, 2**33, -(2**33), 2**63 - 1, -(2**63)]
rng = random.Random(0)


def with_extremes(original):
    """A copy with a few odd numbers, which changing bytes seldom gives: they shift all lengths."""
    model = onnx.ModelProto.FromString(original.SerializeToString())
    graph = model.graph
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    fields = [(a, "i") for a in attributes if a.HasField("i")]
    fields += [(d, "dim_value") for v in graph.input for d in v.type.tensor_type.shape.dim]
    lists = [a.ints for a in attributes] + [tensor.int64_data for tensor in graph.initializer]
    entries = [(values, k) for values in lists for k in range(len(values))]
    places, extreme = fields + entries, rng.choice(EXTREMES)
    for owner, key in rng.sample(places, min(len(places), rng.randint(1, 3))):
        if isinstance(key, int):
            owner[key] = extreme
        else:
            setattr(owner, key, extreme)
    return model


for case in load_model_tests(kind="node"):
    model, values = case.model, case.data_sets[0][0]
    if model.ByteSize() > 2048:
        continue
    # As it is, a test's inputs decide its shapes and branches.
    onnx.save(model, models / f"{case.name}.inputs.onnx")
    # Small inputs become constants, so that mutations reach axes, pads and shapes.
    for value, array in zip(model.graph.input[1:], values[1:], strict=False):
        if value.type.HasField("tensor_type") and isinstance(array, np.ndarray | np.generic):
            tensor = numpy_helper.from_array(np.asarray(array), value.name)
            if tensor.data_type == tensor.INT64:
                tensor = helper.make_tensor(value.name, tensor.INT64, array.shape, array.ravel())
            if tensor.ByteSize() < 100:
                model.graph.initializer.append(tensor)
    for output in model.graph.output:
        output.ClearField("type")
    model.graph.name = model.producer_name = ""
    onnx.save(model, models / f"{case.name}.onnx")
    for k in range(8):
        onnx.save(with_extremes(model), models / f"{case.name}.{k}.onnx")
    # The fuzzer gives a range to every size that has a name.
    sizes = [size for value in model.graph.input for size in value.type.tensor_type.shape.dim]
    extent = rng.choice(sizes).dim_value if sizes else None
    for size in [size for size in sizes if size.dim_value == extent]:
        size.dim_param = "n"
    onnx.save(model, models / f"{case.name}.ranged.onnx")
    onnx.save(with_extremes(model), models / f"{case.name}.ranged.1.onnx")

# The package has no test of the older tree operators, which converters write.
for kind, prefix in (("Regressor", "target"), ("Classifier", "class")):
    lists = {
        "nodes_treeids": [0] * 5,
        "nodes_nodeids": [0, 1, 2, 3, 4],
        "nodes_modes": ["BRANCH_LEQ", "BRANCH_EQ", "LEAF", "LEAF", "LEAF"],
        "nodes_featureids": [0, 1, 0, 0, 0],
        "nodes_values": [0.5, 1.0, 0.0, 0.0, 0.0],
        "nodes_truenodeids": [1, 3, 0, 0, 0],
        "nodes_falsenodeids": [2, 4, 0, 0, 0],
        f"{prefix}_treeids": [0] * 3,
        f"{prefix}_nodeids": [2, 3, 4],
        f"{prefix}_ids": [0, 1, 0],
        f"{prefix}_weights": [1.0, -2.0, 3.0],
    } | ({"n_targets": 2} if kind == "Regressor" else {"classlabels_int64s": [4, 5]})
    node = helper.make_node(f"TreeEnsemble{kind}", ["x"], ["y"], domain="ai.onnx.ml", **lists)
    rows = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 2])
    graph = helper.make_graph([node], "", [rows], [helper.make_empty_tensor_value_info("y")])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    model = helper.make_model(graph, opset_imports=opsets)
    for k in range(40):
        onnx.save(with_extremes(model) if k else model, models / f"tree_{prefix}.{k}.onnx")

for k, dtype in enumerate(("<f4", ">f8", "<f2", ">i2", "<i8", "|u1", "|b1")):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype)
    np.save(tensors / f"{k}.npy", np.asfortranarray(array) if k % 2 else array)
    raw = numpy_helper.from_array(array.astype(array.dtype.newbyteorder("=")))
    onnx.save_tensor(raw, str(tensors / f"{k}.raw.pb"))
    typed = helper.make_tensor("", raw.data_type, array.shape, array.ravel().tolist())
    onnx.save_tensor(typed, str(tensors / f"{k}.pb"))
