"""Images in rows. They are held in the row as data URIs, so that its id covers them and a purge erases them."""

import base64
from contextlib import suppress
from pathlib import Path
from typing import Any

from mindxtrain_assets.data.conversation import IMAGE, BadRow, Message

_KEYS = ("image_url", "url", "image", "images", "path")
_PREFIX = "data:image;base64,"
_FIX = "Give it as a base64 data URI, or name a file in data.image_folder"


def to_uri(data: bytes) -> str:
    return _PREFIX + base64.b64encode(data).decode()


def from_uri(uri: str) -> bytes:
    return base64.b64decode(uri.partition(",")[2], validate=True)


def is_image_part(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in ("image", "image_url")


def image_of(value: Any) -> str | None:
    """The image in one spelling, whatever media type it claims. None for a part that only marks a place."""
    while isinstance(value, dict):
        value = next((value[key] for key in ("bytes", *_KEYS) if value.get(key)), None)
    if value is None:
        return None
    with suppress(ValueError):
        data = from_uri(value) if isinstance(value, str) and value.startswith("data:") else value
        if data and isinstance(data, bytes):
            return to_uri(data)
    raise BadRow(f"an image is not in the row, and nothing is fetched. {_FIX}")


def attach_images(messages: list[Message], given: Any) -> bool:
    """Deals a row's images out to the places that its messages mark. Says whether there was any."""
    has_parts = any("images" in message for message in messages)
    if not has_parts and not (given and any(IMAGE in message["content"] for message in messages)):
        return False
    waiting = [image_of(image) for image in (given if isinstance(given, list) else filter(None, [given]))]
    for message in messages:
        marks = message["content"].count(IMAGE)
        own = message.pop("images", [None] * marks)
        images = [image or (waiting.pop(0) if waiting else None) for image in own]
        if len(images) != marks or None in images:
            raise BadRow(f"marks more images than it has. {_FIX}")
        if images and message["role"] != "user":
            raise BadRow("has an image outside a user's turn")
        if images:
            message["images"] = images
    if waiting:
        raise BadRow(f"has more images than {IMAGE} marks; add a mark for each")
    return True


def with_files_inline(value: Any, folder: Path, is_image: bool = False) -> Any:
    """A row with the files of `folder` in place of their names. Other names stay, and set the row aside."""
    if isinstance(value, dict):
        return {key: with_files_inline(inner, folder, key in _KEYS) for key, inner in value.items()}
    if isinstance(value, list):
        return [with_files_inline(inner, folder, is_image) for inner in value]
    if is_image and isinstance(value, str) and not value.startswith("data:"):
        with suppress(OSError, ValueError):
            if (path := (folder / value).resolve()).is_relative_to(folder.resolve()) and path.is_file():
                return to_uri(path.read_bytes())
    return value
