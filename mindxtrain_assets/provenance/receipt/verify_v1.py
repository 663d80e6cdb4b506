"""Verifies a run that mindxtrain 1.x wrote."""

from pathlib import Path

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.hashing import digest_file, digest_files, digest_listing, irregular_entries
from mindxtrain_assets.provenance.receipt.findings import Findings
from mindxtrain_assets.provenance.receipt.manifest import HASHED_PATHS, Manifest
from mindxtrain_assets.recipe.load import load_recipe


def _names_run(path: Path, run_id: str) -> bool:
    try:
        return load_recipe(path).meta.run_name == run_id
    except InputError:
        return False


def _recipe_file(run: Path, manifest: Manifest, given: Path | None) -> Path | None:
    """The snapshot, else the file given, else this run's recipe in the folder that holds `out/runs`."""
    if (snapshot := run / HASHED_PATHS["config_yaml"]).is_file():
        return snapshot
    if given or (run.parent.name, run.parent.parent.name) != ("runs", "out"):
        return given
    nearby = sorted(path for ending in ("yaml", "yml") for path in run.parents[2].glob(f"*.{ending}") if path.is_file())
    same = (path for path in nearby if digest_file(path) == manifest.blake3.config_yaml)
    return next(same, None) or next((path for path in nearby if _names_run(path, manifest.run_id)), None)


def _check_shards(run: Path, findings: Findings) -> bool:
    try:
        shards = [
            (s["path"], s["blake3"])
            for s in read_json(run / HASHED_PATHS["dataset"])["shards"]
            if "path" in s and "blake3" in s
        ]
    except (ValueError, KeyError, TypeError):
        findings.notes.append("dataset_manifest.json lists no shards, so none was checked.")
        return True
    before = len(findings.problems())
    for name, digest in shards:
        # 1.x does not record the shard folder: it is the run's, or the default of `dataset prep`.
        folders = (run, run.parent.parent / "dataset")
        inside = isinstance(name, str) and not Path(name).is_absolute() and ".." not in Path(name).parts
        path = next((folder / name for folder in folders if inside and (folder / name).is_file()), None)
        if path is None:
            findings.missing.append(str(name))
        elif digest_file(path) != digest:
            findings.changed.append(name)
        findings.files_checked += path is not None
    return len(findings.problems()) == before


def verify_v1(run: Path, manifest: Manifest, config: Path | None) -> Findings:
    findings = Findings()
    recipe = _recipe_file(run, manifest, config)
    for key, name in HASHED_PATHS.items():
        expected, path = getattr(manifest.blake3, key), recipe if key == "config_yaml" else run / name
        if path is None:
            findings.checks[key] = None
            findings.notes.append("The recipe was not checked: the run has no snapshot. Pass --config RECIPE.")
        elif not expected:
            findings.checks[key] = True
        elif not path.exists():
            if key == "checkpoint":
                raise InputError(f"missing: {path}. A manifest is verified beside its checkpoint folder.")
            findings.checks[key] = False
            findings.missing.append(name)
        else:
            files = digest_files(path) if path.is_dir() else {}
            findings.added += irregular_entries(run, name) if path.is_dir() and not path.is_symlink() else []
            findings.files_checked += len(files) or 1
            findings.checks[key] = (digest_listing(files) if path.is_dir() else digest_file(path)) == expected
            if not findings.checks[key]:
                whole = "/ (1.x hashed the folder as a whole, so the file cannot be named)" * path.is_dir()
                findings.changed.append(f"{path.relative_to(run) if path.is_relative_to(run) else path}{whole}")
    if manifest.blake3.dataset and findings.checks["dataset"]:
        findings.checks["dataset"] = _check_shards(run, findings)
    if manifest.blake3.attempt_diff:
        findings.notes.append("attempt_diff was not checked: 1.x does not store what it covers.")
    return findings
