"""The rows that are in a generation's weights and no longer in its source."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from mindxtrain_assets.core.errors import InputError, MindxtrainError
from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.hashing import digest_file
from mindxtrain_assets.data.corrections import Facts, ids_in_source, listed_rows
from mindxtrain_assets.data.parsed import FILES, ROWS
from mindxtrain_assets.data.reading.reader import read_rows
from mindxtrain_assets.data.sources import check_readable, data_root, source_paths
from mindxtrain_assets.pipeline.parentage import last_of_each_method
from mindxtrain_assets.pipeline.places import recall
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.recipe.data import Data


def source_now(run: RunFolder) -> Data:
    """Its recipe's `data`, with a path that holds from any working directory."""
    data, starts = run.recipe().data, [*recall(run.home, run.require("recipe").digest), run.home.parent]
    path = next(filter(Path.is_dir, starts)) / Path(str(data.path)).expanduser()
    return data.model_copy(update={"path": str(path)})


def _paths_now(run: RunFolder, files: list[Facts]) -> list[Path]:
    """A folder that is not there may be moved or unmounted, so that is an error and not an empty source."""
    path = Path(str((data := source_now(run)).path))
    if [file["file"] for file in files] == [path.name] and path.parent.is_dir() and not path.exists():
        return []
    return sorted(map(Path, source_paths(data, data_root(data))))


def _ids_by_file(run: RunFolder, as_read: bool) -> Iterator[set[str]]:
    """The files that it has read come first, since they need no parsing and most often settle the question."""
    rows, data = listed_rows(run.checked("dream_snapshot", f"snapshot/{ROWS}").parent), run.recipe().data
    if as_read or not data.is_on_disk or data.image_folder:
        yield ids_in_source(rows)
        return
    files = read_json(run.checked("dream_snapshot", f"snapshot/{FILES}"))["files"]
    rows_of, unknown = defaultdict(list), []
    for facts in rows:
        rows_of[facts["file"]].append(facts)
    name_of = {file["blake3"]: file["file"] for file in files}
    for path in _paths_now(run, files):
        check_readable(path)
        if name := name_of.get(digest_file(path)):
            yield ids_in_source(rows_of[name])
        else:
            unknown.append(path)
    for path in unknown:
        ids: set[str] = set()
        for read in read_rows(path, fields=data.fields):
            if read.stops_run:
                raise InputError(read.stop_message(path))
            ids |= read.ids
        yield ids


def departed_rows(run: RunFolder, as_read: bool = False) -> list[str]:
    """Against the source as it is now, or `as_read` by the generation. Each method of its line has its own source.

    A download, and rows that name image files, are always taken as read.
    """
    rows = run.learned().row_ids
    for reader in last_of_each_method(run) if rows else ():
        for ids in _ids_by_file(reader, as_read):
            rows -= ids
            if not rows:
                return []
    return sorted(rows)


def count_departed(run: RunFolder, as_read: bool = False) -> tuple[int | None, str | None]:
    """Their number, which is None if the source cannot be read, and what there is to say of it."""
    try:
        count = len(departed_rows(run, as_read))
    except (MindxtrainError, OSError) as error:
        return None, f"The rows of {run.name} could not be compared with its source. {error}"
    return count, about_departed(run.name, count) if count else None


def about_departed(generation: str, count: int) -> str:
    return (
        f"{count} rows are in the weights of {generation} but no longer in the source. "
        f"To forget them: mindxtrain audit forget --departed {generation}"
    )
