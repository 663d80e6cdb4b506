"""Images for vision-language models that cut them into a grid of patches, as the Qwen-VL family does."""

import io
import shutil
from functools import cached_property
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError, first_line
from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.data.conversation import IMAGE, Message
from mindxtrain_assets.data.reading.images import from_uri

VISION_MODELS = ("qwen2_vl", "qwen2_5_vl", "qwen3_vl", "qwen3_vl_moe")


class BadImage(ValueError):
    """Why one row's image cannot be used."""


def with_parts(message: Message) -> Message:
    """A message with its images as content parts, as a server hands it to the chat template."""
    if "images" not in message:
        return message
    parts = [part for text in message["content"].split(IMAGE) for part in ({"type": "image"}, text)][1:]
    return message | {"content": [{"type": "text", "text": p} if isinstance(p, str) else p for p in parts if p]}


class ImageEncoder:
    """Turns a row's images into the pixels and tokens that the model in `folder` takes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config = read_json(folder / "config.json") if (folder / "config.json").exists() else {}

    @property
    def takes_images(self) -> bool:
        return self.config.get("model_type") in VISION_MODELS

    @cached_property
    def processor(self) -> Any:
        """Transformers' Pillow processor, which gives every machine the same pixels, with or without torchvision."""
        from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

        try:
            return Qwen2VLImageProcessorPil.from_pretrained(self.folder)
        except (OSError, ValueError) as error:
            raise InputError(f"model.name: {self.folder} has no image processor: {first_line(error)}") from None

    def save(self, folder: Path) -> None:
        for path in self.folder.glob("*preprocessor_config.json") if self.takes_images else ():
            shutil.copyfile(path, folder / path.name)

    def pixel_inputs(self, images: tuple[str, ...]) -> dict[str, Any]:
        """The model's `pixel_values` and `image_grid_thw`."""
        from PIL import Image

        if not self.takes_images:
            raise BadImage(f"it has an image, and only {', '.join(VISION_MODELS)} models train on those")
        processor = self.processor
        try:
            opened = [Image.open(io.BytesIO(from_uri(image))).convert("RGB") for image in images]
            return dict(processor(images=opened, return_tensors="pt"))
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            raise BadImage("an image is damaged, too large, too narrow or of an unknown format") from None

    def expand_image_tokens(self, tokens: list[int], images: tuple[str, ...]) -> list[int]:
        """Repeats the template's one token for an image, as the model takes one for each group of patches."""
        counts = (self.pixel_inputs(images)["image_grid_thw"].prod(-1) // self.processor.merge_size**2).tolist()
        mark = self.config["image_token_id"]
        if tokens.count(mark) != len(counts):
            raise BadImage("the chat template cannot render images")
        return [each for token in tokens for each in [token] * (counts.pop(0) if token == mark else 1)]
