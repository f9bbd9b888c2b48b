"""Exceptions that callers of ONNX Runtime and callers of Hone can both catch."""

import functools
import sys

from hone._native import HoneError

_OURS = (HoneError, RuntimeError, TypeError, ValueError)


@functools.cache
def _both(ours: type, theirs: type) -> type[Exception]:
    def reduce(error: Exception) -> tuple[object, ...]:
        return ours, error.args  # Pickle cannot find this class by its name.

    return type(theirs.__name__, (ours, theirs), {"__module__": "hone", "__reduce__": reduce})


def like_onnxruntime(name: str, error: Exception) -> Exception:
    """The same error, which is also ONNX Runtime's of this name once that is imported."""
    state = sys.modules.get("onnxruntime.capi.onnxruntime_pybind11_state")
    if state is None or isinstance(error, getattr(state, name)):
        return error
    # Other subclasses may take other arguments.
    ours: type = next(kind for kind in type(error).__mro__ if kind in _OURS)
    return _both(ours, getattr(state, name))(str(error))
