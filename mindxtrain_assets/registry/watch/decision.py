"""One tick: the name of the generation that the watched rows call for, or why there is none."""

from pathlib import Path
from typing import Literal

from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.core.text import duration
from mindxtrain_assets.data.conversation import corpus_hash
from mindxtrain_assets.data.sources import refuse_future, written_at
from mindxtrain_assets.pipeline.parentage import last_of_each_method
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.registry.audit.rows import fates
from mindxtrain_assets.registry.watch.row_index import StillReading, row_ids
from mindxtrain_assets.registry.watch.scan import Scan, scan


class Cursor(Frozen):
    """What the last tick saw. Losing it costs time, and never repeats a generation."""

    schema_version: Literal["1"] = "1"
    fingerprint: str = ""
    since: float = 0
    restless_since: float | None = None
    """When the files began to change, if they have not been counted since."""
    counted_for: str = ""
    new_rows: int = 0
    generation: str = ""


def _name(recipe: Recipe, found: Scan, rows: set[str]) -> str:
    """The same rows and recipe give the same name, which is what rules out repeats."""
    settings = recipe.model_dump(mode="json", exclude={"watch": True, "data": {"path"}})
    newest = written_at(max((path.rpartition("/")[2] for path in found.stamps), key=lambda n: (n[:8].isdigit(), n)))
    start = recipe.meta.run_name[:40].rstrip(".") + (f"-{newest:%Y%m%d-%H%M}" if newest else "")
    return f"{start}-{digest_json([corpus_hash(rows), settings])[:8]}"


def _read_by(champion: RunFolder) -> set[str]:
    """After a change of method, the watched files were last read by an ancestor."""
    return champion.learned().row_ids | {line["row_id"] for run in last_of_each_method(champion) for line in fates(run)}


def decide(home: Path, recipe: Recipe, cursor: Cursor, now: float) -> tuple[Cursor, str | None]:
    """The next cursor, and the reason to skip. Without a reason, the cursor names the generation."""
    found, settings = scan(recipe.data), recipe.watch
    if not found.stamps:
        return cursor, f"{recipe.data.path} holds no dreams yet."
    refuse_future(found.stamps)
    if found.fingerprint != cursor.fingerprint:
        # A file server's clock may be ahead of ours.
        cursor = Cursor(
            fingerprint=found.fingerprint,
            since=min(now, found.last_change),
            restless_since=cursor.restless_since or now,
        )
    longest = max(settings.max_wait_seconds, settings.quiet_seconds)
    if (
        wait := min(cursor.since + settings.quiet_seconds, (cursor.restless_since or cursor.since) + longest) - now
    ) > 0:
        return cursor, f"Files changed {duration(now - cursor.since)} ago; waiting {duration(wait)} more for quiet."

    registry = Registry(home).read()
    champion, line = registry.champion_for(recipe), registry.line_of(registry.project_followed(recipe))
    if (counted_for := digest_json([len(registry.entries), recipe.snapshot()])) != cursor.counted_for:
        try:
            rows = row_ids(home, found, registry.tombstones, recipe.data.fields)
        except StillReading as progress:
            return cursor, str(progress)
        new = rows - _read_by(champion) if champion else rows
        counted = {"counted_for": counted_for, "new_rows": len(new), "generation": _name(recipe, found, rows)}
        cursor = cursor.model_copy(update=counted | {"restless_since": None, "since": min(cursor.since, now - longest)})
    if canary := registry.canary(recipe.meta.project):
        return cursor, f"{canary.generation} is a canary. The gateway decides on it, and then the next one is made."

    is_tainted = bool(line) and line[-1].generation != (champion and champion.name)
    if cursor.new_rows < (1 if is_tainted else settings.min_new_rows):
        since = f" since {champion.name}" if champion else ""
        return cursor, f"{cursor.new_rows} new distinct rows{since}; watch.min_new_rows is {settings.min_new_rows}."
    return cursor, None
