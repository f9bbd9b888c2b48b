"""Writes the few messages of an ONNX file that these models need, without the onnx package."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_TYPES = {"float32": 1, "int64": 7}
_INT, _INTS = 2, 7  # kinds of attribute


def _varint(value: int) -> bytes:
    value %= 1 << 64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _message(*fields: tuple[int, int | str | bytes]) -> bytes:
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_varint(number << 3), _varint(value)]
        else:
            data = value.encode() if isinstance(value, str) else value
            parts += [_varint(number << 3 | 2), _varint(len(data)), data]
    return b"".join(parts)


def node(operator: str, inputs: Sequence[str], output: str, attributes: Mapping[str, Any]) -> bytes:
    listed = [
        _message((1, name), (3, value), (20, _INT))
        if isinstance(value, int)
        else _message((1, name), *((8, item) for item in value), (20, _INTS))
        for name, value in attributes.items()
    ]
    return _message(
        *((1, name) for name in inputs),
        (2, output),
        (3, output),
        (4, operator),
        *((5, item) for item in listed),
    )


def _value(name: str, dtype: str, shape: Sequence[int] | None) -> bytes:
    sizes = [] if shape is None else [(2, _message(*((1, _message((1, n))) for n in shape)))]
    return _message((1, name), (2, _message((1, _message((1, _TYPES[dtype]), *sizes)))))


def model(
    nodes: Sequence[bytes], weights: Mapping[str, NDArray[Any]], example: NDArray[Any], output: str
) -> bytes:
    """Of opset 20. Its one input is called x."""
    tensors = (
        _message(
            *((1, n) for n in array.shape),
            (2, _TYPES[array.dtype.name]),
            (8, name),
            (9, np.ascontiguousarray(array).tobytes()),
        )
        for name, array in weights.items()
    )
    graph = _message(
        *((1, item) for item in nodes),
        (2, "model"),
        *((5, item) for item in tensors),
        (11, _value("x", example.dtype.name, example.shape)),
        (12, _value(output, "float32", None)),
    )
    return _message((1, 9), (7, graph), (8, _message((2, 20))))
