"""Calls a CUDA library on tensors that are already on its GPU."""

import ctypes
import math
import re
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_void_p
from typing import Any

import numpy as np

from hone._native import MISTAKES, HoneError, Interface, Library

_CUDA = 2  # DLPack's kind of device
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat"}  # and of number
_BOOL = 6
_LEGACY_STREAM = 1  # what DLPack calls stream 0


class _Tensor(ctypes.Structure):
    """DLTensor."""

    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("rank", c_int32),
        ("dtype", c_uint8 * 4),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_int64),
    )


_tensor_in = ctypes.PYFUNCTYPE(POINTER(_Tensor), ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def carrier(dtype: str) -> str:
    """Values of 8 bits or fewer that DLPack and NumPy lack travel as bytes."""
    return "uint8" if re.fullmatch(r"u?int[24]|float[48]e.*", dtype) else dtype


def is_on_gpu(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == _CUDA


class _View:
    """A dense tensor, whose memory lasts as long as this object."""

    def __init__(
        self, role: str, port: Mapping[str, Any], value: Any, gpu: int, stream: int
    ) -> None:
        subject = f'{role} "{port["name"]}"'
        if not is_on_gpu(value) or value.__dlpack_device__()[1] != gpu:
            raise ValueError(f"{subject} must be a tensor on CUDA device {gpu}")
        value = value.detach() if hasattr(value, "detach") else value
        self._capsule = value.__dlpack__(stream=stream or _LEGACY_STREAM)
        tensor = _tensor_in(self._capsule, b"dltensor").contents
        kind, bits = tensor.dtype[:2]
        dtype = "bool" if kind == _BOOL else f"{_KINDS.get(kind, 'other')}{bits}"
        if dtype != carrier(port["dtype"]):
            raise TypeError(f"{subject} must be {port['dtype']}, not {dtype}")
        self.shape = tuple(tensor.shape[: tensor.rank]) if tensor.rank else ()
        if len(self.shape) != len(port["shape"]):
            raise ValueError(f"{subject} must have {len(port['shape'])} axes, not {tensor.rank}")
        if (
            tensor.strides
            and 0 not in self.shape
            and any(
                extent > 1 and tensor.strides[axis] != math.prod(self.shape[axis + 1 :])
                for axis, extent in enumerate(self.shape)
            )
        ):
            raise ValueError(f"{subject} must be contiguous")
        self.address = (tensor.data or 0) + tensor.byte_offset


def _pointers(addresses: Sequence[int]) -> Any:
    return (c_void_p * len(addresses))(*addresses)


class DeviceRunner:
    """Has one context, made at the first call. Its runs follow each other, on any streams."""

    def __init__(self, library: Library, seed: int, gpu: int) -> None:
        self._library = library
        self._api = Interface.from_address(library.address)
        self._gpu = gpu
        self._options = (c_int32 * 5)(20, 0, 0, seed, gpu)
        self._context = c_void_p()
        self._shapes: list[tuple[int, ...]] | None = None
        self._lock = threading.Lock()

    def _check(self, code: int) -> None:
        if code != 0:
            message = self._api.last_error(self._context).decode(errors="replace")
            raise (ValueError if code in MISTAKES else HoneError)(message)

    def _set_shapes(self, shapes: list[tuple[int, ...]]) -> None:
        if not self._context:
            self._check(self._api.create(self._options, ctypes.byref(self._context)))
            # The last argument keeps the code loaded until then.
            destroy, context = self._api.destroy, self._context
            weakref.finalize(self, lambda _: destroy(context), self._library).atexit = False
        if shapes != self._shapes:
            self._shapes = None
            arrays = [(c_int64 * len(shape))(*shape) for shape in shapes]
            self._check(
                self._api.set_shapes(self._context, _pointers(list(map(ctypes.addressof, arrays))))
            )
            self._shapes = shapes

    def _output_shape(self, number: int) -> tuple[int, ...]:
        rank = len(self._library.info["outputs"][number]["shape"])
        return tuple(self._api.output_shape(self._context, number)[:rank]) if rank else ()

    def _late_output(self, number: int, dtype: str) -> Any:
        array = np.empty(
            self._output_shape(number), "uint16" if dtype == "bfloat16" else carrier(dtype)
        )
        ctypes.memmove(
            array.ctypes.data, self._api.output_data(self._context, number), array.nbytes
        )
        return array

    def run(
        self, inputs: Mapping[str, Any], out: Mapping[str, Any] | None, stream: int | None
    ) -> dict[str, Any]:
        torch: Any = sys.modules.get("torch")
        given = [*inputs.values(), *(out or {}).values()]
        tensors = [x for x in given if torch and isinstance(x, torch.Tensor) and x.is_cuda]
        if not tensors:
            return self._run(inputs, out, stream or 0, None)
        with torch.cuda.device(self._gpu):
            current = torch.cuda.current_stream()
            if stream in (None, current.cuda_stream):
                return self._run(inputs, out, current.cuda_stream, torch)
            other = torch.cuda.ExternalStream(stream) if stream else torch.cuda.default_stream()
            other.wait_stream(current)
            # Or else PyTorch may reuse their memory before the run has ended.
            for tensor in tensors:
                tensor.record_stream(other)
            with torch.cuda.stream(other):
                return self._run(inputs, out, other.cuda_stream, torch)

    def _run(
        self, inputs: Mapping[str, Any], out: Mapping[str, Any] | None, stream: int, torch: Any
    ) -> dict[str, Any]:
        info = self._library.info
        views = [
            _View("input", port, inputs[port["name"]], self._gpu, stream) for port in info["inputs"]
        ]
        with self._lock:
            self._set_shapes([view.shape for view in views])
            results, addresses, late = dict(out or {}), [], set()
            for number, port in enumerate(info["outputs"]):
                name, shape = port["name"], self._output_shape(number)
                if -1 in shape:
                    self._shapes = None  # The run leaves its own sizes in their place.
                    late.add(number)
                    addresses.append(0)
                    continue
                if name not in results and not torch:
                    raise ValueError(f'output "{name}" needs a tensor of shape {shape} in `out`')
                if name not in results:
                    results[name] = torch.empty(
                        shape,
                        dtype=getattr(torch, carrier(port["dtype"])),
                        device=f"cuda:{self._gpu}",
                    )
                views.append(_View("output", port, results[name], self._gpu, stream))
                if views[-1].shape != shape:
                    raise ValueError(
                        f'output "{name}" must have shape {shape}, not {views[-1].shape}'
                    )
                addresses.append(views[-1].address)
            sources = _pointers([view.address for view in views[: len(info["inputs"])]])
            self._check(self._api.run_device(self._context, sources, _pointers(addresses), stream))
            return {
                port["name"]: self._late_output(k, port["dtype"])
                if k in late
                else results[port["name"]]
                for k, port in enumerate(info["outputs"])
            }
