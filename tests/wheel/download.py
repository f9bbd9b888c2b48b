"""Fetches models for programs.py: python download.py FOLDER [minilm] [piper]."""

import shutil
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
ENCODER = "onnx/model.onnx config.json special_tokens_map.json tokenizer.json tokenizer_config.json"

MODELS = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", ENCODER.split()),
    "piper": ("rhasspy/piper-voices", [VOICE, f"{VOICE}.json"]),
}

for model in sys.argv[2:]:
    repository, names = MODELS[model]
    folder = Path(sys.argv[1], model)
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        shutil.copyfile(hf_hub_download(repository, name), folder / Path(name).name)
