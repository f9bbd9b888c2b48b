"""One conversation or stream of a model that keeps state."""

import copy
import threading
from collections.abc import Mapping, Sequence
from ctypes import c_void_p
from typing import Any

import numpy as np

from hone._model import Array, Model
from hone._native import MISTAKES, HoneError, Interface


def _pointers(arrays: Sequence[Array]) -> Any:
    return (c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))


class Context:
    """Is called as its model is, and keeps the state. Threads that share one take turns."""

    def __init__(self, model: Model) -> None:
        if not model.states:
            raise TypeError("the model keeps no state; build it with state=, or call it as it is")
        self.model = model
        self._lock = threading.Lock()
        self._interface = Interface.from_address(model._library.address)
        runner = model._runner()
        self._handle = runner.handle()
        self._calls = copy.copy(model)
        self._calls._run = runner.run

    def run(
        self, inputs: Mapping[str, Any], out: Mapping[str, Array] | None = None
    ) -> dict[str, Array]:
        """As Model.run. A run that fails leaves the state as it was."""
        with self._lock:
            return self._calls.run(inputs, out)

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        with self._lock:
            return self._calls(*inputs, **named)

    def reset(self) -> None:
        """Empties the state."""
        with self._lock:
            self._check(self._interface.reset_state(self._handle))

    def get_state(self) -> dict[str, Array]:
        """A copy of the state, by the names of the model's inputs. Empty after a reset."""
        with self._lock:
            arrays = {}
            for number, state in enumerate(self.model.states):
                if shape := self._interface.state_shape(self._handle, number):
                    arrays[state.name] = np.empty(shape[: len(state.shape)], state.dtype)
            self._check(self._interface.get_state(self._handle, _pointers([*arrays.values()])))
            return arrays

    def set_state(self, states: Mapping[str, Any]) -> None:
        """Takes what get_state gives, or the same tensors from elsewhere."""
        if not states:
            return self.reset()
        arrays = self.model._converted_states(states)
        shapes = [np.array(array.shape, np.int64) for array in arrays]
        with self._lock:
            self._check(
                self._interface.set_state(self._handle, _pointers(shapes), _pointers(arrays))
            )

    def fork(self) -> "Context":
        """Another context, which goes on from a copy of this one's state."""
        other = Context(self.model)
        other.set_state(self.get_state())
        return other

    __copy__ = fork

    def _check(self, code: int) -> None:
        if code != 0:
            message = self._interface.last_error(self._handle).decode(errors="replace")
            raise (ValueError if code in MISTAKES else HoneError)(message)
