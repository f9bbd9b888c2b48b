"""Makes the files of SmolLM2-135M-Instruct that each runtime takes. It needs PyTorch."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
PARTS = ("key", "value")


def export_with_pytorch(folder: Path) -> None:
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(REPOSITORY, dtype=torch.float32)
    config = model.config

    class Decoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *arguments: Any) -> tuple[Any, ...]:
            ids, mask, positions, *past = arguments
            cache = transformers.DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
            logits = self.model(ids, mask, positions, cache, use_cache=True).logits
            return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    layers = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in PARTS]
    size = config.hidden_size // config.num_attention_heads
    arguments = (
        torch.ones(2, 3, dtype=torch.int64),
        torch.ones(2, 8, dtype=torch.int64),
        torch.arange(5, 8).repeat(2, 1),
        *(torch.zeros(2, config.num_key_value_heads, 5, size) for _ in layers),
    )
    tokens = {0: "batch_size", 1: "sequence_length"}
    shapes = tokens, {0: "batch_size", 1: "total_length"}, tokens
    with torch.no_grad():
        torch.onnx.export(
            Decoder().eval(),
            arguments,
            str(folder / "model.onnx"),
            input_names=["input_ids", "attention_mask", "position_ids"]
            + [f"past_key_values.{layer}" for layer in layers],
            output_names=["logits"] + [f"present.{layer}" for layer in layers],
            dynamic_shapes=((*shapes, *({0: "batch_size", 2: "past_length"} for _ in layers)),),
        )


def export_with_builder(folder: Path, precision: str) -> None:
    from huggingface_hub import snapshot_download

    source = snapshot_download(REPOSITORY, allow_patterns=["*.json", "*.safetensors", "*.txt"])
    words = ["-i", source, "-o", str(folder), "-p", precision, "-e", "cpu", "-c", str(folder)]
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
    subprocess.run([*builder, *words, "--extra_options", "hf_token=false"], check=True)


def write_gguf(folder: Path) -> None:
    """In float32, for llama-quantize."""
    import gguf
    import torch
    import transformers
    from huggingface_hub import hf_hub_download

    model = transformers.AutoModelForCausalLM.from_pretrained(REPOSITORY, dtype=torch.float32)
    config = model.config
    size = config.hidden_size // config.num_attention_heads
    writer = gguf.GGUFWriter(folder / "model.gguf", "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_rope_dimension_count(size)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)

    tokenizer = json.loads(Path(hf_hub_download(REPOSITORY, "tokenizer.json")).read_text())
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        values = parameter.detach().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp turns neighbouring values, where the checkpoint turns a head's two halves.
            values = values.reshape(-1, 2, size // 2, values.shape[1]).swapaxes(1, 2)
            values = values.reshape(parameter.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["pytorch", "fp32", "int4", "gguf"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    if arguments.kind == "pytorch":
        export_with_pytorch(arguments.folder)
    elif arguments.kind == "gguf":
        write_gguf(arguments.folder)
    else:
        export_with_builder(arguments.folder, arguments.kind)


if __name__ == "__main__":
    main()
