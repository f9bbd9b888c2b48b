"""Exports or downloads the real models that Hone is measured and checked on.

    python bench/models.py --folder DIR NAME...

Exporting needs PyTorch, torchvision, timm, transformers and onnxscript 0.7 or later. Using
a model that is already in the folder needs only NumPy.
"""

import argparse
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]
InputMaker = Callable[[np.random.Generator, int], Feed]

TOKENS = 128


@dataclass(frozen=True)
class Model:
    """One model: how to get its file, bind its sizes and feed it."""

    name: str
    make_inputs: InputMaker
    # Gives a torch.nn.Module to export, or the path of a downloaded ONNX file.
    load: Callable[[], Any]
    dims: Mapping[str, int] = field(default_factory=dict)
    batch: int = 1
    # PyTorch has two exporters, and users have files from both.
    dynamo: bool = True

    def path(self, folder: Path) -> Path:
        """Where the ONNX file is kept."""
        return folder / f"{self.name}.onnx"

    def flags(self) -> list[str]:
        """The arguments that bind the model's sizes for `hone`."""
        return [word for name, size in self.dims.items() for word in ("--dim", f"{name}={size}")]

    def inputs(self, seed: int = 0) -> Feed:
        """Plausible inputs, the same for the same seed."""
        return self.make_inputs(np.random.default_rng(seed), self.batch)

    def fetch(self, folder: Path) -> Path:
        """Gives the file, making it first if it is missing."""
        target = self.path(folder)
        if target.exists():
            return target
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as drafts:
            draft = self.path(Path(drafts))
            source = self.load()
            if isinstance(source, str):
                shutil.copyfile(source, draft)
            else:
                _export(source, self.inputs(), draft, dynamo=self.dynamo)
            # The model goes last, so that it is never there without its weights.
            for file in sorted(Path(drafts).iterdir(), key=lambda file: file == draft):
                os.replace(file, folder / file.name)
        return target


def relative_error(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """The L2 norm of the difference over that of the expected values."""
    wide = expected.astype(np.float64)
    return float(np.linalg.norm(actual - wide) / max(float(np.linalg.norm(wide)), 1e-30))


def _export(module: Any, feed: Feed, path: Path, *, dynamo: bool) -> None:
    import onnxruntime
    import torch

    arguments = tuple(torch.from_numpy(array) for array in feed.values())
    with torch.no_grad():
        expected = module.eval()(*arguments)
        torch.onnx.export(module, arguments, str(path), input_names=list(feed), dynamo=dynamo)
    while not isinstance(expected, torch.Tensor):
        expected = next(iter(expected.values() if isinstance(expected, dict) else expected))
    actual = onnxruntime.InferenceSession(str(path)).run(None, feed)[0]
    error = relative_error(actual, expected.numpy())
    if not error < 1e-3:
        raise RuntimeError(f"{path.name}: the export differs from PyTorch by {error:.2g}")


def _normal(name: str, *shape: int) -> InputMaker:
    return lambda rng, batch: {name: rng.standard_normal((batch, *shape), dtype=np.float32)}


def _image(side: int = 224) -> InputMaker:
    return _normal("pixel_values", 3, side, side)


def _text(*names: str, tokens: int = TOKENS) -> InputMaker:
    def make(rng: np.random.Generator, batch: int) -> Feed:
        feed = {
            "input_ids": rng.integers(1000, 28000, (batch, tokens)),
            "attention_mask": np.ones((batch, tokens), np.int64),
            "token_type_ids": np.zeros((batch, tokens), np.int64),
        }
        feed["attention_mask"][:, -8:] = 0
        return {name: feed[name] for name in names}

    return make


IDS_AND_MASK = ("input_ids", "attention_mask")
BERT_INPUTS = (*IDS_AND_MASK, "token_type_ids")


def _download(repository: str) -> Callable[[], str]:
    def load() -> str:
        import huggingface_hub

        return str(huggingface_hub.hf_hub_download(repository, "onnx/model.onnx"))

    return load


def _timm(name: str) -> Callable[[], Any]:
    def load() -> Any:
        import timm

        return timm.create_model(name, pretrained=True)

    return load


def _calibrated(module: Any, side: int) -> Any:
    """Gives BatchNorm real statistics: with the initial ones, outputs vanish or explode."""
    import torch

    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.5, 1.0)
            torch.nn.init.normal_(layer.bias, 0.2, 0.2)
            layer.train()
        else:
            layer.training = False
    with torch.no_grad():
        module(torch.randn(4, 3, side, side))
    return module


def _torchvision(name: str, side: int = 224, **options: Any) -> Callable[[], Any]:
    def load() -> Any:
        import torch
        import torchvision

        torch.manual_seed(0)
        return _calibrated(torchvision.models.get_model(name, weights=None, **options), side)

    return load


def _with_keywords(module: Any, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> Any:
    """Adapts a transformers model to positional inputs and a tuple of outputs."""
    import torch

    class Adapter(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.inner = module

        def forward(self, *arguments: Any) -> tuple[Any, ...]:
            result = self.inner(**dict(zip(inputs, arguments, strict=True)))
            return tuple(result[name] for name in outputs)

    module.config.use_cache = False
    return Adapter()


def _pretrained(
    kind: str, repository: str, inputs: tuple[str, ...], *outputs: str, encoder: bool = False
) -> Callable[[], Any]:
    def load() -> Any:
        import transformers

        module = getattr(transformers, kind).from_pretrained(repository)
        return _with_keywords(module.get_encoder() if encoder else module, inputs, outputs)

    return load


def _small_llama() -> Any:
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        hidden_size=256,
        intermediate_size=688,
        num_hidden_layers=4,
        num_attention_heads=8,
        num_key_value_heads=2,
    )
    return _with_keywords(transformers.LlamaForCausalLM(config), IDS_AND_MASK, ("logits",))


def _unet() -> Any:
    import torch
    from torch import nn

    def block(inputs: int, outputs: int) -> Any:
        layers = []
        for width in (inputs, outputs):
            layers += [nn.Conv2d(width, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]
        return nn.Sequential(*layers)

    class Level(nn.Module):
        def __init__(self, inputs: int, width: int, depth: int) -> None:
            super().__init__()
            self.down = block(inputs, width)
            self.below = Level(width, 2 * width, depth - 1) if depth else block(width, 2 * width)
            # U-Nets upsample in two ways; the levels take turns.
            self.widen = (
                nn.ConvTranspose2d(2 * width, width, 2, stride=2)
                if depth % 2 == 0
                else nn.Sequential(
                    nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True),
                    nn.Conv2d(2 * width, width, 1),
                )
            )
            self.up = block(2 * width, width)

        def forward(self, image: Any) -> Any:
            skip = self.down(image)
            below = self.widen(self.below(nn.functional.max_pool2d(skip, 2)))
            return self.up(torch.cat([skip, below], 1))

    torch.manual_seed(0)
    return _calibrated(nn.Sequential(Level(3, 32, 3), nn.Conv2d(32, 2, 1)), 128)


def _lstm() -> Any:
    import torch

    torch.manual_seed(0)
    return torch.nn.LSTM(128, 256, num_layers=2, bidirectional=True, batch_first=True)


HIDDEN = "last_hidden_state"
PIXELS = ("pixel_values",)
_minilm = _download("Xenova/all-MiniLM-L6-v2")
_bert_base = _pretrained("AutoModel", "google-bert/bert-base-uncased", BERT_INPUTS, HIDDEN)
_resnet50 = _timm("resnet50.a1_in1k")

MODELS = {
    model.name: model
    for model in (
        Model("resnet18", _image(), _timm("resnet18.a1_in1k")),
        Model("resnet34", _image(), _torchvision("resnet34")),
        Model("resnet50", _image(), _resnet50),
        Model("resnet50_batch8", _image(), _resnet50, batch=8),
        Model("mobilenet_v2", _image(), _torchvision("mobilenet_v2")),
        Model("efficientnet_b0", _image(), _torchvision("efficientnet_b0")),
        Model("minilm", _text(*BERT_INPUTS), _minilm, {"batch_size": 1, "sequence_length": TOKENS}),
        Model(
            "minilm_batch8",
            _text(*BERT_INPUTS),
            _minilm,
            {"batch_size": 8, "sequence_length": TOKENS},
            batch=8,
        ),
        Model("bert_base", _text(*BERT_INPUTS), _bert_base),
        Model("bert_base_96", _text(*BERT_INPUTS, tokens=96), _bert_base),
        Model(
            "distilgpt2",
            _text(*IDS_AND_MASK),
            _pretrained("AutoModelForCausalLM", "distilbert/distilgpt2", IDS_AND_MASK, "logits"),
        ),
        Model(
            "vit_base",
            _image(),
            _pretrained(
                "AutoModelForImageClassification", "google/vit-base-patch16-224", PIXELS, "logits"
            ),
        ),
        Model(
            "whisper_tiny_encoder",
            _normal("input_features", 80, 3000),
            _pretrained(
                "AutoModel", "openai/whisper-tiny", ("input_features",), HIDDEN, encoder=True
            ),
        ),
        Model(
            "detr_resnet50",
            _image(320),
            _pretrained(
                "AutoModelForObjectDetection",
                "facebook/detr-resnet-50",
                PIXELS,
                "logits",
                "pred_boxes",
            ),
        ),
        Model("small_llama", _text(*IDS_AND_MASK), _small_llama),
        Model("unet", _image(128), _unet, dynamo=False),
        Model("bilstm", _normal("features", 64, 128), _lstm, dynamo=False),
        Model(
            "ssdlite",
            _image(320),
            _torchvision("ssdlite320_mobilenet_v3_large", 320, weights_backbone=None),
            dynamo=False,
        ),
        Model("densenet121", _image(), _torchvision("densenet121"), dynamo=False),
        Model("squeezenet", _image(), _torchvision("squeezenet1_1"), dynamo=False),
        Model(
            "googlenet",
            _image(),
            _torchvision("googlenet", aux_logits=False, init_weights=True),
            dynamo=False,
        ),
        Model("convnext_tiny", _image(), _torchvision("convnext_tiny"), dynamo=False),
        Model("regnet_y_800mf", _image(), _torchvision("regnet_y_800mf"), dynamo=False),
        Model(
            "distilbert",
            _text(*IDS_AND_MASK),
            _pretrained("AutoModel", "distilbert/distilbert-base-uncased", IDS_AND_MASK, HIDDEN),
        ),
    )
}


def main() -> None:
    """Fetches the named models and prints how to name each to `hone`."""
    parser = argparse.ArgumentParser(description="Export or download models by name.")
    parser.add_argument("--folder", type=Path, required=True, help="where the files are kept")
    parser.add_argument("names", nargs="+", choices=MODELS, metavar="NAME", help=", ".join(MODELS))
    arguments = parser.parse_args()
    for name in arguments.names:
        print(MODELS[name].fetch(arguments.folder), *MODELS[name].flags(), flush=True)


if __name__ == "__main__":
    main()
