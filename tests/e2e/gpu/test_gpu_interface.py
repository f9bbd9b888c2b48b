"""Flags, refusals, and tensors that stay on the device."""

import ctypes
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gpus import both_targets, devices  # noqa: F401

import hone as package
from nets import Net, assert_close, f32, input_flags
from support import Layers


def dense(folder):
    net = Layers()
    x = net.input(5, 24, name="x", declared=["rows", 24])
    return net.write(folder / "net.onnx", net.dense(x, 24, 16, out="y")), net


def test_a_library_needs_only_glibc_and_says_which_device_is_missing(hone):
    path, net = dense(hone.folder)
    run = "run", "net.so", *input_flags(hone.folder, net.feed), "--output-dir", "out"

    def refusal(*arguments, **environment):
        return hone(*arguments, status=2, env=hone.environment | environment).stderr

    hone("compile", path, "-o", "net.so", "--target", "cuda:sm_90")
    dynamic = subprocess.check_output(["readelf", "-d", hone.folder / "net.so"], text=True)
    needed = {line.split("[")[1][:-1] for line in dynamic.splitlines() if "NEEDED" in line}
    assert needed == {"libc.so.6", "libdl.so.2", "libpthread.so.0"}
    assert "needs sm_80 or later, and Emulator is sm_75" in refusal(*run, HONE_EMULATOR_SM="75")
    assert "no CUDA device 0" in refusal(*run, HONE_EMULATOR_SM="0")
    assert "no CUDA device 1: the driver shows 1" in refusal(*run, "--gpu", 1)
    (hone.folder / "libcuda.so.1").write_text("")
    assert "NVIDIA's driver is not installed" in refusal(*run, LD_LIBRARY_PATH=str(hone.folder))
    compile_ = "compile", path, "-o", "net.so", "--target"
    assert "needs sm_75 or later" in refusal(*compile_, "cuda", HONE_EMULATOR_SM="61")
    assert "cuda:sm_80" in refusal(*compile_, "cuda", LD_LIBRARY_PATH=str(hone.folder))
    assert "no OpenCL device" in refusal(*compile_, "opencl", OCL_ICD_VENDORS=str(hone.folder))
    assert "cuda:sm_75" in refusal(*compile_, "cuda:sm_70")
    assert "--threads is for CPUs" in refusal(*compile_, "cuda", "--threads", 2)
    assert "--gpu needs --target" in refusal(*compile_, "host", "--gpu", 0)
    hone(*compile_, "opencl:1.2+aarch64")
    assert hone.json("inspect", "net.so")["target"] == "opencl:1.2+aarch64"


def test_emulated_timings_never_enter_a_cache(hone):
    result = hone("tune", dense(hone.folder)[0], "-o", "net.so", "--target", "cuda", status=2)
    assert "Emulator cannot time" in result.stderr
    assert not hone.cache.exists()


@both_targets
def test_threads_share_a_model_and_a_forked_child_is_told_that_it_cannot(hone, target):
    path, net = dense(hone.folder)
    hone("compile", path, "-o", "net.so", "--target", target)
    model = package.load(hone.folder / "net.so")
    with ThreadPoolExecutor(4) as pool:
        for output in pool.map(lambda _: model(net.feed), range(40)):
            assert_close([output], net.expected())
    if (child := os.fork()) == 0:
        try:
            model(net.feed)
        except package.HoneError as error:
            os._exit(0 if "after a fork" in str(error) else 1)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


class OnDevice:
    """A tensor in the emulator's memory, which the host can see. It is not aligned to 16 bytes."""

    def __init__(self, cuda, array):
        self.cuda, self.address, self.streams = cuda, ctypes.c_uint64(), []
        cuda.cuCtxPushCurrent_v2(None)
        assert (
            cuda.cuMemAlloc_v2(ctypes.byref(self.address), ctypes.c_size_t(array.nbytes + 4)) == 0
        )
        cuda.cuCtxPopCurrent_v2(None)
        memory = (ctypes.c_char * array.nbytes).from_address(self.address.value + 4)
        self.array = np.frombuffer(memory, array.dtype).reshape(array.shape)
        self.array[...] = array

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        self.streams.append(stream)
        return self.array.__dlpack__()

    def free(self):
        self.cuda.cuCtxPushCurrent_v2(None)
        self.cuda.cuMemFree_v2(self.address)
        self.cuda.cuCtxPopCurrent_v2(None)


def test_tensors_on_the_device_stay_there(hone, devices, request):  # noqa: F811
    net = Net()
    x = net.input(5, 24, name="x", declared=["rows", 24])
    net.outputs(net.op("MatMul", x, net.normal(24, 16), out="y"))
    net.outputs(net.op("NonZero", net.op("Greater", x, f32(1)), out="large"))
    hone("compile", net.save(hone.folder), "-o", "net.so", "--target", "cuda")
    request.node.model = model = package.load(hone.folder / "net.so")

    def on_device(array):
        tensor = OnDevice(devices, array)
        request.addfinalizer(tensor.free)
        return tensor

    x, y = on_device(net.feed["x"]), on_device(np.zeros((5, 16), "f"))
    for outputs in model.run_device({"x": x}, {"y": y}), model.run({"x": x}, {"y": y}):
        assert outputs["y"] is y
        assert_close([y.array, outputs["large"]], net.expected())
    assert x.streams == [1, 1]
    with pytest.raises(ValueError, match=r"needs a tensor of shape \(5, 16\)"):
        model(x)
    with pytest.raises(ValueError, match="must be a tensor on CUDA device 0"):
        model.run_device({"x": x}, {"y": y.array})
    with pytest.raises(ValueError, match=r"must have shape \(5, 16\)"):
        model.run_device({"x": x}, {"y": on_device(np.zeros((4, 16), "f"))})
    with pytest.raises(TypeError, match="must be float32, not int32"):
        model.run_device({"x": on_device(np.zeros((5, 24), "i"))}, {"y": y})
    with pytest.raises(ValueError, match="being captured"):
        model.run_device({"x": x}, {"y": y}, stream=99)
    x.array = x.array[::2]
    with pytest.raises(ValueError, match="contiguous"):
        model.run_device({"x": x}, {"y": y})
