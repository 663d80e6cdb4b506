"""Pins a folder, as one tar file, on Lighthouse or any node with kubo's API."""

import os
import tarfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from multiformats import CID
from requests_toolbelt import MultipartEncoder

from mindxtrain_assets.core.hashing import walk_files
from mindxtrain_assets.recipe.release import Lighthouse
from mindxtrain_assets.resources.http import ServiceError, address_from, retried, secret_from, send

HOSTED, TIMEOUT_SECONDS = "https://node.lighthouse.storage", 600


def write_tar(folder: Path, path: Path) -> None:
    """Without times or owners, so that the same files have the same CID."""
    with tarfile.open(path, "w") as archive:
        for file in sorted(walk_files(folder)):
            member = tarfile.TarInfo(file.relative_to(folder.parent).as_posix())
            member.size = file.stat().st_size
            with file.open("rb") as content:
                archive.addfile(member, content)


@dataclass(frozen=True)
class Node:
    address: str
    key: str = field(repr=False)

    def _add(self, path: Path) -> Any:
        with path.open("rb") as file:
            body = MultipartEncoder({"file": (path.name, file, "application/x-tar")})
            headers = {"Content-Type": body.content_type}
            return send("POST", f"{self.address}/api/v0/add", self.key, TIMEOUT_SECONDS, data=body, headers=headers)

    def pin(self, folder: Path) -> str:
        write_tar(folder, archive := folder.with_name(f"{folder.name}.tar"))
        reply = retried(lambda: self._add(archive))
        try:
            CID.decode(cid := reply.get("Hash") or reply["cid"])
        except (AttributeError, KeyError, ValueError, IndexError, TypeError):
            raise ServiceError("the node's reply holds no CID") from None
        return f"cid://{cid}"


def configured_node(settings: Lighthouse) -> Node | None:
    key = secret_from(settings.api_key_env)
    address = settings.url or os.environ.get("LIGHTHOUSE_BASE_URL") or (key and HOSTED)
    if not address:
        return None
    return Node(address_from("publish.lighthouse.url, or LIGHTHOUSE_BASE_URL,", address), key)
