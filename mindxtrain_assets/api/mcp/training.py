"""The tools that check data and make generations, under the API's confinement and in its queue."""

import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from pydantic import Field

from mindxtrain_assets.api.confinement import confine
from mindxtrain_assets.api.jobs import POLL_SECONDS, JobQueue, shown_job
from mindxtrain_assets.api.mcp.marking import Result, as_data
from mindxtrain_assets.api.settings import Settings
from mindxtrain_assets.api.shapes import JobRequest
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.data.gather import gather
from mindxtrain_assets.data.sources import data_overrides
from mindxtrain_assets.graph.submissions import Submitted
from mindxtrain_assets.recipe.confined import confined_path
from mindxtrain_assets.recipe.load import DEFAULT_RECIPE, built_in_path, load_recipe, parse_recipe
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.stages.curation.check import DatasetCheck

SHOWN = 20
Data = Annotated[str, Field(description="A file or folder of rows, inside a folder that the operator gave as --root.")]
Overrides = Annotated[dict[str, Any] | None, Field(description='Recipe keys, such as {"train.schedule.epochs": 2}.')]


class Training:
    def __init__(self, settings: Settings, queue: Callable[[], JobQueue]) -> None:
        self.settings, self.queue = settings, queue

    def _recipe(self, name: str, text: str, data: str, overrides: dict[str, Any] | None) -> Recipe:
        roots = self.settings.roots
        changes = (data_overrides(confined_path("data", data, roots)) if data else {}) | (overrides or {})
        recipe = parse_recipe(text, "recipe_yaml", changes) if text else load_recipe(built_in_path(name), changes)
        return confine(recipe, roots)

    def _job(self, job_id: str) -> Submitted:
        if not (job := self.queue().submissions.get(job_id)):
            raise InputError("No job has that id. Give the job_id that start_generation returned.")
        return job

    def check_data(self, data: Data, recipe: str = DEFAULT_RECIPE, overrides: Overrides = None) -> Result:
        """Says how many rows of some files a generation would keep, and why not the rest. Stores nothing."""
        chosen = self._recipe(recipe, "", data, overrides)
        checked = DatasetCheck(chosen, knows_method=True)
        with TemporaryDirectory() as work:
            for _ in checked.kept_rows(gather(chosen.data, Path(work)).files):
                pass
        facts = checked.result()
        counts = {key: facts.pop(key) for key in ("rows_read", "rows_kept", "duplicates", "kinds", "corpus_hash")}
        return (
            counts
            | {"rows_rejected": len(facts["rejected"])}
            | as_data(facts | {"rejected": facts["rejected"][:SHOWN]})
        )

    def start_generation(
        self,
        recipe: Annotated[str, Field(description="A built-in name. recipe_yaml replaces it.")] = DEFAULT_RECIPE,
        recipe_yaml: str = "",
        data: Data = "",
        overrides: Overrides = None,
        name: str | None = None,
    ) -> Result:
        """Queues a generation, and returns at once with its job_id. Training takes minutes or hours."""
        if recipe_yaml or data or overrides:
            chosen = self._recipe(recipe, recipe_yaml, data, overrides)
            if chosen.gate.promote == "always" and "promote" not in self.settings.allowed:
                raise InputError("gate.promote: `always` needs a server that was started with --allow promote.")
            request = JobRequest(config_yaml=chosen.snapshot(), out_dir=name)
        else:
            request = JobRequest(recipe=recipe, out_dir=name)
        job, _ = self.queue().submit(request)
        return shown_job(job).model_dump(mode="json")

    def follow_generation(self, job_id: str, wait_seconds: Annotated[float, Field(ge=0, le=55)] = 0) -> Result:
        """A job's status and its last events. It waits up to `wait_seconds` for the job to end."""
        deadline = time.monotonic() + wait_seconds
        while not (job := self._job(job_id)).is_over and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        events = self.queue().submissions.events(job, None)[0]
        return shown_job(job).model_dump(mode="json") | as_data(events[-SHOWN:])

    def cancel_generation(self, job_id: str) -> Result:
        """Ends a job that waits or runs. `cancelled` is false if it was over already."""
        return {"job_id": job_id, "cancelled": self.queue().submissions.cancel(self._job(job_id))}
