"""The console: asks models side by side. The conversation lives in the browser, and only feedback is stored."""

import json
from collections.abc import AsyncIterator
from typing import Any, Literal, TypeVar

from fastapi import HTTPException
from pydantic import BaseModel, Field
from starlette.responses import Response, StreamingResponse

from mindxtrain_assets.api.backends import new_client
from mindxtrain_assets.api.feedback import Feedback
from mindxtrain_assets.api.model_pool import BASE, MOST_SERVERS, POOL, model_named
from mindxtrain_assets.api.pages.site import HEADERS, Visit, download
from mindxtrain_assets.api.relay import ask, refusal
from mindxtrain_assets.api.streamed import Streamed
from mindxtrain_assets.clients.guard.mindxtrain_guard import error_body
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.home import CAPTURED
from mindxtrain_assets.core.models import Frozen, build
from mindxtrain_assets.extras.reasoning import examine_answer
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import find_generation
from mindxtrain_assets.registry.captured import Captured, new_call_id
from mindxtrain_assets.registry.status import status
from mindxtrain_assets.release.server import protocol
from mindxtrain_assets.release.serving.chat_backend import Backend
from mindxtrain_assets.release.serving.modelfile import Modelfile, Turn

Body = TypeVar("Body", bound=BaseModel)


class Question(Frozen):
    model: str
    messages: tuple[Turn, ...] = ()
    temperature: float = Field(0, ge=0, le=2)
    top_p: float = Field(1, gt=0, le=1)
    max_tokens: int = Field(256, ge=1)
    seed: int | None = Field(None, ge=0)


class Judgement(Frozen):
    model: str
    messages: tuple[Turn, ...] = Field(min_length=1)
    answer: str
    finish_reason: Literal["stop", "length"]
    feedback: Feedback


class Exchange(Frozen):
    question: str
    answer: str


def _body(visit: Visit, shape: type[Body]) -> Body:
    try:
        given = json.loads(visit.body)
    except ValueError:
        raise InputError("The request is no JSON. Reload the page.") from None
    return build(shape, given, "The settings are wrong")


def page(visit: Visit) -> Response:
    usable = [
        each
        for each in status(visit.home)["generations"][::-1]
        if each.get("has_weights") and each["state"] not in ("tainted", "unfinished")
    ]
    usable.sort(key=lambda each: each["state"] != "champion")
    return visit.render("console", {"generations": usable, "base_model": BASE, "most": MOST_SERVERS})


async def _events(to: Backend, body: dict[str, Any]) -> AsyncIterator[bytes]:
    async with new_client() as client:
        try:
            reply = await ask(client, to, body)
        except HTTPException as error:
            yield protocol.event(error_body(503, f"{error.detail} Ask again."))
            return
        if reply.status_code != 200:
            yield protocol.event(json.loads(bytes(refusal(to, reply).body)))
            return
        async for events in Streamed(reply, new_call_id(), to.name).events():
            yield events


def answer(visit: Visit) -> Response:
    asked = _body(visit, Question)
    to = POOL.backend_of(visit.home, model_named(visit.home, asked.model))
    # Without a choice of tools, a call is shown as the model wrote it.
    streamed = {"model": to.model, "tool_choice": "none", "stream": True, "stream_options": {"include_usage": True}}
    events = _events(to, asked.model_dump(exclude_none=True) | streamed)
    return StreamingResponse(events, 200, HEADERS | {"X-Accel-Buffering": "no"}, "text/event-stream")


def feedback(visit: Visit) -> Response:
    """Stores the call as the gateway's capture would, with the feedback on it."""
    judged = _body(visit, Judgement)
    model = model_named(visit.home, judged.model)
    facts = {
        "answered_by": "base" if model.is_base else "generation",
        "model": model.name,
        "request": {"messages": [turn.model_dump() for turn in judged.messages]},
        "answer": {"role": "assistant", "content": judged.answer},
        "finish_reason": judged.finish_reason,
    }
    purged = Registry(visit.home).read().purged
    if not Captured(visit.home).add(judged.feedback.id, facts | judged.feedback.to_keep, purged):
        raise InputError("It was not kept: its text was purged, or its id is not that of an answer.")
    return protocol.json_response({"folder": str(visit.home / CAPTURED)}, headers=HEADERS)


def reasoning(visit: Visit) -> Response:
    said = _body(visit, Exchange)
    return protocol.json_response(examine_answer(visit.home, said.answer, said.question), headers=HEADERS)


def modelfile(visit: Visit) -> Response:
    """It builds on the tag that `serve --to ollama` makes, which has the template and the stop tokens."""
    asked = _body(visit, Question)
    run = find_generation(visit.home, asked.model)
    sampling = {"temperature": asked.temperature, "top_p": asked.top_p, "num_predict": asked.max_tokens}
    described = Modelfile(
        from_model=run.name,
        parameters=sampling | ({} if asked.seed is None else {"seed": asked.seed}),
        system="\n\n".join(turn.content for turn in asked.messages if turn.role == "system"),
        messages=tuple(turn for turn in asked.messages if turn.role != "system"),
    )
    first = f"# First run: mindxtrain serve --to ollama --generation {run.name} --tag {run.name}\n"
    return download("Modelfile", first + described.render())
