"""/v1/training/jobs."""

import json
import os
import threading
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated

import anyio
from fastapi import APIRouter, Header, HTTPException, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from mindxtrain_assets.api import x402
from mindxtrain_assets.api.confinement import confine
from mindxtrain_assets.api.payment import PaymentGate
from mindxtrain_assets.api.settings import Settings
from mindxtrain_assets.api.shapes import Cancelled, Job, JobRequest, problems
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.text import suggest
from mindxtrain_assets.data.sources import data_root
from mindxtrain_assets.graph.submissions import Submissions, Submitted, new_job_id
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.artifacts import MANIFEST
from mindxtrain_assets.recipe.applicability import refuse_unsupported
from mindxtrain_assets.recipe.load import built_in_names, built_in_path, load_recipe, parse_recipe, revise
from mindxtrain_assets.recipe.schema import Recipe

REPLAYED, POLL_SECONDS, QUIET_POLLS = 200, 0.5, 30


def shown_job(job: Submitted) -> Job:
    return Job(
        job_id=job.job_id,
        status=job.status,
        out_dir=str(job.run.path),
        created_at=job.created_at,
        manifest_path=str(job.run.path / MANIFEST) if job.run.is_sealed else None,
        generation=job.run.name,
        dagster_run_id=job.run_id,
        **job.facts,
    )


class JobQueue:
    """Checks submitted jobs and queues them. It takes one at a time, so that the limit on its length holds."""

    def __init__(self, settings: Settings, submissions: Submissions) -> None:
        self.settings, self.submissions, self.turn = settings, submissions, threading.Lock()
        self.payments = PaymentGate.from_environment(settings.home)

    def _recipe(self, request: JobRequest) -> tuple[Recipe, str]:
        if sum(given is not None for given in (request.recipe, request.config_yaml, request.config)) != 1:
            raise InputError("Give exactly one of recipe, config_yaml and config.")
        if request.recipe is not None:
            if request.recipe not in (names := built_in_names()):
                raise HTTPException(404, f"No built-in recipe has that name.{suggest(request.recipe[:100], names)}")
            recipe = load_recipe(built_in_path(request.recipe))
            path = recipe.data.path and not recipe.data.is_remote and Path(recipe.data.path).expanduser().absolute()
            return revise(recipe, {"data.path": str(path)} if path else {}), request.recipe
        text = json.dumps(request.config, ensure_ascii=False) if request.config_yaml is None else request.config_yaml
        recipe = parse_recipe(text, "config" if request.config_yaml is None else "config_yaml")
        return confine(recipe, self.settings.roots), f"adhoc:{recipe.meta.run_name}"

    def _name(self, out_dir: str | None, recipe: Recipe, job_id: str) -> str:
        """A job never writes into a generation that exists."""
        if out_dir is None:
            return f"{recipe.meta.run_name[:40].rstrip('.')}-{job_id}"
        parent, name = os.path.split(os.path.normpath(out_dir))
        runs = self.settings.home / "runs"
        if "\0" in out_dir or (parent and os.path.realpath(parent) != os.path.realpath(runs)):
            raise InputError(f"out_dir: a job writes only to a new folder in {runs}. Name one, or leave it out.")
        run = RunFolder(self.settings.home, name)
        if os.path.lexists(run.path) or any(job.run == run for job in self.submissions.unfinished()):
            raise HTTPException(409, f"out_dir: the generation {name} exists. Name another.")
        return name

    def submit(
        self, request: JobRequest, payment: str | None = None, is_free: bool = False
    ) -> tuple[Submitted, dict[str, str]]:
        """The job, and the reply's headers. A payment is settled last, so that a refused request costs nothing."""
        (recipe, label), job_id = self._recipe(request), new_job_id()
        refuse_unsupported(recipe)
        roots = None if request.recipe else self.settings.roots
        payments = None if is_free else self.payments
        if payments and not (payment or request.settlement_tx):
            raise payments.demand(label, recipe.meta.run_name)
        with self.turn:
            recipe = revise(recipe, {"meta.run_name": self._name(request.out_dir, recipe, job_id)})
            if len(self.submissions.unfinished()) >= self.settings.max_queue:
                full = f"{self.settings.max_queue} jobs are waiting or running. Try again later."
                raise HTTPException(429, full, {"Retry-After": "60"})
            if recipe.data.is_on_disk:
                data_root(recipe.data)
            if not payments:
                return self.submissions.submit(job_id, recipe, label, roots), {}
            with payments.settled(payment, request.settlement_tx) as tx_id:
                job = self.submissions.submit(job_id, recipe, label, roots)
                try:
                    return job, payments.take(tx_id, job_id, job.run.name)
                except BaseException:
                    self.submissions.cancel(job)
                    raise


def router(queue: JobQueue) -> APIRouter:
    routes, submissions = APIRouter(prefix="/v1/training/jobs", tags=["training"]), queue.submissions

    def find(job_id: str) -> Submitted:
        if not (job := submissions.get(job_id)):
            raise HTTPException(404, "No job has that id.")
        return job

    @routes.post("", responses=problems(400, 402, 404, 409, 422, 429, 503))
    def submit(
        request: JobRequest, response: Response, payment: Annotated[str | None, Header(alias=x402.SIGNATURE)] = None
    ) -> Job:
        """Queues a generation as a Dagster run."""
        job, headers = queue.submit(request, payment)
        response.headers.update(headers)
        return shown_job(job)

    @routes.get("")
    def jobs() -> list[Job]:
        """Newest first."""
        return list(map(shown_job, submissions.all()))

    @routes.get("/{job_id}", responses=problems(404))
    def job(job_id: str) -> Job:
        return shown_job(find(job_id))

    @routes.post("/{job_id}/cancel", responses=problems(404))
    def cancel(job_id: str) -> Cancelled:
        return Cancelled(job_id=job_id, cancelled=submissions.cancel(find(job_id)))

    async def follow(job: Submitted) -> AsyncIterator[str]:
        cursor, quiet = None, 0
        while True:
            now = await run_in_threadpool(submissions.get, job.job_id)  # First, so that no last event is missed.
            events, after = await run_in_threadpool(submissions.events, job, cursor)
            for event in events[-REPLAYED:] if cursor is None else events:
                yield f"event: {event['kind']}\ndata: {json.dumps(event)}\n\n"
            if now is None or now.is_over or now.run_id != job.run_id:
                return
            cursor, quiet = after, 0 if events else quiet + 1
            if quiet and not quiet % QUIET_POLLS:
                yield ": still running\n\n"
            await anyio.sleep(POLL_SECONDS)

    stream: dict = {200: {"content": {"text/event-stream": {}}}} | problems(404)

    @routes.get("/{job_id}/events", response_class=StreamingResponse, responses=stream)
    def events(job_id: str) -> StreamingResponse:
        """The last 200 events, then each new one until the job is over."""
        headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        return StreamingResponse(follow(find(job_id)), media_type="text/event-stream", headers=headers)

    return routes
