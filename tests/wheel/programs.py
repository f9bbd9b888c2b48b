"""Other projects' packages, used as their own docs show: python programs.py NAME MODELS_FOLDER.

Each prints its results as JSON, and knows nothing of Hone.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

SENTENCES = ["A cat sits.", "The quick brown fox jumps over the lazy dog, twice.", "Hi"]


def rapidocr(_):
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr_onnxruntime import RapidOCR

    engine, results = RapidOCR(), []
    for size, lines in (((640, 200), ["Invoice 1987", "Total 42.50"]), ((900, 90), ["North St"])):
        page = Image.new("RGB", size, "white")
        ImageDraw.Draw(page).text((20, 20), "\n".join(lines), "black", ImageFont.load_default(40))
        results.append(engine(np.asarray(page))[0])
        assert len(results[-1]) == len(lines)
    return results


def magika(_):
    from magika import Magika

    found = Magika().identify_paths([Path(argparse.__file__), Path(sys.executable).resolve()])
    return [[str(result.output.label), result.score] for result in found]


def silero(_):
    import torch
    from silero_vad import load_silero_vad

    model, seconds = load_silero_vad(onnx=True), np.arange(512 * 40) / 16000
    sound = sum(np.sin(2 * np.pi * 140 * k * seconds) / k for k in range(1, 9))
    sound = torch.from_numpy((0.1 * sound * np.sin(9 * seconds)).astype("f"))
    results = [model(chunk, 16000).item() for chunk in sound.split(512)]
    model.reset_states()
    return results + [model(chunk, 8000).item() for chunk in sound[::2].split(256)]


def piper(models):
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(models / "piper/en_US-ljspeech-medium.onnx")
    quiet = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    chunks = voice.synthesize(" ".join(SENTENCES), quiet)
    return [chunk.audio_float_array.tolist() for chunk in chunks]


def fastembed(models):
    from fastembed import TextEmbedding

    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = TextEmbedding(name, specific_model_path=str(models / "minilm"), local_files_only=True)
    return [vector.tolist() for size in (1, 3) for vector in model.embed(SENTENCES, size)]


def optimum(models):
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    batch = AutoTokenizer.from_pretrained(models / "minilm")(
        SENTENCES, padding=True, return_tensors="pt"
    )
    return [
        ORTModelForFeatureExtraction.from_pretrained(models / "minilm", use_io_binding=binds)(
            **batch
        ).last_hidden_state.tolist()
        for binds in (False, True)
    ]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](Path(sys.argv[2]))))
