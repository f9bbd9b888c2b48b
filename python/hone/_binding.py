"""ONNX Runtime's IOBinding, for memory on the CPU."""

import ctypes
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from hone._errors import like_onnxruntime
from hone._model import Array, as_array

# By ONNX's number, which callers may give in place of NumPy's type.
_DTYPES = {1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8", 9: "?", 10: "f2"}
_DTYPES |= {11: "f8", 12: "u4", 13: "u8", 16: "u2"}


def _check_device(name: str, device_type: str) -> None:
    if device_type != "cpu":
        raise ValueError(f'"{name}" is bound to the device "{device_type}"; Hone runs on the CPU')


def _check_numbers(name: str, result: Any) -> None:
    if not isinstance(result, np.ndarray) or result.dtype == object:
        raise TypeError(
            f'output "{name}" is not a tensor of numbers; '
            "bind it without a buffer, and read it with copy_outputs_to_cpu"
        )


def _array_at(address: int, element_type: Any, shape: Sequence[int]) -> Array:
    dtype = np.dtype(_DTYPES[element_type] if isinstance(element_type, int) else element_type)
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)


class IOBinding:
    """Inputs and outputs by name, for `run_with_iobinding`. Bound memory must outlive the runs."""

    def __init__(self) -> None:
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, Any] = {}  # None where a run allocates it
        self._results: dict[str, Array] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        self._inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _check_device(name, device_type)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _check_device(name, device_type)
        if buffer_ptr is None:
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise ValueError(f'the buffer of output "{name}" needs an element_type and a shape')
        else:
            self._outputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: Any) -> None:
        self._outputs[name] = ortvalue

    def copy_outputs_to_cpu(self) -> list[Array]:
        """The last run's, in the order in which they were bound."""
        return [result.copy() for result in self._results.values()]

    def get_outputs(self) -> list[Any]:
        """The same as ONNX Runtime's own values, which needs that package."""
        from onnxruntime import OrtValue

        values = []
        for name, result in self._results.items():
            value = self._outputs.get(name)
            if not isinstance(value, OrtValue):
                _check_numbers(name, result)
                # One that only borrowed the array would let its views outlive the memory.
                value = OrtValue.ortvalue_from_shape_and_type(result.shape, result.dtype.type)
                if result.size > 0:
                    value.update_inplace(result)
            values.append(value)
        return values

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results = {}

    def synchronize_inputs(self) -> None:
        """A CPU has nothing to wait for."""

    def synchronize_outputs(self) -> None:
        """A CPU has nothing to wait for."""

    def _run(self, run: Callable[[list[str], Mapping[str, Any]], list[Array]]) -> None:
        if not self._outputs:
            raise like_onnxruntime("Fail", RuntimeError("no output is bound"))
        results = run(list(self._outputs), self._inputs)
        for k, (name, bound) in enumerate(self._outputs.items()):
            if bound is None:
                continue
            _check_numbers(name, results[k])
            buffer, result = as_array(bound), results[k]
            if (buffer.dtype, buffer.shape) != (result.dtype, result.shape):
                problem = (
                    f'output "{name}" is {result.dtype}{list(result.shape)}, '
                    f"but its buffer is {buffer.dtype}{list(buffer.shape)}"
                )
                raise like_onnxruntime("InvalidArgument", ValueError(problem))
            buffer[...] = result
        self._results = dict(zip(self._outputs, results, strict=True))
