"""Fetches the models that programs.py does not find in its packages: python download.py FOLDER."""

import shutil
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
ENCODER = "onnx/model.onnx config.json special_tokens_map.json tokenizer.json tokenizer_config.json"

folder = Path(sys.argv[1])
(folder / "minilm").mkdir(parents=True, exist_ok=True)
for name in (VOICE, f"{VOICE}.json"):
    shutil.copyfile(hf_hub_download("rhasspy/piper-voices", name), folder / Path(name).name)
for name in ENCODER.split():
    source = hf_hub_download("Xenova/all-MiniLM-L6-v2", name)
    shutil.copyfile(source, folder / "minilm" / Path(name).name)
