"""dbt for the corpus, kept off the network."""

import io
import json
import shutil
import sysconfig
import tempfile
from contextlib import redirect_stdout
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from dagster_dbt import DbtCliResource
from packaging.version import Version

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.files import read_json, write_atomic
from mindxtrain_assets.core.hashing import digest_files, digest_json, digest_listing
from mindxtrain_assets.corpus import warehouse
from mindxtrain_assets.lineage.job import Job, Outcome

PROJECT = Path(__file__).parent.parent / "dbt_corpus"


@cache
def project_digest() -> str:
    return digest_listing(digest_files(PROJECT, "dbt_project.yml", "models", "tests"))


class CorpusDbt(DbtCliResource):
    """Builds `dbt_corpus` in a DuckDB file of the generation's own."""

    @cached_property
    def _cli_version(self) -> Version:
        """dagster-dbt would run `dbt --version`, which asks PyPI for the latest release."""
        return Version(metadata.version("dbt-core"))

    def _initialize_dbt_core_adapter(self, args: Any) -> Any:
        """It serves metadata that we do not ask for, and costs seconds."""

    def invoke(self, arguments: list[str], target: Path) -> None:
        with redirect_stdout(io.StringIO()):
            invocation = self.cli(arguments, target_path=target, raise_on_error=False).wait()
            error = invocation.get_error()
        if error:
            raise StageError(f"dbt {arguments[0]} failed: {error}")

    def parsed(self, cache_folder: Path) -> dict[str, Any]:
        """The project's manifest. Parsing takes seconds, and the installed package may be read-only."""
        path = cache_folder / "dbt" / f"{digest_json([project_digest(), str(self._cli_version)])}.json"
        if not path.exists():
            with tempfile.TemporaryDirectory() as target:
                self.invoke(["parse"], Path(target))
                write_atomic(path, Path(target, "manifest.json").read_bytes())
        return dict(read_json(path))

    def build(self, job: Job) -> Outcome:
        """The `corpus_tables` stage: every model and data test, then each model as Parquet."""
        database, target = job.scratch / "corpus.duckdb", job.scratch / "target"
        warehouse.load_sources(job.input, database)
        variables = json.dumps({"database": str(database), **warehouse.dbt_variables(job.recipe)}, ensure_ascii=False)
        self.invoke(["build", "--no-use-colors", "--exclude-resource-type", "unit_test", "--vars", variables], target)
        results = {result["unique_id"]: result for result in read_json(target / "run_results.json")["results"]}
        models = sorted(name.split(".")[2] for name in results if name.startswith("model."))
        job.output.mkdir()
        tests = {name.split(".")[2]: result["failures"] for name, result in results.items() if name.startswith("test.")}
        return Outcome({"rows": warehouse.export_models(database, models, job.output), "failing_rows": tests})


def corpus_dbt() -> CorpusDbt:
    """With the dbt of this environment, which need not be on PATH."""
    executable = shutil.which("dbt", path=sysconfig.get_path("scripts")) or "dbt"
    return CorpusDbt(project_dir=str(PROJECT), profiles_dir=str(PROJECT), dbt_executable=executable)
