"""The gateway's routes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from mindxtrain_assets import __version__
from mindxtrain_assets.api.feedback import Feedback
from mindxtrain_assets.api.gateway.calls import Calls
from mindxtrain_assets.api.gateway.roster import Roster
from mindxtrain_assets.api.guarded import guarded_app
from mindxtrain_assets.api.settings import Settings
from mindxtrain_assets.api.shapes import ChatReply, ChatRequest, Health, Readiness, problems
from mindxtrain_assets.registry.captured import Captured
from mindxtrain_assets.release.server import protocol

MODEL = "mindxtrain"
"""The name that it lists. It answers to any, so that a client keeps the one that it has."""


def _router(calls: Calls) -> APIRouter:
    routes, roster = APIRouter(), calls.roster
    answers: dict = {200: {"content": {"text/event-stream": {}}}} | problems(400, 404, 422, 429, 502, 503)

    def answering() -> str | None:
        arm = roster.incumbent if roster.incumbent and roster.incumbent.is_usable else roster.teacher
        return arm.name if arm else None

    @routes.post("/v1/chat/completions", response_model=ChatReply, responses=answers)
    async def chat(request: ChatRequest, connection: Request) -> Response:
        protocol.refuse_broken_text(await connection.json())
        body = request.model_dump(exclude_none=True) | {"stream": bool(request.stream)}
        return await protocol.unless_hung_up(connection, calls.answer(body))

    @routes.post("/v1/feedback", responses=problems(404, 409))
    async def feedback(given: Feedback, connection: Request) -> dict[str, Any]:
        protocol.refuse_broken_text(await connection.json())
        return await calls.take(given)

    @routes.get("/v1/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": [{"id": MODEL, "object": "model", "created": 0, "owned_by": MODEL}]}

    @routes.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        return Response(calls.metrics.text(), media_type=CONTENT_TYPE_LATEST)

    @routes.get("/health")
    async def health() -> Health:
        name = answering()
        return Health(status="ok", version=__version__, backend="gateway", backend_ready=bool(name), backend_model=name)

    @routes.get("/readyz", responses={503: {"model": Readiness}})
    async def readyz(response: Response) -> Readiness:
        response.status_code = 200 if answering() else 503
        return Readiness(backend="gateway", reachable=bool(answering()))

    return routes


def build_gateway(settings: Settings, roster: Roster, captured: Captured | None) -> FastAPI:
    calls = Calls(roster, captured)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        following = asyncio.create_task(roster.follow())
        yield
        following.cancel()
        with suppress(asyncio.CancelledError):
            await following
        await asyncio.gather(calls.client.aclose(), calls.teachers_client.aclose())

    return guarded_app(settings, lifespan, _router(calls))
