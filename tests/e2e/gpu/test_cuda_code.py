"""What NVIDIA's tools and the emulator's counts say of the default schedules."""

import re
import subprocess

import numpy as np
import pytest
from gpus import NVIDIA, PTXAS, counted, devices  # noqa: F401

from hone import load
from nets import Net, i64, input_flags
from paths import ROOT
from support import Layers


def encoder_layer(folder, tokens, width, heads):
    net = Layers()
    x = net.input(1, tokens, width)

    def by_head(order):
        split = net.op("Reshape", net.dense(x, width, width), i64([1, tokens, heads, -1]))
        return net.op("Transpose", split, perm=order)

    def normalised(a, b):
        return net.op(
            "LayerNormalization", net.op("Add", a, b), net.weights(width), net.weights(width)
        )

    weights = net.op("Softmax", net.op("MatMul", by_head([0, 2, 1, 3]), by_head([0, 2, 3, 1])))
    mixed = net.op("Transpose", net.op("MatMul", weights, by_head([0, 2, 1, 3])), perm=[0, 2, 1, 3])
    x = normalised(net.dense(net.op("Reshape", mixed, i64([1, tokens, width])), width, width), x)
    wide = net.op("Gelu", net.dense(x, width, 4 * width))
    return net.write(
        folder / "net.onnx", normalised(net.dense(wide, 4 * width, width), x)
    ), net.feed


def convolutions(folder):
    net = Layers()
    x = net.op("Relu", net.conv(net.input(1, 8, 20, 20), 8, 64, 1))
    x = net.op("Relu", net.conv(net.conv(x, 64, 64, 3), 64, 128, 3, stride=2))
    x = net.conv(net.op("Relu", net.conv(x, 128, 128, 1)), 128, 128, 3, group=128)
    return net.write(folder / "net.onnx", net.op("GlobalAveragePool", x)), net.feed


def assert_no_spills(files, sm):
    assert files
    for file in files:
        command = [PTXAS, f"-arch={sm}", "-v", file, "-o", file.with_suffix(".cubin")]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert set(re.findall(r"(\d+) bytes (?:spill|stack)", report)) == {"0"}, report


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("sm", ["sm_75", "sm_80", "sm_90"])
def test_an_encoder_layer_takes_few_launches_and_assembles_without_spills(hone, sm, precision):
    path, _ = encoder_layer(hone.folder, 128, 768, 12)
    flags = "--target", f"cuda:{sm}", "--precision", precision, "--dump-ir", "ir"
    hone("compile", path, "-o", "net.so", *flags)
    subgraphs = load(hone.folder / "net.so").info["subgraphs"]
    assert sum(entry["steps"] * entry["count"] for entry in subgraphs) <= 8
    files = sorted(hone.folder.glob("ir/*-ptx.txt"))
    assert len(files) == len(subgraphs)
    assert_no_spills(files, sm)


@pytest.mark.parametrize(("channels", "outputs", "size"), [(32, 64, 3), (480, 480, 5)])
def test_a_separable_convolution_of_open_size_has_one_product_and_no_spills(
    hone, channels, outputs, size
):
    net = Layers()
    x = net.input(1, 3, 8, 8, declared=["batch", 3, "height", "width"])
    x = net.op("Relu", net.conv(x, 3, channels, 3, stride=2))
    x = net.op("HardSwish", net.conv(x, channels, outputs, 1))
    x = net.op("HardSwish", net.conv(x, outputs, outputs, size, group=outputs))
    path = net.write(hone.folder / "net.onnx", net.op("GlobalAveragePool", x))
    hone("compile", path, "-o", "net.so", "--target", "cuda:sm_90", "--dump-ir", "ir")
    schedules = [entry["schedule"] for entry in load(hone.folder / "net.so").info["subgraphs"]]
    assert all(schedule.count("product") <= 1 for schedule in schedules), schedules
    assert_no_spills(list(hone.folder.glob("ir/*-ptx.txt")), "sm_90")


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("target", ["cuda:sm_75", "cuda:sm_80"])
@pytest.mark.parametrize("make", [lambda folder: encoder_layer(folder, 48, 128, 4), convolutions])
def test_a_run_is_one_graph_whose_products_use_whole_sectors_and_all_banks(
    hone, make, target, precision
):
    path, feed = make(hone.folder)
    hone("compile", path, "-o", "net.so", "--target", target, "--precision", precision)
    subgraphs = load(hone.folder / "net.so").info["subgraphs"]
    graph, *launches = counted(
        hone, "run", "net.so", *input_flags(hone.folder, feed), "--output-dir", "out"
    )
    assert graph == {"graph": len(launches)}
    products = [
        launch
        for launch in launches
        if re.search("product|mma|attention", subgraphs[int(launch["kernel"][6:9])]["schedule"])
    ]
    assert len(products) >= 2
    for launch in products:
        assert launch["bytes"] >= 0.9 * launch["sector_bytes"], launch
        assert launch["bank_conflicts"] == 0, launch


def test_functions_checks_and_serial_stages_assemble(hone):
    net = Net()
    for dtype in np.float32, np.float64:
        x = net.input(value=net.normal(3, 70).astype(dtype))
        parts = [net.op(name, x) for name in ("Exp", "Erf", "Sin", "Asinh", "Softmax")]
        parts += [
            net.op("Pow", x, x),
            net.op("Mod", x, parts[0], fmod=1),
            net.op("CumSum", x, i64(1)),
        ]
        net.outputs(net.op("Sum", *parts), *net.op("TopK", x, i64([4]), out=2))
        net.outputs(
            net.op("ScatterND", x, net.input(value=i64([[1]])), net.normal(1, 70).astype(dtype))
        )
    hone(
        "compile",
        net.save(hone.folder),
        "-o",
        "net.so",
        "--target",
        "cuda:sm_75",
        "--dump-ir",
        "ir",
    )
    files = list(hone.folder.glob("ir/*-ptx.txt"))
    assert len(files) > 8
    for file in files:
        subprocess.run([PTXAS, "-arch=sm_75", file, "-o", hone.folder / "cubin"], check=True)


def test_the_driver_s_prototypes_are_those_of_cuda_h(hone):
    (hone.folder / "check.cc").write_text("""
        #include <cuda.h>
        #include <type_traits>
        #include "runtime/gpu/cuda_api.h"
        template <typename Real, typename Ours> constexpr bool alike =
            sizeof(Real) == sizeof(Ours) && std::is_pointer_v<Real> == std::is_pointer_v<Ours>;
        template <typename... Ours, typename... Real>
        constexpr bool Takes(CUresult (*)(Real...)) { return (alike<Real, Ours> && ...); }
        #define FUNCTION(name, ...) static_assert(Takes<__VA_ARGS__>(name));
        #define CONSTANT(name, value) static_assert(name == value);
        HONE_CUDA_FUNCTIONS(FUNCTION)
        HONE_CUDA_CONSTANTS(CONSTANT)
        static_assert(sizeof(HoneKernelNode) == sizeof(CUDA_KERNEL_NODE_PARAMS_v1));
        #define SPELL(name) #name
        #define NAMES(name, ...) #name, SPELL(name),
        #include <cstdio>
        #include <initializer_list>
        int main() { for (const char* name : {HONE_CUDA_FUNCTIONS(NAMES)}) std::puts(name); }
    """)
    includes = "-I", ROOT, "-I", NVIDIA / "cuda_runtime/include"
    subprocess.run(
        ["g++", "-std=c++20", *includes, "check.cc", "-o", "check"], cwd=hone.folder, check=True
    )
    names = subprocess.check_output([hone.folder / "check"], text=True).split()
    renamed = {ours for ours, real in zip(names[::2], names[1::2], strict=True) if ours != real}
    # Later headers mean second versions by these names, and their drivers keep the first.
    assert renamed <= {"cuEventElapsedTime", "cuGraphAddKernelNode"}
