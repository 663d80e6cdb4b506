"""/v1/chat/completions, /v1/models and the two probes."""

from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import StreamingResponse

from mindxtrain_assets import __version__
from mindxtrain_assets.api.backends import Backends
from mindxtrain_assets.api.relay import ask_within_default, completion_in, refusal, relayed
from mindxtrain_assets.api.shapes import ChatReply, ChatRequest, Health, Readiness, problems
from mindxtrain_assets.release.server import protocol
from mindxtrain_assets.release.serving.chat_backend import Backend


def router(backends: Backends) -> APIRouter:
    routes = APIRouter(tags=["chat"])

    async def backend() -> Backend:
        if (found := await backends.current()) is None:
            raise HTTPException(503, "No model is served. Run `mindxtrain serve --to local`.")
        return found

    answers: dict = {200: {"content": {"text/event-stream": {}}}} | problems(400, 404, 422, 429, 502, 503)

    @routes.post("/v1/chat/completions", response_model=ChatReply, responses=answers)
    async def chat(request: ChatRequest, connection: Request) -> Response:
        protocol.refuse_broken_text(await connection.json())
        to, given = await backend(), request.model_dump(exclude_none=True)
        body = to.options | given | {"model": request.model or to.model or "", "stream": bool(request.stream)}
        reply = await protocol.unless_hung_up(connection, ask_within_default(backends.client, to, body))
        if reply.status_code != 200:
            return refusal(to, reply)
        if request.stream:
            return StreamingResponse(
                relayed(reply), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"}
            )
        return protocol.json_response(completion_in(to, reply, body["model"]))

    @routes.get("/v1/models", responses=problems(503))
    async def models() -> dict[str, Any]:
        """The model that answers a request which names none."""
        to = await backend()
        card = {"id": to.model, "object": "model", "created": 0, "owned_by": to.name}
        return {"object": "list", "data": [card] if to.is_ready and to.model else []}

    @routes.get("/health")
    async def health() -> Health:
        to = await backends.current()
        facts = {"backend": to and to.name, "backend_ready": bool(to and to.is_ready), "backend_model": to and to.model}
        return Health.model_validate({"status": "ok", "version": __version__} | facts)

    @routes.get("/readyz", responses={503: {"model": Readiness}})
    async def readyz(response: Response) -> Readiness:
        to = await backends.current()
        response.status_code = 200 if to and to.is_ready else 503
        return Readiness(backend=to.name if to else None, reachable=bool(to and to.is_ready))

    return routes
