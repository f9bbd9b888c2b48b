"""The cases of the sweep: operators at prime sizes, along narrow, long and outer axes, and in
types other than float32."""

# ruff: noqa: SIM905

import numpy as np

from sweep_model import Case, Operand, Random, floats, indices, weights

CASES: dict[str, Case] = {}

MATRIX = floats(509, 1021)
NARROW = floats(170003, 3)
IMAGE = floats(1, 37, 113, 127)
INTEGERS = MATRIX.within(-1000, 1000)
BOOLS = MATRIX.of("bool")


def pattern(name: str, nodes: str, opset: int = 21, **operands: Operand) -> None:
    assert name not in CASES, name
    CASES[name] = Case(nodes, operands, opset)


def single(
    name: str, attributes: str, *operands: Operand | None, results: str = "y", opset: int = 21
) -> None:
    """One node, whose operator is the name up to its first hyphen. None leaves an input out."""
    names = ['""' if operand is None else f"x{i}" for i, operand in enumerate(operands)]
    head = name.partition("-")[0] + (f" <{attributes}>" if attributes else "")
    given = {key: value for key, value in zip(names, operands, strict=True) if value is not None}
    pattern(name, f"{results} = {head} ({', '.join(names)})", opset, **given)


def _unary() -> None:
    for name in (
        "Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish IsInf "
        "IsNaN LeakyRelu Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus "
        "Softsign Tan Tanh ThresholdedRelu"
    ).split():
        single(name, "", MATRIX)
    for name in ("Acos", "Asin", "Atanh"):
        single(name, "", MATRIX.within(-0.99, 0.99))
    for name in ("Acosh", "Log", "Sqrt"):
        single(name, "", MATRIX.within(1, 100))
    for name in "Abs Cos Exp Floor Log Reciprocal Relu Round Sigmoid Sin Sqrt Tanh".split():
        low = 0.1 if name in ("Log", "Sqrt") else -3
        single(f"{name}-float64", "", MATRIX.of("float64").within(low, 3))
    for name in ("Sin", "Cos"):
        single(f"{name}-phases", "", MATRIX.within(0, 1e6))
        single(f"{name}-huge", "", MATRIX.within(0, 1e20))
    single("Gelu-tanh", 'approximate = "tanh"', MATRIX)
    single("Tanh-float16", "", MATRIX.of("float16"))
    single("Swish", "", MATRIX, opset=24)
    single("Not", "", BOOLS)
    single("BitwiseNot-uint8", "", floats(2039, 2053).of("uint8").within(0, 255))
    single("Abs-int8", "", floats(2039, 2053).of("int8"))
    single("Sign-int64", "", INTEGERS.of("int64"))
    single("Clip", "", MATRIX, -1.0, 1.0)
    single("Clip-int64", "", INTEGERS.of("int64"), -5, 5)
    codes = {"float32": 1, "uint8": 2, "int32": 6, "int64": 7, "bool": 9, "float16": 10}
    for pair in (
        "float32-uint8 float32-int32 float32-int64 float32-bool float32-float16 float16-float32 "
        "uint8-float32 int64-float32 int64-int32 bool-float32 float64-float32 float64-int64"
    ).split():
        source, target = pair.split("-")
        single(f"Cast-{pair}", f"to = {codes[target]}", MATRIX.within(0, 200).of(source))


def _binary() -> None:
    divisors = MATRIX.within(1, 50)
    for (
        name
    ) in "Add Div Equal Greater GreaterOrEqual LessOrEqual Max Mean Min Mul PRelu Sub Sum".split():
        single(name, "", MATRIX, divisors)
    for dtype in ("float64", "int32", "int64"):
        for name in ("Add", "Mul", "Div", "Less", "Max"):
            single(f"{name}-{dtype}", "", INTEGERS.of(dtype), divisors.of(dtype))
    for dtype in ("float32", "float64"):
        single(f"Mod-{dtype}", "fmod = 1", INTEGERS.of(dtype), divisors.of(dtype))
        single(f"Pow-{dtype}", "", divisors.of(dtype), MATRIX.of(dtype))
    for dtype in ("int32", "int64", "uint8"):
        single(f"Mod-{dtype}", "", MATRIX.within(0, 250).of(dtype), divisors.of(dtype))
    single("Mod-by-one", "fmod = 1", INTEGERS, 1.0)
    single("Mod-int64-by-constant", "", INTEGERS.of("int64"), 7)
    for exponent in (2.0, 3.0, 0.5, 1.7, -2.0):
        single(f"Pow-to-{exponent:g}", "", divisors, exponent)
    single("Pow-float64-squared", "", MATRIX.of("float64"), np.float64(2))
    single("Pow-of-constant", "", 10000.0, MATRIX)
    single("Pow-int64", "", MATRIX.of("int64"), indices(5, *MATRIX.shape))
    single("Add-narrow", "", NARROW, floats(3))
    single("Mul-column", "", NARROW, floats(170003, 1))
    single("Add-outer-product", "", floats(509, 1), floats(1, 1021))
    single("Add-channels", "", floats(61, 173, 7, 7), floats(173, 1, 1))
    big = floats(2039, 2053)
    single("Add-uint8", "", *[big.within(0, 100).of("uint8")] * 2)
    for name in ("And", "Or", "Xor"):
        single(name, "", big.of("bool"), big.of("bool"))
    for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
        single(name, "", INTEGERS.of("int32"), INTEGERS.of("int32"))
    single(
        "BitShift", 'direction = "LEFT"', divisors.of("uint32"), MATRIX.within(0, 9).of("uint32")
    )
    single("Where", "", BOOLS, MATRIX, MATRIX)
    single("Where-int64", "", BOOLS, INTEGERS.of("int64"), 0)


def _reductions() -> None:
    layouts: dict[str, tuple[Random, int]] = {
        "last": (MATRIX, 1),
        "outer": (MATRIX, 0),
        "narrow": (NARROW, 1),
        "narrow-outer": (NARROW, 0),
        "long": (floats(1, 1000003), 1),
        "middle": (floats(61, 173, 49), 1),
    }
    for layout, (x, axis) in layouts.items():
        for name in ("ReduceSum", "ReduceMax", "ReduceLogSumExp"):
            single(f"{name}-{layout}", "", x, [axis])
        for name in ("ArgMax", "Softmax", "LogSoftmax"):
            single(f"{name}-{layout}", f"axis = {axis}", x)
        single(f"CumSum-{layout}", "", x, axis)
        single(f"CumSum-int64-{layout}", "", x.of("int64"), axis)
    for name in "L1 L2 LogSum Mean Min Prod SumSquare".split():
        single(f"Reduce{name}", "", MATRIX.within(0.9, 1.1), [1])
    for dtype in ("float64", "int32", "int64"):
        for name in ("ReduceSum", "ReduceMax", "ReduceMean"):
            single(f"{name}-{dtype}", "", INTEGERS.of(dtype), [1])
    single("ReduceMax-uint8", "", floats(2039, 2053).within(0, 255).of("uint8"), [1])
    single("ReduceSum-apart", "", IMAGE, [1, 3])
    single("ArgMin-int32", "axis = 1, select_last_index = 1", INTEGERS.of("int32"))
    single("ArgMax-classes", "axis = 1", floats(1, 21, 257, 257))
    single("ArgMax-int64", "axis = 1", INTEGERS.of("int64"))
    single("ArgMax-pairs", "axis = 1", floats(250007, 2))
    single("ReduceSum-all", "", IMAGE)
    single("ReduceMean-channels-last", "", floats(1, 211, 223, 13), [1, 2])
    single("Hardmax", "", MATRIX)
    single("Softmax-float64", "", MATRIX.of("float64"))
    single("CumSum-reverse", "reverse = 1, exclusive = 1", MATRIX, 1)
    single("CumSum-reverse-outer", "reverse = 1, exclusive = 1", MATRIX, 0)
    single("CumSum-float64-outer", "", MATRIX.of("float64"), 0)
    single("CumProd", "", MATRIX.within(0.99, 1.01), 0, opset=26)
    single("CumSum-few-rows", "", floats(3, 170003), 0)
    for name, x, axis, k in (
        ("vocabulary", floats(1, 151936), 1, 50),
        ("vocabulary-best", floats(8, 50257), 1, 1),
        ("beams", floats(4, 128003), 1, 8),
        ("detector", floats(1, 720007), 1, 300),
        ("proposals", floats(1, 182403), 1, 2000),
        ("experts", floats(8191, 64), 1, 6),
        ("narrow", floats(50021, 8), 1, 2),
        ("neighbours", floats(1021, 1021), 1, 20),
        ("outer", MATRIX, 0, 5),
        ("half", floats(31, 4099), 1, 2048),
        ("all", floats(1, 100003), 1, 100003),
        ("all-short", floats(4099, 37), 1, 37),
        ("float64", floats(3, 50257).of("float64"), 1, 40),
        ("ties", indices(5, 3, 50257), 1, 1000),
    ):
        single(f"TopK-{name}", f"axis = {axis}", x, [k], results="y, at")
    pattern(
        "TopK-ascending",
        "sums = CumSum (x, axis); y, at = TopK (sums, k)",
        x=indices(100, 1, 100003),
        axis=1,
        k=[100],
    )


def _normalisations() -> None:
    for name, shape in (
        ("long", (1, 128, 24001)),
        ("image", (1, 37, 113, 127)),
        ("short", (61, 509, 7)),
        ("one-channel", (1, 1, 480007)),
    ):
        scale = weights(shape[1])
        single(f"InstanceNormalization-{name}", "", floats(*shape), scale, scale)
    for name, x in (("wide", MATRIX), ("narrow", NARROW), ("float64", MATRIX.of("float64"))):
        scale = weights(x.shape[1]).of(x.dtype)
        single(f"LayerNormalization-{name}", "", x, scale, scale)
    single("RMSNormalization", "", MATRIX, weights(1021), opset=23)
    single("GroupNormalization", "num_groups = 6", floats(1, 42, 113, 127), *[weights(42)] * 2)
    single("BatchNormalization", "", IMAGE, *[weights(37).within(0.5, 1)] * 4)
    single("LpNormalization-outer", "axis = 0", MATRIX)
    single("MeanVarianceNormalization", "", IMAGE)
    single("LRN", "size = 5", IMAGE)
    single("SoftmaxCrossEntropyLoss", "", MATRIX, indices(1021, 509))
    single("NegativeLogLikelihoodLoss", "", IMAGE, indices(37, 1, 113, 127))


def _products() -> None:
    for rows, depth, columns in (
        (1, 640, 2560),
        (1, 4099, 1021),
        (3, 1021, 2053),
        (1021, 2053, 1),
        (50021, 3, 3),
        (3, 100003, 5),
        (509, 1, 1021),
        (211, 223, 227),
    ):
        name = f"MatMul-{rows}x{depth}x{columns}"
        single(name, "", floats(rows, depth), weights(depth, columns))
        single(f"{name}-inputs", "", floats(rows, depth), floats(depth, columns))
    for dtype in ("float64", "int32", "int64"):
        single(f"MatMul-{dtype}", "", floats(211, 223).of(dtype), floats(223, 227).of(dtype))
    single("MatMul-float16", "", floats(1, 1021).of("float16"), weights(1021, 2053).of("float16"))
    single("MatMul-powers-of-two", "", floats(1, 2048), floats(2048, 1024))
    single("MatMul-small-batches", "", floats(10007, 3, 3), floats(10007, 3, 3))
    single("MatMul-weights-first", "", weights(2053, 1021), floats(1021, 1))
    single("Gemm-step", "transB = 1", floats(1, 1021), floats(2053, 1021), weights(2053))
    single("Gemm-transposed", "transA = 1, transB = 1", floats(223, 211), floats(227, 223))
    single("Einsum-heads", 'equation = "bihd,bjhd->bhij"', *[floats(1, 197, 6, 37)] * 2)
    single("Einsum-rows", 'equation = "ij,ij->i"', MATRIX, MATRIX)
    single("Attention", "is_causal = 1", *[floats(1, 6, 197, 40)] * 3, opset=23)
    single("Attention-step", "", floats(1, 12, 1, 64), *[floats(1, 12, 1021, 64)] * 2, opset=23)
    angles = floats(1, 509, 32)
    single("RotaryEmbedding", "", floats(1, 12, 509, 64), angles, angles, opset=23)
    for name, gates in (("LSTM", 4), ("GRU", 3), ("RNN", 1)):
        matrices = weights(1, gates * 251, 127), weights(1, gates * 251, 251)
        single(name, "hidden_size = 251", floats(23, 1, 127), *matrices)


def _convolution(name: str, x: Random, kernel: Random, dilation: int = 1, stride: int = 1) -> None:
    """Padded to keep its size, apart from the stride."""
    window = kernel.shape[2:]
    pads = [dilation * (size - 1) // 2 for size in window] * 2
    attributes = (
        f"group = {x.shape[1] // kernel.shape[1]}, pads = {pads}, "
        f"dilations = {[dilation] * len(window)}, strides = {[stride] * len(window)}"
    )
    single(f"Conv-{name}", attributes, x, kernel, weights(kernel.shape[0]))


def _convolutions() -> None:
    _convolution("3x3", floats(1, 37, 53, 59), weights(41, 37, 3, 3))
    _convolution("1x1", IMAGE, weights(19, 37, 1, 1))
    _convolution("stem", floats(1, 3, 227, 227), weights(29, 3, 7, 7), stride=2)
    _convolution("one-filter", IMAGE, weights(1, 37, 3, 3))
    _convolution("blur", floats(1, 1, 509, 521), weights(1, 1, 5, 5))
    _convolution("grouped", floats(1, 96, 29, 31), weights(96, 3, 3, 3))
    _convolution("1x7", floats(1, 128, 17, 17), weights(128, 128, 1, 7))
    _convolution("3d", floats(1, 7, 13, 29, 31), weights(11, 7, 3, 3, 3))
    _convolution("input-weights", floats(1, 32, 29, 31), floats(32, 32, 3, 3))
    for size, side in ((3, 113), (7, 57), (13, 29), (31, 56), (31, 14)):
        x = floats(1, 64, side, side)
        _convolution(f"depthwise-{size}-on-{side}", x, weights(64, 1, size, size))
    for dilation, side in ((2, 33), (12, 33), (36, 33), (24, 65)):
        x = floats(1, 128, side, side)
        _convolution(f"dilated-{dilation}-on-{side}", x, weights(64, 128, 3, 3), dilation)
    _convolution("dilated-24-on-33", floats(1, 128, 33, 33), weights(64, 128, 3, 3), 24)
    _convolution("dilated-5x5", floats(1, 64, 33, 33), weights(64, 64, 5, 5), 9)
    _convolution("7x7-on-7", floats(1, 128, 7, 7), weights(128, 128, 7, 7))
    _convolution("3x3-on-2", floats(1, 509, 2, 2), weights(509, 509, 3, 3))
    _convolution("depthwise-31-on-7", floats(1, 256, 7, 7), weights(256, 1, 31, 31))
    _convolution("depthwise-7-on-7", floats(4, 768, 7, 7), weights(768, 1, 7, 7))
    _convolution("depthwise-strided", floats(1, 96, 113, 113), weights(96, 1, 5, 5), stride=2)
    _convolution("patches", floats(1, 3, 224, 224), weights(192, 3, 16, 16), stride=16)
    _convolution("1d-grouped", floats(1, 256, 149), weights(256, 16, 127))
    _convolution("depthwise-dilated", floats(1, 256, 33, 33), weights(256, 1, 3, 3), 18)
    _convolution("1d", floats(1, 128, 2003), weights(128, 128, 7))
    _convolution("1d-dilated", floats(1, 32, 16001), weights(32, 32, 11), 5)
    _convolution("1d-widely-dilated", floats(1, 64, 4001), weights(64, 64, 3), 512)
    _convolution("1d-one-filter", floats(1, 32, 48017), weights(1, 32, 7))
    _convolution("1d-depthwise", floats(1, 256, 1009), weights(256, 1, 31))
    _convolution("1d-waveform", floats(1, 1, 48017), weights(64, 1, 10), stride=5)
    _convolution("1d-frames", floats(1, 1, 16001), weights(258, 1, 256), stride=128)
    _convolution("1d-filter", floats(1, 1, 48017), weights(1, 1, 127))
    for name, x, kernel, stride, groups in (
        ("1d-by-8", floats(1, 256, 211), weights(256, 128, 16), 8, 1),
        ("1d-by-2", floats(1, 64, 8009), weights(64, 32, 4), 2, 1),
        ("1d-uneven", floats(1, 128, 509), weights(128, 64, 11), 5, 1),
        ("1d-overlap-add", floats(1, 22, 12007), weights(22, 1, 20), 5, 1),
        ("1d-depthwise", floats(1, 512, 509), weights(512, 1, 3), 2, 512),
        ("2x2", floats(1, 24, 113, 127), weights(24, 24, 2, 2), 2, 1),
        ("3x3", floats(1, 64, 29, 31), weights(64, 37, 3, 3), 2, 1),
        ("one-filter", floats(1, 24, 113, 127), weights(24, 1, 2, 2), 2, 1),
        ("depthwise", floats(1, 21, 29, 31), weights(21, 1, 16, 16), 8, 21),
    ):
        strides = [stride] * (len(x.shape) - 2)
        single(f"ConvTranspose-{name}", f"strides = {strides}, group = {groups}", x, kernel)
    single("Col2Im-strided", "strides = [4, 4]", floats(1, 8 * 49, 29 * 31), [119, 127], [7, 7])
    frames = floats(1, 1024, 211), [1, 210 * 256 + 1024], [1, 1024]
    single("Col2Im-overlap-add", "strides = [1, 256]", *frames)
    single("Col2Im", "", floats(1, 16 * 9, 57 * 59), [59, 61], [3, 3])


def _images() -> None:
    for name in ("MaxPool", "AveragePool", "LpPool"):
        window = "kernel_shape = [3, 3], pads = [1, 1, 1, 1]"
        single(f"{name}-3x3", window, IMAGE)
        single(f"{name}-strided", f"{window}, strides = [2, 2]", IMAGE)
        single(f"{name}-1d", "kernel_shape = [5], strides = [3]", floats(1, 61, 8009))
    wide = "kernel_shape = [13, 13], pads = [6, 6, 6, 6]"
    halving = "kernel_shape = [2, 2], strides = [2, 2]"
    single("MaxPool-13x13", wide, floats(1, 256, 19, 19))
    single("AveragePool-13x13", wide, floats(1, 256, 19, 19))
    single("MaxPool-1d-wide", "kernel_shape = [251], strides = [160]", floats(1, 13, 48017))
    single("AveragePool-blocks", "kernel_shape = [8, 8], strides = [8, 8]", floats(1, 64, 120, 136))
    single("MaxPool-3d", "kernel_shape = [2, 2, 2], strides = [2, 2, 2]", floats(1, 16, 30, 46, 46))
    single("MaxPool-indices", halving, IMAGE, results="y, at")
    single("MaxPool-uint8", halving, IMAGE.within(0, 255).of("uint8"))
    pattern(
        "MaxUnpool",
        f"best, at = MaxPool <{halving}> (x); y = MaxUnpool <{halving}> (best, at)",
        x=floats(1, 37, 112, 126),
    )
    for name in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
        single(name, "", floats(7, 1021, 7, 7))
    for mode in ("nearest", "linear", "cubic"):
        attribute = f'mode = "{mode}"'
        single(f"Resize-{mode}-double", attribute, IMAGE, None, [1.0, 1.0, 2.0, 2.0])
        single(f"Resize-{mode}-up", attribute, IMAGE, None, None, [1, 37, 173, 211])
        single(
            f"Resize-{mode}-down", attribute, floats(1, 3, 719, 1279), None, None, [1, 3, 224, 224]
        )
    for mode in ("nearest", "linear"):
        attribute = f'mode = "{mode}"'
        single(f"Resize-{mode}-1d", attribute, floats(1, 9, 211), None, [1.0, 1.0, 300.0])
        single(
            f"Resize-{mode}-channels-last",
            attribute,
            floats(1, 211, 223, 3),
            None,
            [1.0, 2.0, 2.0, 1.0],
        )
        single(f"GridSample-{mode}", attribute, IMAGE, floats(1, 101, 103, 2).within(-1.1, 1.1))
    single("Resize-antialias", 'mode = "linear", antialias = 1', IMAGE, None, None, [1, 37, 41, 43])
    single("Upsample", "", IMAGE, [1.0, 1.0, 3.0, 3.0], opset=9)
    single("AffineGrid", "", floats(3, 2, 3), [3, 1, 211, 223])


def _movement() -> None:
    single("Transpose", "", MATRIX)
    single("Transpose-narrow", "", NARROW)
    single("Transpose-to-narrow", "", floats(3, 170003))
    single("Transpose-channels-last", "perm = [0, 2, 3, 1]", IMAGE)
    single("Transpose-heads", "perm = [0, 2, 1, 3]", floats(3, 509, 12, 37))
    for dtype in ("uint8", "float16", "int64"):
        single(f"Transpose-{dtype}", "", floats(1021, 1031).within(0, 200).of(dtype))
    single("Concat-narrow", "axis = 1", NARROW, floats(170003, 1), NARROW)
    single("Concat-last", "axis = 1", MATRIX, floats(509, 13), MATRIX)
    single("Concat-many", "axis = 1", *[floats(509, 37)] * 40)
    single("Split-narrow", "axis = 1, num_outputs = 3", NARROW, results="a, b, c")
    single("Slice-strided", "", floats(1021, 2053), [0, 1], [1021, 2053], [0, 1], [2, 2])
    single("Slice-reversed", "", MATRIX, [-1], [-2000], [1], [-1])
    for mode in ("constant", "reflect", "edge", "wrap"):
        single(f"Pad-{mode}", f'mode = "{mode}"', IMAGE, [0, 0, 3, 3, 0, 0, 3, 3])
    single("Pad-reflect-1d", 'mode = "reflect"', floats(1, 32, 24001), [0, 0, 3, 0, 0, 3])
    single("Pad-narrow", "", NARROW, [0, 0, 0, 1])
    halves = floats(1021, 2053).of("float16")
    single("Concat-float16", "axis = 1", halves, halves)
    single("Gather-float16", "", halves, indices(1021, 1021))
    single("Concat-bool", "axis = 1", *[floats(2039, 1021).of("bool")] * 2)
    single("Transpose-reversed-axes", "", floats(23, 29, 31, 37))
    single("Transpose-powers-of-two", "", floats(1024, 1024))
    single(
        "Transpose-planes-uint8",
        "perm = [2, 0, 1]",
        floats(719, 1279, 3).within(0, 255).of("uint8"),
    )
    single("Gather-narrow-constant", "axis = 1", NARROW, [2, 0, 1])
    single("Gather-middle", "axis = 1", floats(211, 509, 7), indices(509, 401))
    single("Tile-short-runs", "", floats(509, 13), [2, 97])
    single("Tile", "", floats(127, 131), [7, 11])
    single("Tile-narrow", "", floats(50021, 3), [1, 5])
    single("Expand-narrow", "", floats(170003, 1), [170003, 3])
    single("Expand-outer", "", floats(1, 1021), [1021, 1021])
    single("DepthToSpace", 'blocksize = 3, mode = "CRD"', floats(1, 27, 113, 127))
    single("SpaceToDepth", "blocksize = 2", floats(1, 3, 446, 454))
    for name in ("Dropout", "Flatten", "Identity"):
        single(name, "", floats(1021, 2053))
    single("EyeLike", "", floats(1021, 1031))
    single("Trilu", "", floats(1021, 1021))
    single("OneHot", "", indices(101, 10007), 101, [0.0, 1.0])
    single("CenterCropPad", "", floats(719, 1279, 3), [801, 801, 3])
    single("ReverseSequence", "", floats(211, 13, 251), indices(211, 13).within(1, 211))
    single("Gather-rows", "", weights(30011, 383), indices(30011, 2003))
    single("Gather-columns", "axis = 1", MATRIX, indices(1021, 769))
    single("Gather-narrow", "", NARROW, indices(170003, 100003))
    single("Gather-table", "", floats(256), indices(256, 509, 1021))
    single("Gather-uint8", "", floats(4099, 1021).within(0, 200).of("uint8"), indices(4099, 4001))
    for axis in (0, 1):
        at = indices(MATRIX.shape[axis], *MATRIX.shape)
        single(f"GatherElements-{axis}", f"axis = {axis}", MATRIX, at)
        single(f"ScatterElements-{axis}", f"axis = {axis}", MATRIX, at, MATRIX)
    single("GatherND-points", "", MATRIX, indices(509, 100003, 2))
    single("GatherND-rows", "", MATRIX, indices(509, 1021, 1))
    table = floats(2003, 1021)
    single("ScatterElements-few", "axis = 1", table, indices(1021, 2003, 1), floats(2003, 1))
    single(
        "ScatterElements-add",
        'reduction = "add"',
        floats(4099),
        indices(4099, 500009),
        floats(500009),
    )
    single("ScatterND-points", "", MATRIX, indices(509, 100003, 2), floats(100003))
    for reduction in ("none", "add", "max"):
        single(
            f"ScatterND-rows-{reduction}",
            f'reduction = "{reduction}"',
            table,
            indices(2003, 509, 1),
            MATRIX,
        )
    for count in (5, 101):
        at = indices(1021, 2003, count)
        single(
            f"ScatterElements-add-{count}",
            'axis = 1, reduction = "add"',
            table,
            at,
            floats(2003, count),
        )
    edges = indices(2003, 20011, 1), floats(20011, 37)
    single("ScatterND-edges", 'reduction = "add"', floats(2003, 37), *edges)
    single("ScatterND-narrow", "", NARROW, indices(170003, 50021, 1), floats(50021, 3))
    cache = floats(1, 8, 2003, 64)
    single("TensorScatter", "", cache, floats(1, 8, 3, 64), indices(2000, 1), opset=24)


def _patterns() -> None:
    pattern(
        "snake",
        "a = Mul (x, alpha); s = Sin (a); p = Pow (s, two); q = Div (p, alpha); y = Add (x, q)",
        x=floats(1, 128, 4001),
        alpha=weights(128, 1).within(0.5, 2),
        two=2.0,
    )
    pattern(
        "sine-source",
        "phase = CumSum (x, axis); y = Sin (phase)",
        x=floats(1, 48017, 9).of("float64").within(0, 1),
        axis=1,
    )
    pattern(
        "phase-of-spectrum",
        "ratio = Div (a, b); y = Atan (ratio)",
        a=floats(1, 11, 24001),
        b=floats(1, 11, 24001),
    )
    pattern(
        "lstm-step",
        "both = Concat <axis = 1> (x, h); gates = Gemm <transB = 1> (both, w);"
        "i, o, f, g = Split <axis = 1, num_outputs = 4> (gates); si = Sigmoid (i);"
        "so = Sigmoid (o); sf = Sigmoid (f); tg = Tanh (g); kept = Mul (sf, c);"
        "added = Mul (si, tg); cell = Add (kept, added); tc = Tanh (cell); y = Mul (so, tc)",
        x=floats(1, 640),
        h=floats(1, 509),
        c=floats(1, 509),
        w=weights(4 * 509, 640 + 509),
    )
    pattern(
        "compaction",
        "keep = Greater (x, zero); ones = Cast <to = 7> (keep); ends = CumSum (ones, axis);"
        "at = Mul (ends, ones); y = ScatterElements (x, at, x)",
        x=floats(500009),
        zero=0.0,
        axis=0,
    )
    pattern(
        "sampling",
        "p = Softmax (x); best, at = TopK (p, k); y = CumSum (best, axis)",
        x=floats(1, 50257),
        k=[50257],
        axis=1,
    )
    pattern(
        "image-input",
        "f = Cast <to = 1> (x); d = Sub (f, mean); y = Transpose <perm = [2, 0, 1]> (d)",
        x=floats(479, 641, 3).within(0, 255).of("uint8"),
        mean=np.array([123, 117, 104], np.float32),
    )
    pattern(
        "distances",
        "d = Sub (a, b); y = ReduceSumSquare (d, axes)",
        a=floats(509, 1, 3),
        b=floats(1, 1021, 3),
        axes=[2],
    )
    pattern(
        "channel-shuffle",
        "g = Reshape (x, groups); t = Transpose <perm = [0, 2, 1, 3]> (g); y = Reshape (t, flat)",
        x=floats(8, 116, 29, 29),
        groups=[8, 2, 58, 841],
        flat=[8, 116, 29, 29],
    )


_unary()
_binary()
_reductions()
_normalisations()
_products()
_convolutions()
_images()
_movement()
_patterns()
