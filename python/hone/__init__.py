"""Tune ONNX models into fast native libraries, and run them."""

from hone._build import compile, tune
from hone._client import Client
from hone._context import Context
from hone._model import Model, TensorInfo, load
from hone._native import HoneError
from hone._patch import patch_onnxruntime
from hone._session import InferenceSession, RunOptions, SessionOptions

__version__ = "0.1.0"

__all__ = [
    "Client",
    "Context",
    "HoneError",
    "InferenceSession",
    "Model",
    "RunOptions",
    "SessionOptions",
    "TensorInfo",
    "compile",
    "load",
    "patch_onnxruntime",
    "tune",
]
