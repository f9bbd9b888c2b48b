"""Transcribes up to 30 seconds of English with Whisper-tiny.

It needs `pip install torch transformers onnx onnxscript`, and downloads and exports the model on
its first run. The decoder's cache stays in a Hone context.
"""

import argparse
import wave
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

import hone

REPOSITORY = "openai/whisper-tiny"
RATE = 16_000
START = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]


def by_head(attention: Any, x: Any) -> Any:
    return x.unflatten(-1, (attention.num_heads, attention.head_dim)).transpose(1, 2)


def attend(attention: Any, x: Any, keys: Any, values: Any) -> Any:
    queries = by_head(attention, attention.q_proj(x) * attention.scaling)
    weights = (queries @ keys.transpose(2, 3)).softmax(-1)
    return attention.out_proj((weights @ values).transpose(1, 2).flatten(2))


class Encoder(torch.nn.Module):
    """Gives the keys and values of the sound, for each layer of the decoder."""

    def __init__(self, whisper: Any) -> None:
        super().__init__()
        self.whisper = whisper

    def forward(self, features: Any) -> Any:
        x = self.whisper.encoder(features).last_hidden_state
        attentions = [layer.encoder_attn for layer in self.whisper.decoder.layers]
        return torch.stack(
            [by_head(a, part(x)) for a in attentions for part in (a.k_proj, a.v_proj)]
        )


class Decoder(torch.nn.Module):
    """Takes one token, so it needs no mask."""

    def __init__(self, whisper: Any) -> None:
        super().__init__()
        self.decoder = whisper.decoder

    def forward(self, token: Any, place: Any, sound: Any, past: list[Any]) -> tuple[Any, ...]:
        x = self.decoder.embed_tokens(token) + self.decoder.embed_positions.weight[place]
        present: list[Any] = []
        for layer in self.decoder.layers:
            own, normal = layer.self_attn, layer.self_attn_layer_norm(x)
            heard = sound[len(present)], sound[len(present) + 1]
            for part in (own.k_proj, own.v_proj):
                present.append(torch.cat([past[len(present)], by_head(own, part(normal))], 2))
            x = x + attend(own, normal, *present[-2:])
            x = x + attend(layer.encoder_attn, layer.encoder_attn_layer_norm(x), *heard)
            x = x + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(x))))
        return self.decoder.layer_norm(x) @ self.decoder.embed_tokens.weight.T, *present


def export(folder: Path) -> None:
    whisper = transformers.WhisperModel.from_pretrained(REPOSITORY).eval()
    features = torch.zeros(1, whisper.config.num_mel_bins, 3000)
    folder.mkdir(exist_ok=True)
    with torch.no_grad():
        torch.onnx.export(
            Encoder(whisper).eval(), (features,), folder / "encoder.onnx", verbose=False
        )
        sound = Encoder(whisper)(features)
        parts = range(len(sound))
        token, place = torch.tensor([[0]]), torch.tensor([[1]])
        torch.onnx.export(
            Decoder(whisper).eval(),
            (token, place, sound, [part[:, :, :5].clone() for part in sound]),
            folder / "decoder.onnx",
            input_names=["token", "place", "sound", *(f"past.{k}" for k in parts)],
            output_names=["logits", *(f"present.{k}" for k in parts)],
            dynamic_shapes=(None, None, None, [{2: "past"} for _ in parts]),
            verbose=False,
        )


def read_sound(path: Path) -> NDArray[np.float64]:
    with wave.open(str(path)) as file:
        if file.getsampwidth() != 2:
            raise SystemExit(f"{path}: it must have 16-bit samples")
        frames = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        samples = frames.reshape(-1, file.getnchannels()).mean(axis=1) / 2**15
        times = np.arange(0, len(samples), file.getframerate() / RATE)
    return np.interp(times, np.arange(len(samples)), samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sound", type=Path, help="a WAV file")
    parser.add_argument("--folder", type=Path, default=Path("whisper"), help="for the ONNX files")
    parser.add_argument("--budget", help="as for hone tune")
    arguments = parser.parse_args()
    samples = read_sound(arguments.sound)
    if not (arguments.folder / "decoder.onnx").exists():
        export(arguments.folder)

    encoder = hone.tune(arguments.folder / "encoder.onnx", budget=arguments.budget)
    decoder = hone.tune(
        arguments.folder / "decoder.onnx", state="past.*=present.*", budget=arguments.budget
    )
    processor = transformers.WhisperProcessor.from_pretrained(REPOSITORY)
    sound = encoder(processor(samples, sampling_rate=RATE, return_tensors="np").input_features)

    context = decoder.context()
    tokens = processor.tokenizer.convert_tokens_to_ids(START)
    for place in range(448):
        logits = context(token=[[tokens[place]]], place=[[place]], sound=sound)
        if place + 1 == len(tokens):
            tokens.append(int(logits.argmax()))
        if tokens[-1] == processor.tokenizer.eos_token_id:
            break
    print(processor.decode(tokens, skip_special_tokens=True).strip())


if __name__ == "__main__":
    main()
