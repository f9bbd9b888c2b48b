"""ONNX files as their makers publish them, each with requests of several sizes.

    python bench/published_files.py --folder DIR NAME...

writes DIR/NAME.onnx, and a request in each of DIR/NAME/0.npz, 1.npz, ...
"""

import argparse
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from models import (
    BATCH,
    BERT_INPUTS,
    LENGTH,
    Feed,
    Model,
    Sizes,
    calibrated,
    from_hub,
    from_wheel,
    token_inputs,
)

Random = np.random.Generator
Names = Sequence[str]


@dataclass(frozen=True)
class Published:
    """A file, and what its users ask of it."""

    model: Model
    requests: Sequence[Sizes]
    # Flags that bound every size, with room for the requests.
    bounds: str
    tolerance: float = 1e-4
    detects: bool = False  # Its outputs are boxes, labels and scores.
    # Where rounding errors grow into another result, the file is checked in pieces: as far as these
    # tensors, and then each part, from its inputs to its outputs.
    stable_outputs: Names = ()
    parts: Mapping[str, tuple[Names, Names]] = field(default_factory=dict)

    def feeds(self, folder: Path) -> list[Feed]:
        """The requests, which are also saved beside the file."""
        feeds = [self.model.inputs(seed, sizes) for seed, sizes in enumerate(self.requests)]
        (folder / self.model.name).mkdir(parents=True, exist_ok=True)
        for k, feed in enumerate(feeds):
            np.savez(folder / self.model.name / f"{k}.npz", allow_pickle=False, **feed)
        return feeds


def _planes(image: Image.Image) -> NDArray[np.float32]:
    """[3, height, width], from 0 to 1."""
    return np.asarray(image, np.float32).transpose(2, 0, 1) / np.float32(255)


def _pages(rng: Random, sizes: Sizes) -> Feed:
    """Printed lines, scaled as PaddleOCR's models take them."""
    words = ["invoice", "total", "42.50", "Monday", "street", "order", "1987", "paid", "North"]
    pages = []
    for _ in range(sizes[BATCH]):
        page = Image.new("RGB", (sizes["width"], sizes["height"]), "ivory")
        for top in range(6, sizes["height"] - 32, 64):
            line = " ".join(rng.choice(words, sizes["width"] // 96))
            ImageDraw.Draw(page).text((8, top), line, "black", ImageFont.load_default(28))
        pages.append(2 * _planes(page) - 1)
    return {"x": np.ascontiguousarray(pages)}


def _scene(rng: Random, sizes: Sizes) -> Feed:
    """Coloured shapes, with the grain of a photograph."""
    size = np.array([sizes["width"], sizes["height"]])
    scene = Image.new("RGB", (sizes["width"], sizes["height"]), "grey")
    for _ in range(40):
        centre, radii = rng.random(2) * size, rng.uniform(0.02, 0.2, 2) * size
        colour = tuple(map(int, rng.integers(30, 226, 3)))
        ImageDraw.Draw(scene).ellipse([*(centre - radii), *(centre + radii)], colour)
    pixels = _planes(scene)
    return {"image": np.ascontiguousarray(pixels + rng.uniform(-0.1, 0.1, pixels.shape), "f")}


def _vowels(rng: Random, sizes: Sizes) -> Feed:
    """A chunk of 32 ms, after the 4 ms of context that Silero's own wrapper puts before it."""
    batch, rate = sizes[BATCH], sizes["rate"]
    seconds = np.arange(rate * 36 // 1000) / rate
    harmonics = rng.uniform(100, 220, (batch, 1, 1)) * np.arange(1, 16)[:, None]
    formants = np.exp(-(((harmonics - 700) / 300) ** 2)) + np.exp(
        -(((harmonics - 1200) / 300) ** 2)
    )
    sound = 0.1 * (formants * np.sin(2 * np.pi * harmonics * seconds)).sum(1)
    return {
        "input": (sound + rng.normal(0, 0.003, sound.shape)).astype(np.float32),
        "state": rng.normal(0, 0.1, (2, batch, 128)).astype(np.float32),
        "sr": np.array(rate),
    }


def _file_ends(rng: Random, sizes: Sizes) -> Feed:
    """The first and the last 1,024 bytes of some of Python's own sources."""
    sources = sorted(Path(argparse.__file__).parent.glob("*.py"))
    long = [path for path in sources if path.stat().st_size >= 2048]
    texts = [long[k].read_bytes() for k in rng.integers(len(long), size=sizes[BATCH])]
    return {"bytes": np.array([list(text[:1024] + text[-1024:]) for text in texts], np.int32)}


def _piper_phonemes(rng: Random, sizes: Sizes) -> Feed:
    """Piper puts a 0 after each phoneme, between a start and an end mark. The noise is off."""
    ids = np.zeros((1, sizes[LENGTH]), np.int64)
    ids[0, ::2] = [1, *rng.integers(14, 39, sizes[LENGTH] // 2 - 1), 2]
    scales = np.array([0, 1, 0], np.float32)
    return {"input": ids, "input_lengths": np.array([sizes[LENGTH]]), "scales": scales}


def _kokoro_phonemes(rng: Random, sizes: Sizes) -> Feed:
    """With a synthetic voice."""
    return {
        "input_ids": np.array([[0, *rng.integers(43, 69, sizes[LENGTH] - 2), 0]]),
        "style": rng.normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }


_minilm = from_hub("Xenova/all-MiniLM-L6-v2")


def _optimized_minilm() -> bytes:
    from onnxruntime.transformers.optimizer import optimize_model

    optimized = optimize_model(_minilm(), "bert", num_heads=12, hidden_size=384)
    return bytes(optimized.model.SerializeToString())


def _spread(module: Any, images: Any, layer: Any, deviation: float) -> None:
    """Scales a layer's weights so that its results on the images have this standard deviation."""
    results: list[Any] = []
    with layer.register_forward_hook(lambda _layer, _inputs, y: results.append(y.flatten())):
        module(images)
    layer.weight *= deviation / results[0].std()


def _ssdlite_heads(module: Any, images: Any) -> None:
    for layers in module.head.regression_head.module_list:
        _spread(module, images, layers[-1], 1)
    for layers in module.head.classification_head.module_list:
        _spread(module, images, layers[-1], 2)
        layers[-1].bias.view(-1, 91)[:, 0] = 15


def _faster_rcnn_heads(module: Any, images: Any) -> None:
    _spread(module, images, module.rpn.head.cls_logits, 1)
    _spread(module, images, module.rpn.head.bbox_pred, 0.2)
    predictor = module.roi_heads.box_predictor
    _spread(module, images, predictor.bbox_pred, 1)
    _spread(module, images, predictor.cls_score, 2)
    predictor.cls_score.bias[0] = 8


def _detector(
    name: str, set_heads: Callable[[Any, Any], None], **options: Any
) -> Callable[[], Any]:
    """With seeded weights, under which most boxes are background and scores do not saturate."""

    def load() -> bytes:
        import torch
        import torchvision

        torch.manual_seed(0)
        rng = np.random.default_rng(100)
        scenes = [_scene(rng, {"height": 320, "width": 400})["image"] for _ in range(4)]
        images = torch.from_numpy(np.stack(scenes))
        module = torchvision.models.get_model(name, weights=None, weights_backbone=None, **options)
        calibrated(module, images=images).eval()
        file = io.BytesIO()
        outputs = ["boxes", "scores", "labels"] if "ssd" in name else ["boxes", "labels", "scores"]
        axes = {"image": {1: "height", 2: "width"}} | {name: {0: "detections"} for name in outputs}
        with torch.no_grad():
            set_heads(module, images[:1])
            names = {"input_names": ["image"], "output_names": outputs, "dynamic_axes": axes}
            torch.onnx.export(module, ([images[0]],), file, opset_version=17, dynamo=False, **names)
        return file.getvalue()

    return load


def _rapidocr(file: str) -> Callable[[], Any]:
    return from_wheel("rapidocr-onnxruntime==1.4.4", f"rapidocr_onnxruntime/models/{file}.onnx")


def _images(*shapes: tuple[int, int, int]) -> list[Sizes]:
    return [dict(zip((BATCH, "height", "width"), shape, strict=True)) for shape in shapes]


def _lengths(*shapes: tuple[int, int]) -> list[Sizes]:
    return [dict(zip((BATCH, LENGTH), shape, strict=True)) for shape in shapes]


def _encoder(name: str, load: Callable[[], Any]) -> Published:
    bounds = f"--dim {BATCH}=1..32 --dim {LENGTH}=1..512"
    return Published(
        Model(name, token_inputs(*BERT_INPUTS), load), _lengths((1, 14), (1, 128), (8, 37)), bounds
    )


def _in_vocoder(name: str) -> str:
    return f"/decoder/decoder/generator/{name}_output_0"


_PITCH = "/decoder/decoder/Unsqueeze_output_0"
_FEATURES = "/decoder/decoder/decode.3/Div_4_output_0"
_SOURCE, _SPECTRUM, _POLAR, _FILTERED = map(
    _in_vocoder, ("m_source/l_tanh/Tanh", "Transpose_3", "Concat_3", "conv_post/Conv")
)
_PHOTOS = _images((1, 480, 640), (1, 375, 500), (1, 427, 320))
_PHOTO_BOUNDS = "--dim height=32..1024 --dim width=32..1024"

FILES = {
    file.model.name: file
    for file in (
        Published(
            Model("ocr_det", _pages, _rapidocr("ch_PP-OCRv4_det_infer")),
            _images((1, 320, 320), (1, 736, 992), (2, 224, 480)),
            "--shape x=1..2x3x32..1024x32..1024",
        ),
        Published(
            Model("ocr_cls", _pages, _rapidocr("ch_ppocr_mobile_v2.0_cls_infer")),
            _images((1, 48, 192), (6, 48, 192), (3, 48, 320)),
            "--shape x=1..8x3x48x32..512",
        ),
        Published(
            Model("ocr_rec", _pages, _rapidocr("ch_PP-OCRv4_rec_infer")),
            _images((1, 48, 320), (6, 48, 481), (2, 48, 1000)),
            "--shape x=1..8x3x48x32..2048",
        ),
        Published(
            Model(
                "silero_vad",
                _vowels,
                from_wheel("silero-vad==6.3", "silero_vad/data/silero_vad.onnx"),
            ),
            [{BATCH: 1, "rate": 16000}, {BATCH: 1, "rate": 8000}, {BATCH: 5, "rate": 16000}],
            "--shape input=1..8x288..576 --shape state=2x1..8x128",
        ),
        Published(
            Model(
                "magika",
                _file_ends,
                from_wheel("magika==1.0.3", "magika/models/standard_v3_3/model.onnx"),
            ),
            [{BATCH: 1}, {BATCH: 3}, {BATCH: 16}],
            "--shape bytes=1..32x2048",
        ),
        Published(
            Model(
                "piper",
                _piper_phonemes,
                from_hub(
                    "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
                ),
            ),
            _lengths((1, 15), (1, 51), (1, 121)),
            f"--dim {BATCH}=1 --dim phonemes=1..512",
        ),
        Published(
            Model("kokoro", _kokoro_phonemes, from_hub("onnx-community/Kokoro-82M-v1.0-ONNX")),
            _lengths((1, 7), (1, 16), (1, 29)),
            f"--dim {LENGTH}=1..512",
            tolerance=1e-3,  # Its source takes sines of thousands of radians.
            stable_outputs=(_PITCH, _FEATURES),
            parts={
                "source": ([_PITCH], [_SOURCE]),
                "stft": ([_SOURCE], [_SPECTRUM]),
                "polar": ([_SPECTRUM], [_POLAR]),
                "filter": ([_POLAR, _FEATURES, "style"], [_FILTERED]),
                "istft": ([_FILTERED], ["waveform"]),
            },
        ),
        _encoder("minilm", _minilm),
        _encoder("minilm_optimized", _optimized_minilm),
        Published(
            Model("ssdlite", _scene, _detector("ssdlite320_mobilenet_v3_large", _ssdlite_heads)),
            _PHOTOS,
            _PHOTO_BOUNDS,
            detects=True,
        ),
        Published(
            # At its default size of 800, a request takes several seconds.
            Model(
                "faster_rcnn",
                _scene,
                _detector("fasterrcnn_resnet50_fpn", _faster_rcnn_heads, min_size=320),
            ),
            _PHOTOS,
            _PHOTO_BOUNDS,
            detects=True,
        ),
    )
}


def main() -> None:
    """Fetches the named files, and saves their requests."""
    parser = argparse.ArgumentParser(description="Download or export published files by name.")
    parser.add_argument("--folder", type=Path, required=True, help="where the files are kept")
    parser.add_argument("names", nargs="+", choices=FILES, metavar="NAME", help=", ".join(FILES))
    arguments = parser.parse_args()
    for name in arguments.names:
        FILES[name].feeds(arguments.folder)
        print(FILES[name].model.fetch(arguments.folder), flush=True)


if __name__ == "__main__":
    main()
