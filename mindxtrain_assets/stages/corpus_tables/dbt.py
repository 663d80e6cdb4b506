"""dbt for the corpus, kept off the network. It runs in this process, so it starts and parses only once."""

import json
import shutil
from contextlib import chdir, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mindxtrain_assets.core.files import read_json, write_atomic
from mindxtrain_assets.core.hashing import digest_files, digest_json, digest_listing
from mindxtrain_assets.core.home import is_plain, user_cache
from mindxtrain_assets.pipeline.context import Context, External
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.pipeline.stage import ChecksFailed
from mindxtrain_assets.stages.corpus_tables import warehouse

PROJECT = Path(__file__).parents[2] / "dbt_corpus"
DBT_PROJECT = "the dbt project"
# Its stem names the catalog, which a parse writes into every model.
DATABASE = "corpus.duckdb"
_PARTIAL_PARSE = "partial_parse.msgpack"


@cache
def project_digest() -> str:
    return digest_listing(digest_files(PROJECT, "dbt_project.yml", "models", "tests"))


def invoke(arguments: list[str], folder: Path, variables: dict[str, Any], manifest: Any = None) -> Any:
    """Runs a dbt command on the database in `folder`, and writes nowhere else."""
    from dbt.adapters.base.impl import DEFAULT_BASE_BEHAVIOR_FLAGS
    from dbt.adapters.duckdb.connections import DuckDBConnectionManager
    from dbt.cli.main import dbtRunner

    options = {
        "project-dir": PROJECT,
        "profiles-dir": PROJECT,
        "target-path": folder / "target",
        "log-path": folder / "target",
        "log-level": "none",
        "log-level-file": "none",
        "vars": json.dumps({"database": str(folder / DATABASE), **variables}, ensure_ascii=False),
    }
    command = [*arguments, "--no-send-anonymous-usage-stats", *(f"--{name}={value}" for name, value in options.items())]
    flags = list(DEFAULT_BASE_BEHAVIOR_FLAGS)
    with chdir(Path.cwd()):  # dbt moves into the project.
        ended: Any = dbtRunner(manifest).invoke(command)
    # Each command appends the adapter's flags to this list, and every later one would walk the stack for each of them.
    DEFAULT_BASE_BEHAVIOR_FLAGS[:] = flags
    DuckDBConnectionManager.close_all_connections()
    if ended.exception and not isinstance(ended.exception, Exception):
        raise ended.exception  # dbt catches interrupts too.
    if not ended.success:
        faults = {r.node.name: str(r.message) for r in ended.result or () if r.status in ("error", "fail")}
        why = ended.exception or "; ".join(f"{name}: {message}" for name, message in faults.items())
        raise ChecksFailed(f"dbt {arguments[0]} failed: {why}", faults)
    return ended.result


@cache
def _parse() -> tuple[Any, bytes]:
    """The manifest, for dbt and as JSON. dbt's file for partial parsing is kept for every home, and saves 3 s.

    dbt works on a copy of it, as it does not write it whole, and parses again whenever a variable differs.
    """
    kept = user_cache() / f"dbt-{digest_json([str(PROJECT), project_digest()])[:32]}.msgpack"
    with TemporaryDirectory() as folder:
        (target := Path(folder, "target")).mkdir()
        with suppress(OSError):
            shutil.copyfile(kept, target / _PARTIAL_PARSE)
        manifest = invoke(["parse"], Path(folder), {"database": DATABASE})
        with suppress(OSError):  # A container may have nowhere to keep it.
            write_atomic(kept, (target / _PARTIAL_PARSE).read_bytes())
        return manifest, (target / "manifest.json").read_bytes()


def parsed_project(cache_folder: Path) -> dict[str, Any]:
    """The project's manifest. Parsing takes seconds, and the installed package may be read-only."""
    path = cache_folder / "dbt" / f"{digest_json([project_digest(), metadata.version('dbt-core')])}.json"
    if not path.exists():
        write_atomic(path, _parse()[1])
    return dict(read_json(path))


def fetch(_: Context) -> External[None]:
    return External({DBT_PROJECT: project_digest()})


def run(job: Job) -> Outcome:
    """Builds every model and runs every data test in a DuckDB file of its own, then writes each model as Parquet."""
    with TemporaryDirectory(dir=job.scratch if is_plain(job.scratch) else None) as scratch:
        warehouse.load_sources(job.input, database := Path(scratch, DATABASE))
        command = ["build", "--no-write-json", "--exclude-resource-type", "unit_test"]
        results = invoke(command, Path(scratch), warehouse.dbt_variables(job.recipe), _parse()[0])
        models = sorted(each.node.name for each in results if each.node.resource_type == "model")
        tests = {each.node.name: each.failures for each in results if each.node.resource_type == "test"}
        job.output.mkdir()
        return Outcome({"rows": warehouse.export_models(database, models, job.output), "failing_rows": tests})
