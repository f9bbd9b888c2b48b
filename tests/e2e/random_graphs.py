"""Seeded random graphs, grown one operator at a time on the values that ONNX Runtime gives."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from nets import Net, f32, i64

SIZES = (1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 32)
STEPS = []


@dataclass
class Tensor:
    name: str
    shape: tuple
    # Whether every runtime gets the same bits, so that ties and thresholds fall the same way.
    exact: bool

    @property
    def rank(self):
        return len(self.shape)


def step(ranks=range(7), exact=False, needs_exact=False):
    """Registers a way to extend a graph from a float tensor. It gives one name or several."""

    def register(function):
        STEPS.append((function, ranks, exact, needs_exact))
        return function

    return register


class Grower(Net):
    def __init__(self, seed):
        super().__init__(opset=20, seed=seed)
        shape = self.pick([(1, 3, 3, 3), (2, 3, 3, 3), (1, 3, 3), (3, 3), (1, 3, 2, 2, 2)])
        shape = tuple(self.pick(SIZES[: 4 * n]) if n > 1 else 1 for n in shape)
        self.tensors = [Tensor(self.input(*shape), shape, True)]

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def ints(self, low, high, count=None):
        return self.rng.integers(low, np.add(high, 1), count).tolist()

    def axis(self, x):
        return self.ints(-x.rank, x.rank - 1)

    def weights(self, *shape):
        return self.normal(*shape) / f32(np.sqrt(np.prod(shape[1:])))

    def operand(self, value):
        return self.input(value=value) if self.ints(0, 1) else value

    def sizes(self, value):
        """An operand that decides a shape. Now and then only the run knows it."""
        return i64(value) if self.ints(0, 3) else self.input(value=i64(value))

    def inner(self):
        return Net(seed=self.ints(0, 999), prefix=f"in{len(self.graph.node)}_{self.ints(0, 999)}")

    def partner(self, x):
        """Something that broadcasts to x, often an earlier tensor."""
        earlier = [t.name for t in self.tensors if t.shape == x.shape and t is not x]
        if earlier and self.ints(0, 2):
            return self.pick(earlier)
        shape = [self.pick([n, n, 1]) for n in x.shape[self.ints(0, x.rank) :]]
        return self.operand(self.normal(*shape))

    def window(self, x):
        n = x.rank - 2
        kernel = [self.pick([1, 2, 3, 3, 5])] * n if self.ints(0, 2) else self.ints(1, 4, n)
        window = {"kernel_shape": kernel, "strides": [self.pick([1, 1, 2, 3]) for _ in kernel]}
        if self.ints(0, 3) == 0 and all(np.greater_equal(kernel, window["strides"])):
            return window | {"auto_pad": self.pick(["SAME_UPPER", "SAME_LOWER", "VALID"])}
        pads = [self.ints(0, k // 2) for k in kernel * 2]
        return window | {"pads": pads, "dilations": [self.pick([1, 1, 1, 2]) for _ in kernel]}

    def grow(self):
        x = self.tensors[-1] if self.ints(0, 3) else self.pick(self.tensors)
        function, ranks, exact, needs_exact = self.pick(STEPS)
        if x.rank not in ranks or (needs_exact and not x.exact):
            return
        before = self.graph.SerializeToString(), dict(self.feed)
        names = function(self, x)
        names = [names] if isinstance(names, str) else names
        try:
            values = self.outputs(*names).expected()
        except Exception:  # ONNX Runtime's errors share no other base.
            values = []
        self.graph.ClearField("output")
        tame = [0 < v.size < 40_000 and v.ndim < 7 and np.abs(v).max() < 100 for v in values]
        if values and all(tame):
            for name, value in zip(names, values, strict=True):
                self.tensors.append(Tensor(name, value.shape, exact and x.exact))
        else:
            self.graph.ParseFromString(before[0])
            self.feed = before[1]


def random_net(seed, size=10):
    net = Grower(seed)
    while len(net.tensors) <= size:
        net.grow()
    read = {name for node in net.graph.node for name in node.input}
    return net.outputs(*(t.name for t in net.tensors if t.name not in read or not net.ints(0, 7)))


@step()
def activation(net, x):
    kinds = "Relu Sigmoid Tanh Erf Gelu HardSwish HardSigmoid LeakyRelu Elu Selu Celu Softplus "
    return net.op(net.pick((kinds + "Softsign Mish Abs Neg Sin Exp").split()), x.name)


@step()
def arithmetic(net, x):
    operands = [x.name, net.partner(x)][:: net.pick([1, -1])]
    return net.op(net.pick(["Add", "Add", "Sub", "Mul", "Mul", "Max", "Min"]), *operands)


@step()
def division(net, x):
    root = net.op("Sqrt", net.op("Add", net.op("Abs", net.partner(x)), f32(0.5)))
    return net.op("Div", x.name, root)


@step(needs_exact=True)
def selection(net, x):
    condition = net.op(net.pick(["Less", "GreaterOrEqual"]), x.name, net.normal(*x.shape[-1:]))
    return net.op("Where", condition, net.partner(x), net.op("Floor", x.name))


@step(needs_exact=True, exact=True)
def integers(net, x):
    dtype = net.pick([TensorProto.INT32, TensorProto.INT64, TensorProto.INT8])
    whole = net.op(
        "Cast", net.op("Clip", net.op("Mul", x.name, f32(8)), f32(-99), f32(99)), to=dtype
    )
    divisor = net.op("Cast", i64(net.pick([3, -5])), to=dtype)
    return net.op("Cast", net.op(net.pick(["Mod", "Div"]), whole, divisor), to=TensorProto.FLOAT)


@step(ranks=(3, 4, 5))
@step(ranks=(4,))
@step(ranks=(4,))
def convolution(net, x):
    channels, window = x.shape[1], net.window(x)
    group = net.pick([1, 1, channels, net.pick([g for g in (1, 2, 3, 4) if channels % g == 0])])
    outputs = group * net.pick(SIZES if group < 4 else (1, 1, 2))
    weights = net.weights(outputs, channels // group, *window["kernel_shape"])
    bias = [net.normal(outputs)][: net.ints(0, 1)]
    weights = weights if net.ints(0, 7) else net.input(value=weights)
    return net.op("Conv", x.name, weights, *bias, group=group, **window)


@step(ranks=(3, 4, 5))
def transposed_convolution(net, x):
    channels, window = x.shape[1], net.window(x)
    group = net.pick([g for g in (1, 1, 2, channels) if channels % g == 0])
    outputs = net.pick(SIZES[:6])
    if "pads" in window:
        window["output_padding"] = net.ints(0, np.subtract(window["strides"], 1))
    weights = net.weights(channels, outputs, *window["kernel_shape"])
    bias = net.normal(outputs * group)
    return net.op("ConvTranspose", x.name, weights, bias, group=group, **window)


@step(ranks=(3, 4, 5))
def pool(net, x):
    kind = net.pick(["MaxPool", "AveragePool", "LpPool", "GlobalAveragePool", "GlobalMaxPool"])
    if kind.startswith("Global"):
        return net.op(kind, x.name)
    window = net.window(x) | {"ceil_mode": net.ints(0, 1)}
    if max(np.subtract(window["kernel_shape"], x.shape[2:])) > 0:
        return net.op("Identity", x.name)
    if kind == "AveragePool":
        window["count_include_pad"] = net.ints(0, 1)
    return net.op(kind, x.name, **window)


@step(ranks=range(1, 7))
@step(ranks=(2, 3))
def product(net, x):
    columns = net.pick(SIZES)
    if x.rank == 2 and net.ints(0, 1):
        flip = net.ints(0, 1)
        operands = net.weights(columns, x.shape[1 - flip]), net.normal(columns)
        return net.op("Gemm", x.name, *operands, transA=flip, transB=1, alpha=0.5)
    batch = [net.pick([n, 1]) for n in x.shape[net.ints(0, x.rank) : -2]]
    return net.op("MatMul", x.name, net.operand(net.normal(*batch, x.shape[-1], columns) / 4))


@step(ranks=(2, 3, 4))
def attention(net, x):
    scores = net.op("Einsum", x.name, x.name, equation="...ik,...jk->...ij")
    return net.op("MatMul", net.op("Softmax", net.op("Mul", scores, f32(0.125))), x.name)


@step(ranks=range(2, 7))
def normalization(net, x):
    scale, bias, mean = (net.normal(x.shape[1]) for _ in range(3))
    kind = net.pick(["Batch", "Batch", "Instance", "Layer"])
    if kind == "Layer":
        axis = net.axis(x)
        operands, options = [net.normal(*x.shape[axis:]) for _ in range(2)], {"axis": axis}
    else:
        operands, options = [scale, bias, mean, mean**2 + 1][: 4 if kind == "Batch" else 2], {}
    return net.op(kind + "Normalization", x.name, *operands, epsilon=0.1, **options)


@step(ranks=range(1, 7))
def softmax(net, x):
    return net.op(net.pick(["Softmax", "LogSoftmax"]), x.name, axis=net.axis(x))


@step(ranks=range(1, 7))
def reduction(net, x):
    kind = net.pick(["Sum", "Mean", "Max", "Min", "L1", "L2", "LogSumExp", "SumSquare"])
    axes = net.rng.permutation(x.rank)[: net.ints(1, 2)]
    return net.op("Reduce" + kind, x.name, axes, keepdims=net.pick([0, 1, 1]))


@step(ranks=range(1, 7))
def cumulative_sum(net, x):
    flags = {"exclusive": net.ints(0, 1), "reverse": net.ints(0, 1)}
    return net.op("CumSum", x.name, i64(net.axis(x)), **flags)


@step(ranks=range(1, 7), needs_exact=True, exact=True)
def ranking(net, x):
    axis, flag = net.axis(x), net.ints(0, 1)
    if net.ints(0, 1):
        best = net.op(net.pick(["ArgMax", "ArgMin"]), x.name, axis=axis, select_last_index=flag)
        return net.op("Cast", best, to=TensorProto.FLOAT)
    k = net.sizes([net.ints(1, x.shape[axis])])
    values, positions = net.op("TopK", x.name, k, axis=axis, largest=flag, out=2)
    return [values, net.op("Cast", positions, to=TensorProto.FLOAT)]


@step(ranks=range(2, 7), exact=True)
def transposition(net, x):
    return net.op("Transpose", x.name, perm=net.rng.permutation(x.rank).tolist())


@step(exact=True)
def reshaping(net, x):
    rest, shape = int(np.prod(x.shape)), []
    for _ in range(net.ints(0, 3)):
        shape.append(net.pick([n for n in SIZES if rest % n == 0]))
        rest //= shape[-1]
    return net.op("Reshape", x.name, net.sizes(net.rng.permutation([*shape, -1])))


@step(ranks=range(1, 7), exact=True)
def slicing(net, x):
    axis = net.axis(x)
    start, end = net.ints(-x.shape[axis] - 2, x.shape[axis] + 2, 2)
    stride = net.pick([1, 1, 2, 3, -1, -2])
    return net.op("Slice", x.name, net.sizes([start]), net.sizes([end]), i64([axis]), i64([stride]))


@step(ranks=range(1, 7), exact=True)
def splitting(net, x):
    axis = net.axis(x)
    first = net.ints(0, x.shape[axis])
    return net.op("Split", x.name, i64([first, x.shape[axis] - first]), axis=axis, out=2)


@step(ranks=range(1, 7))
def joining(net, x):
    axis = net.ints(0, x.rank - 1)
    others = (x.rank, x.shape[:axis], x.shape[axis + 1 :])
    fits = [t.name for t in net.tensors if (t.rank, t.shape[:axis], t.shape[axis + 1 :]) == others]
    return net.op("Concat", x.name, *(net.pick(fits) for _ in range(net.ints(1, 2))), axis=axis)


@step(ranks=range(1, 7), exact=True)
def padding(net, x):
    mode = net.pick(["constant", "reflect", "edge", "wrap"])
    least = -1 if mode == "constant" else 0
    pads = [net.pick([0, net.ints(least, min(n - 1, 3))]) for n in x.shape * 2]
    return net.op("Pad", x.name, net.sizes(pads), f32(1.5), mode=mode)


@step(ranks=range(1, 6), exact=True)
def repeating(net, x):
    if net.ints(0, 1):
        return net.op("Tile", x.name, net.sizes([net.pick([1, 1, 2, 3]) for _ in x.shape]))
    shape = [2, *(n if n > 1 else net.ints(1, 3) for n in x.shape)]
    return net.op("Expand", x.name, net.sizes(shape))


@step(ranks=(4,), exact=True)
def shuffling(net, x):
    if net.ints(0, 1):
        return net.op("SpaceToDepth", x.name, blocksize=2)
    return net.op("DepthToSpace", x.name, blocksize=2, mode=net.pick(["DCR", "CRD"]))


@step(ranks=range(1, 7), exact=True)
def gathering(net, x):
    axis = net.axis(x)
    kind = net.pick(["Gather", "GatherElements"])
    shape = net.ints(1, 4, net.ints(0, 2)) if kind == "Gather" else net.ints(1, x.shape)
    indices = i64(net.rng.integers(-x.shape[axis], x.shape[axis], shape))
    return net.op(kind, x.name, net.operand(indices), axis=axis)


@step(ranks=range(1, 7))
def scattering(net, x):
    axis, shape = net.axis(x), net.ints(1, x.shape)
    indices = net.operand(net.rng.integers(0, x.shape[axis], shape))
    how = net.pick(["add", "mul", "max"])
    return net.op("ScatterElements", x.name, indices, net.normal(*shape), axis=axis, reduction=how)


@step(ranks=(4,))
def resizing(net, x):
    coordinates = net.pick(["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"])
    options = {
        "mode": net.pick(["nearest", "linear", "cubic"]),
        "coordinate_transformation_mode": coordinates,
        "nearest_mode": net.pick(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
    }
    if net.ints(0, 1):
        if max(x.shape[2:]) > 16:  # From there on, ONNX Runtime's float32 misses some ties.
            options["nearest_mode"] = "floor"
        return net.op("Resize", x.name, "", "", i64([*x.shape[:2], *net.ints(1, 20, 2)]), **options)
    scales = [net.pick([1.5, 2, 2, 3, 1.75]) for _ in range(2)]
    return net.op("Resize", x.name, "", f32([1, 1, *scales]), **options)


@step(ranks=(3,))
def recurrence(net, x):
    kind, gates = net.pick([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    direction = net.pick(["forward", "reverse", "bidirectional"])
    ways, hidden = 2 if direction == "bidirectional" else 1, net.pick(SIZES[:8])
    operands = [net.weights(ways, gates * hidden, n) for n in (x.shape[2], hidden)]
    operands.append(net.normal(ways, 2 * gates * hidden))
    lengths = np.array(net.ints(1, x.shape[0], x.shape[1]), np.int32)
    operands += [net.pick([net.operand(lengths), ""]), net.normal(ways, x.shape[1], hidden)]
    options = {"linear_before_reset": net.ints(0, 1)} if kind == "GRU" else {}
    if kind == "LSTM" and net.ints(0, 1):
        operands += [net.normal(ways, x.shape[1], hidden), net.normal(ways, 3 * hidden)]
    if net.ints(0, 3) == 0:
        options["clip"] = 0.75
    return net.op(
        kind, x.name, *operands, hidden_size=hidden, direction=direction, out=2, **options
    )


@step(ranks=range(1, 7), needs_exact=True)
def branching(net, x):
    """On data, to results of different lengths."""
    axis, yes, no = net.ints(0, x.rank - 1), net.inner(), net.inner()
    doubled = yes.op("Concat", x.name, yes.op("Tanh", x.name), axis=axis)
    changed = no.op("Mul", x.name, net.partner(x))
    largest = net.op("ReduceMax", x.name, keepdims=0)
    condition = net.op("Greater", largest, net.normal() + f32(1.5))
    branches = {"then_branch": yes.body({}, [doubled]), "else_branch": no.body({}, [changed])}
    return net.op("If", condition, **branches)


@step(ranks=range(5))
def looping(net, x):
    inner = net.inner()
    carried = f"{inner.prefix}_carried"
    counter = inner.op("Cast", "trip", to=TensorProto.FLOAT)
    mixed = inner.op("Tanh", inner.op("Add", inner.op("Mul", carried, net.partner(x)), counter))
    goes_on = inner.op("Less", "trip", i64(net.ints(0, 5)))
    types = {"trip": TensorProto.INT64, "go": TensorProto.BOOL, carried: TensorProto.FLOAT}
    body = inner.body(types, [goes_on, mixed, inner.op("Neg", mixed)])
    trips = net.operand(i64(net.ints(1, 5)))
    return net.op("Loop", trips, np.array(True), x.name, body=body, out=2)


@step(ranks=range(1, 5))
def scanning(net, x):
    inner, axis = net.inner(), net.ints(0, x.rank - 1)
    state, row = f"{inner.prefix}_state", f"{inner.prefix}_row"
    total = inner.op("Add", inner.op("Mul", state, f32(0.5)), row)
    body = inner.body(
        dict.fromkeys([state, row], TensorProto.FLOAT), [total, inner.op("Sin", total)]
    )
    first = net.normal(*x.shape[:axis], *x.shape[axis + 1 :])
    options = {"scan_input_axes": [axis], "scan_input_directions": [net.ints(0, 1)]}
    return net.op("Scan", first, x.name, body=body, num_scan_inputs=1, out=2, **options)


@step(ranks=range(1, 7), needs_exact=True, exact=True)
def filtering(net, x):
    kind, axis = net.pick(["NonZero", "Compress", "Unique"]), net.axis(x)
    if kind == "Unique":
        return net.op(kind, net.op("Round", x.name), sorted=net.ints(0, 1))
    if kind == "Compress":
        return net.op(kind, x.name, net.operand(net.normal(x.shape[axis]) > -0.5), axis=axis)
    places = net.op("Transpose", net.op(kind, net.op("Greater", x.name, f32(0.3))))
    return net.op("GatherND", x.name, places)
