"""RoiAlign and DeformConv against ONNX Runtime."""

import numpy as np
import pytest

from hone import load
from nets import Net, assert_close, check, f32, i64


def boxes(net, count):
    """For an image of about 20 x 20: some reach outside it, and some are empty or turned over."""
    corners = net.rng.uniform(-6, 20, (count, 2))
    return f32(np.hstack([corners, corners + net.rng.uniform(-1, 18, (count, 2))]))


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 3])
@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align(opset, ratio, mode, hone):
    net = Net(opset)
    bins = {"output_height": 3, "output_width": 2, "sampling_ratio": ratio, "mode": mode}
    operands = net.input(2, 19, 9, 11), boxes(net, 40), net.rng.integers(0, 2, 40)
    check(hone, net.outputs(net.op("RoiAlign", *operands, spatial_scale=0.5, **bins)))


def test_roi_align_takes_any_number_of_regions_and_checks_their_images(hone):
    net = Net()
    x = net.input(1, 8, 1, 1, declared=[2, 8, "height", "width"])
    rois = net.input(1, 4, declared=["regions", 4])
    images = net.input(value=i64([0]), declared=["regions"])
    net.outputs(net.op("RoiAlign", x, rois, images, output_height=2, sampling_ratio=2))
    sizes = "--dim=height=1..30", "--dim=width=1..30", "--dim=regions=0..50"
    hone("compile", net.save(hone.folder), "-o", "net.so", *sizes)
    model = load(hone.folder / "net.so")
    for height, width, count in [(20, 17, 0), (1, 30, 50), (23, 19, 7)]:
        values = net.normal(2, 8, height, width), boxes(net, count), net.rng.integers(0, 2, count)
        net.feed = dict(zip(net.feed, values, strict=True))
        assert_close([model(net.feed)], net.expected())
    net.feed[images][3] = -1
    with pytest.raises(ValueError, match="index"):
        model(net.feed)


@pytest.mark.parametrize(("groups", "offset_groups"), [(1, 1), (2, 3)])
def test_deformable_convolution_at_any_size(groups, offset_groups, hone):
    net, taps = Net(opset=19), 6 * offset_groups
    x = net.input(1, declared=["batch", 12, "height", "width"])
    offsets, mask = (net.input(1, declared=["batch", n, "rows", "width"]) for n in (2 * taps, taps))
    weights, bias = net.normal(10, 12 // groups, 3, 2), net.normal(10)
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 2, 1, 0]}
    split = {"group": groups, "offset_group": offset_groups}
    net.outputs(net.op("DeformConv", x, weights, offsets, bias, mask, **window, **split))
    sizes = [f"--dim={name}=1..12" for name in ("batch", "height", "rows", "width")]
    hone("compile", net.save(hone.folder), "-o", "net.so", *sizes)
    model = load(hone.folder / "net.so")
    for batch, height, width in [(1, 1, 1), (2, 7, 11)]:
        places = (height + 1) // 2, width
        net.feed = {
            x: net.normal(batch, 12, height, width),
            offsets: 2 * net.normal(batch, 2 * taps, *places),
            mask: net.normal(batch, taps, *places),
        }
        assert_close([model(net.feed)], net.expected())


def test_whole_offsets_move_a_three_dimensional_convolution(hone):
    net, plain = Net(opset=19), Net(opset=19)
    x, weights = net.normal(1, 3, 4, 5, 6), net.normal(2, 3, 2, 2, 2)
    offsets = f32(np.tile([0, 1, -1], 8)).reshape(1, 24, 1, 1, 1) * np.ones((3, 4, 5), "f")
    net.outputs(net.op("DeformConv", net.input(value=x), weights, net.input(value=offsets)))
    moved = plain.input(value=x[:, :, :, 1:, :-1])
    plain.outputs(plain.op("Conv", moved, weights, pads=[0, 0, 1, 0, 1, 0]))
    check(hone, net, expected=plain.expected())


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_regions_from_data_decide_the_number_of_samples(mode, hone):
    net = Net()
    rois, images = net.input(1, declared=["n", 4]), net.input(value=i64([0]), declared=["n"])
    x = net.input(2, 8, 20, 17)
    net.outputs(net.op("RoiAlign", x, rois, images, output_height=3, output_width=2, mode=mode))
    hone("compile", net.save(hone.folder), "-o", "net.so", "--dim=n=0..")
    model = load(hone.folder / "net.so")
    for count in (1, 30, 0):
        net.feed |= {rois: boxes(net, count), images: net.rng.integers(0, 2, count)}
        assert_close([model(net.feed)], net.expected())
