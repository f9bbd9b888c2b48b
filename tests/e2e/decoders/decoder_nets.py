"""One-layer decoders, with the cache spelled in each way that exporters have."""

import numpy as np

from nets import Net, f32, i64

HEADS, GROUPS, SIZE, WORDS, CAPACITY = 4, 2, 8, 50, 40
MICROSOFT = {"domain": "com.microsoft"}
STATE = "past.*=present.*"


def rotary_tables(pairs, length=400):
    angles = np.arange(length)[:, None] * 0.7 ** np.arange(pairs)
    return f32(np.cos(angles)), f32(np.sin(angles))


def named(net, results):
    for name, result in zip(("present.key", "present.value"), results, strict=True):
        net.op("Identity", result, out=name)


def by_head(net, x, heads):
    return net.op("Transpose", net.op("Reshape", x, i64([0, 0, heads, SIZE])), perm=[0, 2, 1, 3])


def joined(net, x):
    return net.op("Reshape", net.op("Transpose", x, perm=[0, 2, 1, 3]), i64([0, 0, HEADS * SIZE]))


def with_attention(net, q, k, v, pasts):
    heads = {"q_num_heads": HEADS, "kv_num_heads": GROUPS}
    y, *presents = net.op("Attention", q, k, v, "", *pasts, is_causal=1, out=3, **heads)
    named(net, presents)
    return y


def with_concat(net, q, k, v, pasts):
    fresh = [by_head(net, x, GROUPS) for x in (k, v)]
    presents = [net.op("Concat", *parts, axis=-2) for parts in zip(pasts, fresh, strict=True)]
    named(net, presents)
    return joined(net, net.op("Attention", by_head(net, q, HEADS), *presents))


def with_window(net, q, k, v, pasts):
    """It keeps the last five tokens, so it is replaced whole."""
    fresh = [by_head(net, x, GROUPS) for x in (k, v)]
    presents = [net.op("Concat", *parts, axis=2) for parts in zip(pasts, fresh, strict=True)]
    named(net, [net.op("Slice", x, i64([-5]), i64([2**62]), i64([2])) for x in presents])
    return joined(net, net.op("Attention", by_head(net, q, HEADS), *presents))


def lengths_of_mask(net):
    mask = net.input(name="mask", value=i64([[1]]), declared=["batch", "total"])
    return mask, net.op("ReduceSum", mask, i64([1]), keepdims=0)


def with_scatter(net, q, k, v, pasts):
    _, lengths = lengths_of_mask(net)
    starts = net.op("Sub", lengths, net.op("Shape", q, start=1, end=2))
    presents = [
        net.op("TensorScatter", past, by_head(net, x, GROUPS), starts)
        for past, x in zip(pasts, (k, v), strict=True)
    ]
    named(net, presents)
    return joined(net, net.op("Attention", by_head(net, q, HEADS), *presents, "", "", "", lengths))


def with_group_query(net, q, k, v, pasts):
    mask, lengths = lengths_of_mask(net)
    last = net.op("Cast", net.op("Sub", lengths, i64(1)), to=6)
    total = net.op("Cast", net.op("Gather", net.op("Shape", mask), i64(1)), to=6)
    heads = {"num_heads": HEADS, "kv_num_heads": GROUPS, "do_rotary": 1, **MICROSOFT}
    operands = q, k, v, *pasts, last, total, *rotary_tables(SIZE // 2)
    y, *presents = net.op("GroupQueryAttention", *operands, out=3, **heads)
    named(net, presents)
    return y


SPELLINGS = {
    "Attention": with_attention,
    "Concat": with_concat,
    "GroupQueryAttention": with_group_query,
    "TensorScatter": with_scatter,
    "window": with_window,
}


def decoder(spelling):
    """ids[batch, tokens] -> logits. `pick` comes last, so it can fail a run that has stored."""
    net = Net(opset=24)
    ids = net.input(name="ids", value=i64([[0]]), declared=["batch", "tokens"])
    length = CAPACITY if spelling == "TensorScatter" else "past"
    pasts = [
        net.input(1, GROUPS, 1, SIZE, name=f"past.{part}", declared=["batch", GROUPS, length, SIZE])
        for part in ("key", "value")
    ]
    width = HEADS * SIZE
    x = net.op("Gather", net.normal(WORDS, width), ids)
    q, k, v = (
        net.op("MatMul", x, net.normal(width, heads * SIZE) / 6)
        for heads in (HEADS, GROUPS, GROUPS)
    )
    y = net.op("Add", x, SPELLINGS[spelling](net, q, k, v, pasts))
    logits = net.op("MatMul", y, net.normal(width, WORDS) / 6, out="logits")
    picked = net.op("Gather", logits, net.input(name="pick", value=i64(0)), axis=2, out="picked")
    return net.outputs(logits, "present.key", picked, "present.value")
