"""Requests made of real sentences and photographs, which come with Python and scikit-image."""

import functools
import io
import re
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from models import Feed, from_hub, from_wheel

# Calibration sees one half of each kind, and tests the other.
_PHOTOS = {
    False: ["astronaut.png", "coffee.png", "ihc.png", "motorcycle_left.png", "grass.png"],
    True: ["chelsea.png", "rocket.jpg", "camera.png", "coins.png", "brick.png"],
}
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def sentences(count: int, *, unseen: bool) -> list[str]:
    """From Python's manual. Half of the unseen ones are from licences, which read unlike it."""

    def of_text(text: str) -> list[str]:
        found = re.findall(r"[A-Z][a-z][A-Za-z ,'-]{20,300}\.", " ".join(text.split()))
        return list(np.random.default_rng(0).permutation(sorted(set(found))))

    manual = of_text(" ".join(topics.values()))
    if not unseen:
        return manual[:count]
    licences = sorted(Path("/usr/share/common-licenses").iterdir())
    legal = of_text(" ".join(file.read_text() for file in licences))[: count // 2]
    return legal + manual[len(legal) - count :]


def tokens(repository: str, count: int, *, unseen: bool) -> list[Feed]:
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(from_hub(repository, "tokenizer.json")()).compile()
    ids = [
        np.array([tokenizer.encode(text, padding=None).ids])
        for text in sentences(count, unseen=unseen)
    ]
    return [
        {"input_ids": x, "attention_mask": np.ones_like(x), "token_type_ids": np.zeros_like(x)}
        for x in ids
    ]


@functools.cache
def _photo(name: str) -> Image.Image:
    contents = from_wheel("scikit-image==0.26.0", f"skimage/data/{name}")()
    return Image.open(io.BytesIO(contents)).convert("RGB")


def crops(count: int, *, unseen: bool) -> list[Feed]:
    """Random squares, as ImageNet's classifiers take them."""
    random = np.random.default_rng(0)
    feeds: list[Feed] = []
    for k in range(count):
        photo = _photo(_PHOTOS[unseen][k % len(_PHOTOS[unseen])])
        side = int(min(photo.size) * random.uniform(0.5, 1))
        left, top = (int(random.integers(0, extent - side + 1)) for extent in photo.size)
        square = photo.resize((224, 224), box=(left, top, left + side, top + side))
        pixels = (np.asarray(square) / 255 - _IMAGENET_MEAN) / _IMAGENET_DEVIATION
        feeds.append({"pixel_values": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], "f")})
    return feeds


def printed_lines(count: int, *, unseen: bool) -> list[Feed]:
    """The starts of sentences, with the grain of a scan, as PaddleOCR's recogniser takes them."""
    random = np.random.default_rng(int(unseen))
    feeds: list[Feed] = []
    for text in sentences(count, unseen=unseen):
        font = ImageFont.load_default(int(random.integers(24, 36)))
        line = Image.new("RGB", (int(font.getlength(text[:32])) + 16, 48), "ivory")
        ImageDraw.Draw(line).text((8, 4), text[:32], "black", font)
        pixels = np.asarray(line).transpose(2, 0, 1)[None] / 127.5 - 1
        feeds.append(
            {"x": np.ascontiguousarray(pixels + random.normal(0, 0.05, pixels.shape), "f")}
        )
    return feeds
