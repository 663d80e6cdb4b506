"""Where on this machine a base model or a source was last seen. These are hints: whoever uses one checks it."""

from contextlib import suppress
from pathlib import Path

from mindxtrain_assets.core.files import read_json, write_json


def _file(home: Path, key: str) -> Path:
    return home / "cache" / "places" / f"{key}.json"


def recall(home: Path, key: str) -> list[Path]:
    """Newest first."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return [Path(place) for place in read_json(_file(home, key))["places"]]
    return []


def remember(home: Path, key: str, place: Path) -> None:
    known = recall(home, key)
    if known[:1] != [place] and (home / "runs").is_dir():
        with suppress(OSError, UnicodeError):  # A read-only home does without.
            places = list(map(str, dict.fromkeys([place, *known])))
            write_json(_file(home, key), {"schema_version": "1", "places": places})
