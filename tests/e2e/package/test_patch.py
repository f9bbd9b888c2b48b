"""Programs that were written for ONNX Runtime, unedited. Each runs in a process of its own."""

import json
import subprocess
import sys

import pytest

from nets import Net
from support import one_matmul

pytestmark = pytest.mark.usefixtures("python_environment")

PRELUDE = """
import numpy as np, onnxruntime as ort
from onnxruntime import InferenceSession
x = np.ones((3, 96), "f")
"""


@pytest.fixture
def python(hone):
    one_matmul(hone.folder / "m.onnx", rows="rows")

    def run(script, *words, status=0):
        (hone.folder / "script.py").write_text(PRELUDE + script)
        done = subprocess.run(
            [sys.executable, *words], cwd=hone.folder, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done

    return run


def test_a_script_gets_its_arguments_and_status_and_a_refused_model_stays(python, hone):
    net = Net()
    net.outputs(net.op("CDist", net.input(3, 96, name="x"), "x", domain="com.microsoft"))
    net.save(hone.folder, "odd.onnx")
    script = """
import json, sys
assert sys.modules[__name__].x is x
class Mine(InferenceSession):
    def total(self):
        return round(float(self.run(None, {self.get_inputs()[0].name: x})[0].sum()), 1)
totals = [Mine(name).total() for name in ("m.onnx", "odd.onnx")]
print(json.dumps([__name__, __file__, sys.argv[1:], totals]))
sys.exit(3)
"""
    plain = python(script, "script.py", "--threads", "-m", status=3)
    for words in (["script.py"], ["-m", "script"]):
        patched = python(script, "-m", "hone", "run", *words, "--threads", "-m", status=3)
        assert json.loads(patched.stdout) == json.loads(plain.stdout)
        assert patched.stderr.splitlines()[-3:] == [
            "hone: m.onnx runs on Hone",
            "hone: odd.onnx stays on ONNX Runtime: unsupported operator: com.microsoft.CDist",
            "hone: Hone took 1 of 2 ONNX Runtime sessions",
        ]


def test_what_only_onnxruntime_can_do_is_left_to_it(python):
    script = """
import hone, os
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
with hone.patch_onnxruntime() as patch:
    sessions = [InferenceSession("m.onnx") for _ in range(3)]
    options = ort.SessionOptions()
    zeros = ort.OrtValue.ortvalue_from_numpy(np.zeros(4, "f"))
    options.add_initializer("unused", zeros)
    InferenceSession("m.onnx", options)
InferenceSession("m.onnx")
assert [(s.on_hone, s.reason) for s in patch.sessions[2:]] == [
    (True, ""), (False, "its options use add_initializer")
]
os.remove("m.onnx")
os.chdir("/")
(y,) = sessions[0].run(None, {"x": x})
assert not hasattr(sessions[0], "_repr_html_")
binding = ort.IOBinding(sessions[0])
binding.bind_cpu_input("x", x)
binding.bind_output("y")
sessions[0].run_with_iobinding(binding)
assert np.array_equal(binding.copy_outputs_to_cpu()[0], y)

assert sessions[1].run(None, {"x": x[:0]})[0].shape == (0, 80)
assert np.array_equal(sessions[1].run(None, {"x": x})[0], y)
try:
    sessions[1].run(None, {"x": x[:, :5]})
    raise SystemExit("no error")
except InvalidArgument:
    pass
(value,) = sessions[2].run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(x)})
np.testing.assert_allclose(value.numpy(), y, atol=1e-4)
"""
    assert python(script, "script.py").stderr.count("is also loaded in ONNX Runtime") == 2
