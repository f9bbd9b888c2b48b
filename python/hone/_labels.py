"""Between a library's tensors and the strings and dictionaries that ONNX Runtime gives."""

from collections.abc import Callable, Mapping
from itertools import repeat
from typing import Any

import numpy as np

from hone._model import Array

# One of the outputs in a library's info.
Port = Mapping[str, Any]


def labelled_type(port: Port) -> str:
    """ONNX Runtime's name for the type of an output that has class labels."""
    if not port.get("zipmap"):
        return "tensor(string)"
    key = "string" if isinstance(port["class_labels"][0], str) else "int64"
    return f"seq(map({key},tensor(float)))"


def label_decoder(port: Port) -> Callable[[Array], Any]:
    """Turns the tensor of an output that has class labels into what ONNX Runtime gives."""
    labels = port["class_labels"]
    if not port.get("zipmap"):
        names = np.array(labels, object)
        return lambda positions: names[positions.ravel()].reshape(positions.shape)
    keys = sorted(labels)  # the order of ONNX Runtime's dictionaries
    columns = None if keys == labels else sorted(range(len(labels)), key=labels.__getitem__)

    def dictionaries(scores: Array) -> list[dict[Any, float]]:
        rows = (scores if columns is None else scores[:, columns]).tolist()
        return list(map(dict, map(zip, repeat(keys), rows)))

    return dictionaries


def as_tensor(port: Port, value: Any) -> Array:
    """Another runtime's output as a library gives it. An unknown string is -1."""
    labels = port.get("class_labels")
    if labels is None:
        return np.asarray(value)
    if port.get("zipmap"):
        return np.array([[row[label] for label in labels] for row in value], port["dtype"])
    places = {label: k for k, label in enumerate(labels)}
    return np.array([places.get(name, -1) for name in value.flat]).reshape(value.shape)
