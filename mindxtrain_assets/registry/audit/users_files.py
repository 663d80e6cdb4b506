"""Which files of a user's stages a purge takes. Their format is unknown, so it goes by what each stage read."""

from pathlib import Path

from mindxtrain_assets.core.errors import InputError, MismatchError
from mindxtrain_assets.provenance.artifacts import BASE_MODEL, PARENT, RECIPE, RECORDED, RECORDS, TOMBSTONES
from mindxtrain_assets.provenance.record import Record, read_record

_WITHOUT_ROWS = {artifact.name for artifact in (RECIPE, BASE_MODEL, TOMBSTONES, PARENT)}


def _record(folder: Path, asset: str) -> Record | None:
    try:
        return read_record(folder, asset)
    except InputError as error:  # The purge reports a MismatchError and goes on to the other generations.
        raise MismatchError(str(error)) from None


def _users_records(folder: Path) -> dict[str, Record]:
    names = sorted({path.stem for path in folder.glob(f"{RECORDS}/[!.]*.json")} - RECORDED.keys())
    return {name: record for name in names if (record := _record(folder, name))}


def asset_of(folder: Path, file: str) -> str:
    """The asset to which a file of a run folder belongs."""
    return next(name for name, each in (RECORDED | _users_records(folder)).items() if file.split("/")[0] in each.paths)


def users_files_from(folder: Path, holders: set[str]) -> list[str]:
    """Those made from these assets, at any depth, or from inputs that are no longer there to be searched."""
    records, doomed = _users_records(folder), set[str]()

    def may_hold_it(asset: str, digest: str) -> bool:
        is_gone = asset not in _WITHOUT_ROWS and digest != getattr(_record(folder, asset), "digest", None)
        return is_gone or asset in holders or asset in doomed

    for _ in records:
        doomed |= {
            name for name, r in records.items() if any(may_hold_it(*each) for each in r.cache_key.inputs.items())
        }
    return [file for name in sorted(doomed) for file in records[name].files if (folder / file).exists()]
