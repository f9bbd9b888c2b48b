"""com.microsoft's GroupQueryAttention, against ONNX Runtime."""

import numpy as np
import pytest

from decoder_nets import MICROSOFT, rotary_tables
from nets import Net, check, i64

HEADS, GROUPS, SIZE = 6, 2, 32


def attention(lengths, tokens, past, *, packed=False, pairs=0, extra=(), **attributes):
    net, batch = Net(), len(lengths)
    widths = [HEADS + 2 * GROUPS] if packed else [HEADS, GROUPS, GROUPS]
    fresh = [net.input(batch, tokens, width * SIZE) for width in widths] + [""] * 2 * packed
    pasts = [net.input(batch, GROUPS, past, SIZE) for _ in range(2)]
    last = net.input(value=np.int32(lengths) - 1)
    tables = rotary_tables(pairs) if pairs else ("", "")
    more = [x if isinstance(x, str) else net.input(value=x) for x in extra]
    operands = *fresh, *pasts, last, np.array(max(lengths), np.int32), *tables, *more
    attributes |= {"num_heads": HEADS, "kv_num_heads": GROUPS, "do_rotary": int(pairs > 0)}
    return net.outputs(*net.op("GroupQueryAttention", *operands, out=3, **attributes, **MICROSOFT))


BIAS = np.random.default_rng(0).standard_normal((1, HEADS, 3, 8), np.float32)
CASES = {
    "a prompt": lambda: attention([7, 7], 7, 0, pairs=16),
    "a step of ragged sequences": lambda: attention([9, 4, 1], 1, 8, pairs=16),
    "a chunk": lambda: attention([8], 3, 5, pairs=16, packed=True),
    "a buffer with room": lambda: attention([6], 1, 20, packed=True),
    "neighbours rotated in part": lambda: attention([8], 3, 5, pairs=8, rotary_interleaved=1),
    "a window in a prompt": lambda: attention([9], 9, 0, local_window_size=3),
    "a window in a step": lambda: attention([9, 2], 1, 8, local_window_size=4, pairs=16),
    "a cap and a scale": lambda: attention([8], 3, 5, softcap=1.5, scale=0.4),
    "no causal mask": lambda: attention([5], 5, 0, causal=0),
    "given positions": lambda: attention([9, 6], 1, 8, pairs=16, extra=[i64([[30], [2]])]),
    "a bias": lambda: attention([8], 3, 5, extra=["", BIAS]),
}


@pytest.mark.parametrize("case", CASES)
def test_matches(case, hone):
    check(hone, CASES[case]())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("smooth_softmax", {"smooth_softmax": 1}),
        ("sliding_window_cache", {"sliding_window_cache": 1, "local_window_size": 2}),
        ("k_quant_type", {"k_quant_type": "PER_TENSOR"}),
        ("head_sink", {"extra": ["", "", np.ones(HEADS, np.float32)]}),
        ("later_idea", {"later_idea": 1}),
    ],
)
def test_what_it_lacks_is_refused_by_name(name, options, hone):
    path = attention([8], 3, 5, **options).save(hone.folder)
    result = hone("compile", path, "-o", "net.so", status=None)
    assert result.returncode != 0
    assert name in result.stderr
