"""A file or folder on IPFS, read as it would be on this machine."""

from dataclasses import replace
from pathlib import Path

from mindxtrain_assets.clients.ipfs import download
from mindxtrain_assets.data.sources import Gathered, asked_for, find_files, source_kind, unread_files
from mindxtrain_assets.recipe.data import Data


def gather(data: Data, work: Path, _: object) -> Gathered:
    root = download(data, work)
    local = data.model_copy(update={"source": source_kind(root), "path": str(root)})
    prefix = f"ipfs/{root.name}/" if root.is_dir() else "ipfs/"
    files = [replace(file, name=prefix + file.name) for file in find_files(local, root)]
    return Gathered(files, unread_files(local, root), {"asked": asked_for(data), "pinned_to": root.name})
