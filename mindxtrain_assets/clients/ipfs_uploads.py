"""Pins a folder, as one tar file, on Lighthouse or any node with kubo's API."""

import os
import re
import tarfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from multiformats import CID

from mindxtrain_assets.clients.http import ServiceError, address_from, retried, secret_from, send
from mindxtrain_assets.clients.upload import Upload, check_audience
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.recipe.release import Lighthouse

HOSTED, TIMEOUT_SECONDS = "https://upload.lighthouse.storage", 600
_OF_ANOTHER_SERVICE = re.compile(r"(HF|HUGGING\w*|GITHUB|GH|AMD_DEV_CLOUD|VLLM|OPENAI|MINDXTRAIN|DAGSTER|AWS)_.*")


def write_tar(upload: Upload, path: Path) -> None:
    """Without times or owners, so that the same files have the same CID."""
    with tarfile.open(path, "w") as archive:
        for name, file in upload.files.items():
            member = tarfile.TarInfo(f"{path.stem}/{name}")
            member.size = file.stat().st_size
            with file.open("rb") as content:
                archive.addfile(member, content)


@dataclass(frozen=True)
class Node:
    address: str
    key: str = field(repr=False)

    def _add(self, path: Path) -> Any:
        with path.open("rb") as file:
            files = {"file": (path.name, file, "application/x-tar")}  # It is streamed from the disk.
            return send("POST", f"{self.address}/api/v0/add", self.key, TIMEOUT_SECONDS, files=files)

    def pin(self, upload: Upload, archive: Path) -> str:
        """`archive` is where to write the tar file. Whoever learns a CID can fetch it, from any node."""
        check_audience("IPFS", True, upload.may_be_public)
        write_tar(upload, archive)
        reply = retried(lambda: self._add(archive))
        try:
            CID.decode(cid := reply.get("Hash") or reply["cid"])
        except (AttributeError, KeyError, ValueError, IndexError, TypeError):
            raise ServiceError("the node's reply holds no CID") from None
        return f"cid://{cid}"


def configured_node(settings: Lighthouse) -> Node | None:
    """Lighthouse's key goes to Lighthouse, or to LIGHTHOUSE_BASE_URL, and not to another node that a recipe names."""
    if _OF_ANOTHER_SERVICE.fullmatch(variable := settings.api_key_env):
        raise InputError(f"publish.lighthouse.api_key_env: {variable} is another service's. Name the node's own key.")
    key, usual = secret_from(variable), os.environ.get("LIGHTHOUSE_BASE_URL", "").rstrip("/")
    if not (address := settings.url or usual or (key and HOSTED) or os.environ.get("IPFS_API_URL")):
        return None
    address = address_from("publish.lighthouse.url, LIGHTHOUSE_BASE_URL or IPFS_API_URL", address)
    parts = urlsplit(address)
    is_lighthouse = address == usual or (
        parts.scheme == "https" and str(parts.hostname).endswith(".lighthouse.storage")
    )
    return Node(address.removesuffix("/api/v0"), key if is_lighthouse or variable != Lighthouse().api_key_env else "")
