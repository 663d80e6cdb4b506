"""`data.source`: one declaration for each place that rows come from."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Source:
    """The keys that it names are those of the `data` section."""

    gather: str
    """(Data, work folder, the generation's earlier origin) -> Gathered, as `module:function`."""
    check: str | None = None
    """(Data). It raises the mistakes that can be named without the network."""
    located_by: tuple[str, ...] = ()
    """The keys that may say where it is. The first that is set counts."""
    if_unlocated: str | None = None
    """Refuses a recipe that sets none of them, in these words."""
    options: tuple[str, ...] = ()
    """Its other keys. Those of other sources have no effect with it."""
    download_keys: tuple[str, ...] = ()
    """For a download, the keys that decide its files. A generation downloads again only if one of them changes."""
    has_dreams: bool = False
    """Whether its files are laid out as mindX's dreams."""
    is_synthetic: bool = False


_DATA = "mindxtrain_assets.data"
_ON_DISK, _ROOT = f"{_DATA}.sources:gather", f"{_DATA}.sources:data_root"

SOURCES = {
    "hf": Source(
        gather=f"{_DATA}.hub_datasets:gather",
        located_by=("hf_id",),
        if_unlocated="needs data.hf_id. For files, set source: local and data.path.",
        options=("hf_config", "revision", "split", "streaming", "image_folder"),
        download_keys=("hf_id", "hf_config", "revision", "split", "max_samples", "image_folder"),
    ),
    "local": Source(
        gather=_ON_DISK, check=_ROOT, located_by=("path",), if_unlocated="needs data.path.", options=("image_folder",)
    ),
    "lighthouse": Source(
        gather=f"{_DATA}.ipfs_files:gather",
        check="mindxtrain_assets.clients.ipfs:locate",
        located_by=("cid", "path", "hf_id"),  # A 1.x recipe has no `cid` key.
        options=("gateway", "include_evolutions"),
        download_keys=("cid", "path", "hf_id", "include_evolutions"),
    ),
    "mindx_dreams": Source(
        gather=_ON_DISK,
        check=_ROOT,
        located_by=("path",),
        if_unlocated="needs data.path.",
        options=("include_evolutions",),
        has_dreams=True,
    ),
    "synthetic": Source(
        gather=f"{_DATA}.synthetic:gather", options=("include_evolutions",), has_dreams=True, is_synthetic=True
    ),
}
