"""Downloads a file or folder from Lighthouse or any IPFS gateway. Each block is checked against its CID."""

import os
import tarfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx2
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from multiformats import CID

from mindxtrain_assets.clients.http import (
    ServiceError,
    address_from,
    client_for,
    reaching,
    refusal,
    retried,
    secret_from,
)
from mindxtrain_assets.core.errors import InputError, MismatchError, first_line
from mindxtrain_assets.core.text import is_http_address
from mindxtrain_assets.recipe.data import Data

TOKEN_VARIABLE, TOKEN_ADDRESS = "MINDXTRAIN_GATEWAY_TOKEN", "MINDXTRAIN_GATEWAY_URL"
TIMEOUT_SECONDS, MAX_BLOCK_BYTES = 120, 4 << 20
# UnixFS node types.
_RAW, _FOLDER, _FILE, _SHARD = 0, 1, 2, 5


class Node(NamedTuple):
    kind: int
    data: bytes
    links: list[tuple[str, CID]]
    prefix: int = 0
    """In a sharded folder, how many characters of a link's name are its bucket."""


def locate(data: Data) -> tuple[CID, str]:
    if not data.content_id:
        raise InputError("data.cid: source lighthouse needs the CID of a file or folder. Add it.")
    try:
        cid = CID.decode(data.content_id)
    except (ValueError, KeyError, IndexError, TypeError):
        raise InputError(
            f"data.cid: {data.content_id[:80]!r} is not a CID. One begins with Qm or baf, and has no path."
        ) from None
    if not is_http_address(data.gateway or ""):
        raise InputError("data.gateway: name the gateway to download from, such as https://gateway.lighthouse.storage.")
    return cid, str(data.gateway).rstrip("/").removesuffix("/ipfs")


def _fields(message: bytes) -> dict[int, list[Any]]:
    """A protobuf message by field number, which spares compiled schemas for three small ones."""
    fields = defaultdict(list)
    for field in UnknownFieldSet(Empty.FromString(message)):
        fields[field.field_number].append(field.data)
    return fields


def to_node(cid: CID, block: bytes) -> Node:
    if cid.codec.name == "raw":
        return Node(_RAW, block, [])
    try:
        node = _fields(block)
        unixfs, links = _fields(node[1][0]), [_fields(link) for link in node[2]]
        named = [(os.fsdecode(b"".join(link[2])), CID.decode(link[1][0])) for link in links]
        if cid.codec.name == "dag-pb" and (kind := unixfs[1][0]) in (_RAW, _FOLDER, _FILE, _SHARD):
            return Node(kind, b"".join(unixfs[2]), named, len(f"{unixfs[6][0] - 1:X}") if kind == _SHARD else 0)
    except (DecodeError, IndexError, KeyError, TypeError, ValueError):
        pass
    raise InputError(f"data.cid: {cid} is neither a file nor a folder. Give the CID that the upload returned.")


def _token_for(address: str) -> str:
    """Anyone may have written the recipe, so the environment says which gateway the token is for."""
    own = os.environ.get(TOKEN_ADDRESS, "").strip()
    is_meant = own and urlsplit(address_from(TOKEN_ADDRESS, own).lower())[:2] == urlsplit(address.lower())[:2]
    return secret_from(TOKEN_VARIABLE) if is_meant else ""


@dataclass(frozen=True)
class Gateway:
    address: str
    client: httpx2.Client

    def _block(self, cid: CID) -> bytes:
        url, block = f"{self.address}/ipfs/{cid.set(base='base32', version=1)}?format=raw", b""
        with reaching(url), self.client.stream("GET", url, follow_redirects=True) as reply:
            if reply.status_code != 200:
                raise refusal(
                    f"{self.address} answered HTTP {reply.status_code} for {cid}", reply.status_code, reply.headers
                )
            for piece in reply.iter_bytes(1 << 18):
                if len(block := block + piece) > MAX_BLOCK_BYTES:
                    break
        return block

    def _get(self, cid: CID) -> bytes:
        try:
            return retried(lambda: self._block(cid))
        except ServiceError as error:
            fix = "Check data.cid" if error.status else "Check data.gateway and the network"
            if error.status in (401, 402, 403):
                fix = f"Set {TOKEN_VARIABLE}, and {TOKEN_ADDRESS} to this gateway"
            raise InputError(f"{error}. {fix}, or use another gateway.") from None

    def node(self, cid: CID) -> Node:
        if cid.hashfun.name == "identity":
            return to_node(cid, cid.raw_digest)
        block = self._get(cid)
        try:
            is_genuine = cid.hashfun.digest(block, size=len(cid.raw_digest)) == cid.digest
        except (KeyError, ValueError, ImportError):
            raise InputError(
                f"data.cid: {cid} is hashed with {cid.hashfun.name}. Add the files with sha2-256."
            ) from None
        if not is_genuine:
            raise MismatchError(
                f"What {self.address} sent for {cid} does not have that CID. Use a gateway that serves ?format=raw."
            )
        return to_node(cid, block)

    def _content(self, node: Node) -> Iterator[bytes]:
        yield node.data
        for _, child in node.links:
            yield from self._content(self.node(child))

    def save(self, node: Node, path: Path) -> None:
        if node.kind in (_RAW, _FILE):
            with path.open("xb") as file:
                return file.writelines(self._content(node))
        path.mkdir(exist_ok=True)
        for link, child in node.links:
            name = link[node.prefix :]
            if name in (".", "..") or "/" in name or "\0" in name or not (name or node.kind == _SHARD):
                raise InputError(f"data.cid: the folder holds {name!a}, which cannot name a file. Upload it again.")
            self.save(self.node(child), path / name)


def _unpack(path: Path) -> None:
    """mindxtrain 1.x uploads a folder as one tar file."""
    archive = path.rename(path.with_suffix(".tar"))
    try:
        with tarfile.open(archive, "r:") as members:
            members.extractall(path, filter="data")
    except tarfile.TarError as error:
        raise InputError(f"data.cid: the tar file cannot be unpacked: {first_line(error)}. Upload it again.") from None


def download(data: Data, folder: Path) -> Path:
    cid, address = locate(data)
    path, token = folder / str(cid), _token_for(address)
    headers = {"Accept": "application/vnd.ipld.raw"} | ({"Authorization": f"Bearer {token}"} if token else {})
    with client_for(address, TIMEOUT_SECONDS, headers=headers) as client:
        gateway = Gateway(address, client)
        gateway.save(gateway.node(cid), path)
    if path.is_file():
        with path.open("rb") as file:
            is_tar = file.read(265)[257:] in (tarfile.POSIX_MAGIC, tarfile.GNU_MAGIC)
        if is_tar:
            _unpack(path)
    return path
