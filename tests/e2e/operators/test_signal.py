"""Fourier transforms against NumPy in float64, and the operators around them."""

import numpy as np
import pytest

from hone import load
from nets import Net, assert_close, check, f32, i64


def transform(x, length=None, axis=-2, inverse=0, onesided=0):
    signal = x[..., :1].astype(float) + (1j * x[..., 1:] if x.shape[-1] == 2 else 0)
    functions = [[np.fft.fft, np.fft.rfft], [np.fft.ifft, np.fft.irfft]]
    y = functions[inverse][onesided](signal, length, axis)
    return (y if np.isrealobj(y) else np.concatenate([y.real, y.imag], -1)).astype(x.dtype)


# One pass; two; three; a large radix; and two lengths with a prime factor too large for a pass.
@pytest.mark.parametrize("length", [1, 2, 20, 400, 6000, 202, 257, 2 * 1009])
def test_every_kind_of_transform_is_accurate(length, hone):
    net, expected = Net(opset=20), []
    real, full = net.input(3, length, 1), net.input(3, length, 2)
    for x, inverse, onesided in [(real, 0, 1), (full, 0, 0), (full, 1, 0), (full, 1, 1)]:
        net.outputs(net.op("DFT", x, i64(length), inverse=inverse, onesided=onesided))
        expected.append(transform(net.feed[x], length, inverse=inverse, onesided=onesided))
    check(hone, net, expected=expected, tolerance=1e-6)


@pytest.mark.parametrize("opset", [17, 20])
@pytest.mark.parametrize("length", [5, 90])
def test_a_length_crops_or_pads_the_default_axis(opset, length, hone):
    net = Net(opset)
    net.outputs(net.op("DFT", net.input(2, 9, 7, 2), i64(length)))
    check(hone, net)


def test_float64_keeps_its_digits(hone):
    net = Net(opset=20)
    x = net.rng.standard_normal((263, 2, 2))
    net.outputs(net.op("DFT", net.input(value=x), "", i64(0)))
    check(hone, net, expected=[transform(x, axis=0)], tolerance=1e-14)


@pytest.mark.parametrize(("bound", "longest"), [(40, 40), ("", 3000)])
def test_the_length_may_have_a_range(bound, longest, hone):
    net = Net(opset=20)
    spectrum = net.op("DFT", net.input(1, 2, 1, declared=["batch", "length", 1]), onesided=1)
    net.outputs(spectrum, net.op("DFT", spectrum, inverse=1, onesided=1))
    sizes = "--dim", "batch=1..3", "--dim", f"length=2..{bound}"
    hone("compile", net.save(hone.folder), "-o", "net.so", *sizes)
    model = load(hone.folder / "net.so")
    for batch, length in [
        (1, 2),
        (3, 37),
        (2, min(longest, 256)),
        (1, min(longest, 257)),
        (2, longest),
    ]:
        x = net.normal(batch, length, 1)
        half = transform(x, onesided=1)
        assert_close(model(x), [half, transform(half, inverse=1, onesided=1)], 2e-6)


@pytest.mark.parametrize(("parts", "frame", "step"), [((), 20, 5), ((1,), 400, 160)])
def test_stft_takes_any_number_of_frames(parts, frame, step, hone):
    net = Net()
    x = net.input(1, frame, *parts, declared=["batch", "samples", *parts])
    net.outputs(net.op("STFT", x, i64(step), net.op("HannWindow", i64(frame)), i64(frame)))
    sizes = "--dim", "batch=1..3", "--dim", f"samples={frame}..2000"
    hone("compile", net.save(hone.folder), "-o", "net.so", *sizes)
    model = load(hone.folder / "net.so")
    for shape in [(1, frame), (3, frame + step - 1), (2, 1999)]:
        net.feed[x] = net.normal(*shape, *parts)
        assert_close([model(net.feed)], net.expected())


def test_stft_of_a_complex_signal_without_a_window(hone):
    net, x = Net(), "x"
    net.outputs(net.op("STFT", net.input(2, 30, 2, name=x), i64(7), "", i64(12), onesided=0))
    frames = np.stack([net.feed[x][:, start : start + 12] for start in (0, 7, 14)], 1)
    check(hone, net, expected=[transform(frames)])


@pytest.mark.parametrize(("bands", "length"), [(80, 400), (40, 32)])
def test_mel_weights_may_have_edges_from_data(bands, length, hone):
    net = Net()
    fixed = i64(bands), i64(length), i64(16000)
    net.outputs(net.op("MelWeightMatrix", *fixed, net.input(value=f32(60)), f32(7600)))
    check(hone, net, tolerance=1e-7)


@pytest.mark.parametrize(
    ("kind", "shape", "operands", "message"),
    [
        ("DFT", (1, 8, 3), [], "1 for real values or 2 for complex"),
        ("DFT", (1, 8, 2), [i64(0)], "the length is 0"),
        ("DFT", (1, 8, 2), ["", i64(-1)], "holds the real and imaginary parts"),
        ("STFT", (1, 8, 1), [i64(0)], "frame_step is 0"),
        ("STFT", (1, 8, 1), [i64(2), "", i64(9)], "shorter than a frame of 9"),
        ("STFT", (1, 8, 1), [i64(2), f32([1, 1]), i64(4)], "the window has the shape"),
    ],
)
def test_a_bad_transform_is_refused(kind, shape, operands, message, hone):
    net = Net(opset=20)
    net.outputs(net.op(kind, net.input(*shape), *operands))
    assert message in hone("compile", net.save(hone.folder), "-o", "net.so", status=2).stderr


def test_the_step_and_the_frame_may_come_from_data(hone):
    net = Net()
    x = net.input(1, declared=[2, "samples", 1])
    step, frame = net.input(value=i64(1)), net.input(value=i64(1))
    spectra = net.op("STFT", x, step, "", frame)
    net.outputs(net.op("ReduceL1", spectra, axes=[1, 2]), net.op("Shape", spectra))
    hone("compile", net.save(hone.folder), "-o", "net.so")
    model = load(hone.folder / "net.so")
    for samples, hop, length in [(50, 7, 16), (1500, 300, 512)]:
        net.feed = {x: net.normal(2, samples, 1), step: i64(hop), frame: i64(length)}
        assert_close(model(net.feed), net.expected())
    with pytest.raises(ValueError, match="frame_step"):
        model(net.feed | {step: i64(0)})
