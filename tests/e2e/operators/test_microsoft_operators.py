"""The operators that ONNX Runtime has beyond ONNX's, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest

from hone import load
from nets import Net, assert_close, check, i64
from support import small_cnn, small_encoder


def i32(value):
    return np.array(value, np.int32)


def microsoft(net, kind, *operands, **attributes):
    return net.op(kind, *operands, domain="com.microsoft", **attributes)


def compiled(hone, net, *sizes):
    hone("compile", net.save(hone.folder), "-o", "net.so", *(f"--dim={size}" for size in sizes))
    return load(hone.folder / "net.so")


def test_the_gelu_family(hone):
    net = Net()
    x, bias = net.input(value=4 * net.normal(3, 5, 20)), net.normal(20)
    net.outputs(*(microsoft(net, kind, x) for kind in ("Gelu", "FastGelu", "QuickGelu")))
    net.outputs(*(microsoft(net, kind, x, bias) for kind in ("BiasGelu", "FastGelu")))
    check(hone, net.outputs(microsoft(net, "QuickGelu", x, alpha=0.5)), tolerance=1e-6)


def test_a_fused_convolution_adds_before_its_activation(hone):
    net = Net()
    operands = net.input(2, 4, 6, 5), net.normal(6, 2, 3, 3), net.normal(6), net.input(2, 6, 6, 5)
    activations = {"Relu": [], "LeakyRelu": [0.3], "Clip": [-1.0, 2.0], "HardSigmoid": [0.1, 0.4]}
    for name, values in activations.items():
        options = {"activation": name, "activation_params": values or None, "pads": [1] * 4}
        net.outputs(microsoft(net, "FusedConv", *operands, group=2, **options))
    check(hone, net)


def test_a_fused_gemm_has_its_own_parameters_and_the_activation_s(hone):
    net = Net()
    operands = net.input(5, 7), net.normal(9, 7), net.normal(9)
    for name, values in [
        ("Tanh", {}),
        ("HardSigmoid", {"activation_alpha": 0.1, "activation_beta": 0.3}),
        ("Selu", {"activation_alpha": 1.5, "activation_gamma": 0.7}),
    ]:
        options = {"alpha": 0.5, "beta": 2.0, "transB": 1, "activation": name, **values}
        net.outputs(microsoft(net, "FusedGemm", *operands, **options))
    check(hone, net)


def test_a_fused_product_transposes_batches_and_matrices(hone):
    net = Net()
    a, b = net.input(4, 4, 4, 4), net.input(4, 4, 4, 4)
    for flags in ["transA", "transB transBatchA", "transA transBatchA transBatchB"]:
        options = dict.fromkeys(flags.split(), 1)
        net.outputs(microsoft(net, "FusedMatMul", a, b, alpha=0.3, **options))
    check(hone, net.outputs(microsoft(net, "FusedMatMul", a, net.normal(4))))


@pytest.mark.parametrize("skip_shape", [(2, 5, 24), (5, 24)])
def test_normalisations(skip_shape, hone):
    net = Net()
    x, skip = net.input(2, 5, 24), net.input(*skip_shape)
    gamma, beta, bias = net.normal(3, 24)
    for kind, operands in [
        ("SkipLayerNormalization", (gamma,)),
        ("SkipLayerNormalization", (gamma, beta, bias)),
        ("SkipSimplifiedLayerNormalization", (gamma, bias)),
    ]:
        outputs = microsoft(net, kind, x, skip, *operands, epsilon=0.1, out=4)
        net.outputs(outputs[0], outputs[3])
    check(hone, net.outputs(*net.op("SimplifiedLayerNormalization", x, gamma, axis=-1, out=2)))


def test_an_encoder_layer_at_any_size(hone):
    net = Net()
    ids, segments, mask = (net.input(value=i32([[0]]), declared=["b", "n"]) for _ in range(3))
    tables = net.normal(50, 24), net.normal(16, 24), net.normal(2, 24)
    operands = ids, segments, *tables, *net.normal(2, 24), mask
    x, lengths, total = microsoft(net, "EmbedLayerNormalization", *operands, out=3)
    y = microsoft(net, "Attention", x, net.normal(24, 72) / 4, net.normal(72), lengths, num_heads=3)
    net.outputs(microsoft(net, "SkipLayerNormalization", y, x, net.normal(24)), lengths, total)
    model = compiled(hone, net, "b=1..3", "n=1..20")
    for kept in [[1], [16, 3, 9], [5, 2]]:
        shape = len(kept), kept[0]
        net.feed = {
            ids: i32(net.rng.integers(0, 50, shape)),
            segments: i32(net.rng.integers(0, 2, shape)),
            mask: i32(np.arange(kept[0]) < i32(kept)[:, None]),
        }
        assert_close(model(net.feed), net.expected())
    with pytest.raises(ValueError, match="index"):
        model(net.feed | {ids: -net.feed[ids]})
    with pytest.raises(ValueError, match="more tokens than the 16 positions"):
        model(*[np.zeros((1, 17), np.int32)] * 3)


def test_embeddings_at_given_positions(hone):
    net = Net()
    ids, positions = net.input(value=i32([[3, 1, 4], [1, 5, 9]])), net.input(value=i32([[7, 0, 2]]))
    operands = ids, "", net.normal(10, 8), net.normal(8, 8), "", *net.normal(2, 8), "", positions
    check(hone, net.outputs(*microsoft(net, "EmbedLayerNormalization", *operands, out=2)))


MASKS = {
    "ends": [7, 4],
    "ends and starts": [7, 5, 2, 0],
    "keys": [[1, 1, 0, 1, 0, 1, 1], [0, 1, 1, 1, 1, 0, 0]],
    "pairs": np.arange(2 * 4 * 7).reshape(2, 4, 7) % 3,
}


@pytest.mark.parametrize("mask", MASKS)
def test_attention_with_a_past(mask, hone):
    net = Net()
    operands = net.input(2, 4, 10), net.normal(10, 48) / 3, net.normal(48)
    extras = net.input(value=i32(MASKS[mask])), net.input(2, 2, 2, 3, 8)
    options = {"num_heads": 2, "unidirectional": 1, "mask_filter_value": -3.0}
    check(hone, net.outputs(*microsoft(net, "Attention", *operands, *extras, out=2, **options)))


def test_attention_with_a_bias_and_narrow_values(hone):
    net = Net()
    operands = net.input(2, 4, 10), net.normal(10, 38) / 3, net.normal(38), "", ""
    options = {"num_heads": 2, "qkv_hidden_sizes": [16, 16, 6], "scale": 0.2}
    net.outputs(microsoft(net, "Attention", *operands, net.input(1, 2, 4, 4), **options))
    check(hone, net)


@pytest.mark.parametrize("is_by_head", [False, True])
@pytest.mark.parametrize(("queries", "is_causal"), [(4, 0), (1, 1), (4, 1)])
def test_cross_attention(queries, is_causal, is_by_head, hone):
    net, keys = Net(), (2, 2, 7, 8) if is_by_head else (2, 7, 16)
    operands = net.input(2, queries, 16), net.input(*keys), net.input(*keys), net.normal(48)
    extras = net.input(value=i32(MASKS["keys"]) | i32([1] + [0] * 6)), net.input(2, 1, queries, 7)
    options = {"num_heads": 2, "unidirectional": is_causal}
    check(hone, net.outputs(microsoft(net, "MultiHeadAttention", *operands, *extras, **options)))


def test_a_decoder_step_at_any_size(hone):
    net = Net()
    x, start = net.input(1, declared=[2, "new", 16]), net.input(value=i64([0]))
    past = [net.input(1, declared=[2, 2, "past", 8]) for _ in range(2)]
    turned = microsoft(net, "RotaryEmbedding", x, start, *net.normal(2, 20, 4))
    operands = turned, turned, x, "", "", "", *past
    options = {"num_heads": 2, "unidirectional": 1}
    net.outputs(*microsoft(net, "MultiHeadAttention", *operands, out=3, **options))
    model = compiled(hone, net, "new=1..6", "past=0..12")
    for new, old in [(6, 0), (1, 12), (3, 5)]:
        values = net.normal(2, new, 16), i64([old]), *net.normal(2, 2, 2, old, 8)
        net.feed = dict(zip(net.feed, values, strict=True))
        assert_close(model(net.feed), net.expected())


@pytest.mark.parametrize("shape", [(2, 3, 24), (2, 2, 3, 12)])
def test_part_of_each_head_is_rotated_at_given_positions(shape, hone):
    net = Net()
    operands = (
        net.input(*shape),
        net.input(value=i64([[3, 1, 4], [1, 5, 9]])),
        *net.normal(2, 10, 4),
    )
    for interleaved in (0, 1):
        options = {"num_heads": 2, "rotary_embedding_dim": 8, "interleaved": interleaved}
        net.outputs(microsoft(net, "RotaryEmbedding", *operands, **options))
    check(hone, net)


@pytest.mark.parametrize("attribute", ["do_rotary", "past_present_share_buffer"])
def test_what_is_missing_is_refused_by_name(attribute, hone):
    net = Net()
    operands = net.input(1, 2, 4), net.normal(4, 12), net.normal(12)
    net.outputs(microsoft(net, "Attention", *operands, num_heads=1, **{attribute: 1}))
    result = hone("compile", net.save(hone.folder), "-o", "net.so", status=2)
    assert f"{attribute} is not supported" in result.stderr


@pytest.mark.parametrize(
    ("write", "shape"), [(small_cnn, "image=1x3x30x30"), (small_encoder, "tokens=1x9")]
)
def test_an_optimised_file_becomes_as_many_kernels_as_the_plain_one(write, shape, hone):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(hone.folder / "fused.onnx")
    onnxruntime.InferenceSession(write(hone.folder / "plain.onnx"), options)
    assert b"Fused" in (hone.folder / "fused.onnx").read_bytes()
    plain, fused = (hone.json("inspect", f"{n}.onnx", "--shape", shape) for n in ("plain", "fused"))
    assert len(fused["subgraphs"]) == len(plain["subgraphs"])


def test_the_experimental_operators_of_early_opsets(hone):
    net = Net(opset=7)
    x = net.input(2, 3, 8, 9, declared=[2, 3, "height", 9])
    net.outputs(
        net.op("ImageScaler", x, scale=0.25, bias=[1.0, -2.0, 0.5]),
        net.op("Crop", x, border=[1, 2, 3, 0]),
        net.op("Crop", x, border=[2, 1, 0, 0], scale=[3, 5]),
        net.op("Scale", x, scale=3.0),
        net.op("DynamicSlice", x, i64([1]), i64([-2]), i64([3])),
        net.op("MeanVarianceNormalization", x, across_channels=1, normalize_variance=0),
    )
    for kind in ("Affine", "ParametricSoftplus", "ScaledTanh"):
        net.outputs(net.op(kind, x, alpha=0.7, beta=1.5))
    check(hone, net, "--dim", "height=4..12")
