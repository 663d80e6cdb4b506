"""Puts the routes together, and runs them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, HTTPException
from fastapi.concurrency import run_in_threadpool
from starlette.middleware import Middleware

from mindxtrain_assets.api import chat, jobs, records
from mindxtrain_assets.api.autostart import recommended_recipe
from mindxtrain_assets.api.backends import Backends
from mindxtrain_assets.api.guarded import guarded_app, run_app
from mindxtrain_assets.api.mcp.server import McpRoute, build_server
from mindxtrain_assets.api.model_pool import POOL
from mindxtrain_assets.api.settings import Settings
from mindxtrain_assets.api.shapes import JobRequest
from mindxtrain_assets.api.x402 import PaymentRequired, ask_for_payment
from mindxtrain_assets.core.errors import MindxtrainError
from mindxtrain_assets.graph.submissions import Submissions
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.resources.webserver import StandBy


def _autostart(queue: jobs.JobQueue, log: Log) -> None:
    try:
        if (recipe := recommended_recipe()) and not queue.submissions.unfinished():
            log(f"started {queue.submit(JobRequest(recipe=recipe), is_free=True)[0].run.name}, as mindX recommends")
    except (MindxtrainError, HTTPException) as error:
        log(f"note: MINDXTRAIN_AUTOSTART started nothing: {error}")


def build_app(settings: Settings, log: Log, with_daemon: bool = True) -> FastAPI:
    backends, submissions = Backends(settings.home), Submissions(settings.home)
    queue, daemon = jobs.JobQueue(settings, submissions), StandBy(settings.home, lambda: submissions.job)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        if with_daemon:
            await run_in_threadpool(daemon.start)
        await run_in_threadpool(_autostart, queue, log)
        yield
        await backends.client.aclose()
        await run_in_threadpool(POOL.close)
        await run_in_threadpool(daemon.stop)

    app = guarded_app(settings, lifespan, jobs.router(queue), chat.router(backends), records.router(submissions))
    if settings.has_mcp:  # The last is the innermost, behind the guard and the limit on bodies.
        app.user_middleware.append(Middleware(McpRoute, server=build_server(settings, lambda: queue)))
    app.add_exception_handler(PaymentRequired, ask_for_payment)
    return app


def serve_api(settings: Settings, port: int, log: Log) -> None:
    run_app(build_app(settings, log), settings, port)
