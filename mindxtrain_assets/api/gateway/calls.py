"""One chat request on its way through the gateway."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import httpx2
from fastapi import HTTPException, Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from mindxtrain_assets.api.backends import new_client
from mindxtrain_assets.api.feedback import Feedback
from mindxtrain_assets.api.gateway.metrics import Metrics
from mindxtrain_assets.api.gateway.roster import Arm, Roster
from mindxtrain_assets.api.gateway.trial import Trial
from mindxtrain_assets.api.relay import ask, ask_within_default, completion_in, refusal
from mindxtrain_assets.api.streamed import Streamed
from mindxtrain_assets.clients.guard.mindxtrain_guard import error_body
from mindxtrain_assets.core.errors import describe_os_error
from mindxtrain_assets.core.text import is_loopback
from mindxtrain_assets.data.reading.logs.call import LEAST_GOOD
from mindxtrain_assets.data.reading.logs.captured import TEACHER
from mindxtrain_assets.registry.captured import Captured, new_call_id
from mindxtrain_assets.release.private_server import Model
from mindxtrain_assets.release.server import protocol

ATTEMPTS, REMEMBERED = 4, 100_000
GENERATION = "X-Mindxtrain-Generation"


@dataclass
class Call:
    id: str
    user: str
    """Whom it is sticky by. A request that names nobody stands for a user of its own."""
    arm: Arm
    trial: Trial | None

    @property
    def is_canary(self) -> bool:
        return bool(self.trial and self.arm.model == Model(str(self.trial.entry.generation)))


class _Stream(StreamingResponse):
    """Lets go of its backend however it ends, even before its first event."""

    def __init__(self, events: AsyncIterator[bytes], reply: httpx2.Response, arm: Arm) -> None:
        super().__init__(events, 200, {"X-Accel-Buffering": "no", GENERATION: quote(arm.name)}, "text/event-stream")
        self.reply, self.arm = reply, arm

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self.arm.busy -= 1
            await asyncio.shield(self.reply.aclose())


def _caller(body: dict[str, Any]) -> dict[str, str]:
    labels = body["metadata"] if isinstance(body.get("metadata"), dict) else {}
    named = {"user": body.get("user") or body.get("safety_identifier"), "session": labels.get("session_id")}
    return {key: str(value) for key, value in named.items() if value}


class Calls:
    def __init__(self, roster: Roster, captured: Captured | None) -> None:
        self.roster, self.captured, self.metrics = roster, captured, Metrics(roster)
        is_near = not roster.teacher or is_loopback(httpx2.URL(roster.teacher.backend.url).host)
        self.client, self.teachers_client = new_client(), new_client(is_direct=is_near)
        self._recent: OrderedDict[str, Call] = OrderedDict()

    def _count(self, call: Call, outcome: str, began: float) -> None:
        self.metrics.requests.labels(call.arm.name, outcome).inc()
        self.metrics.seconds.labels(call.arm.name).observe(time.perf_counter() - began)
        if call.trial and outcome != "refused" and not call.arm.is_tainted:
            call.trial.answered(call.is_canary, call.user, has_failed=outcome == "failed")

    async def _stored(self, store: Callable[..., bool | None], *arguments: Any) -> bool | None:
        """Redaction is slow, and must not hold up other requests."""
        await self.roster.look()
        purged = self.roster.wanted.purged
        if self.captured and self.captured.redact:
            return await asyncio.to_thread(store, *arguments, purged)
        return store(*arguments, purged)

    async def _keep(self, call: Call, body: dict[str, Any], answer: dict[str, Any], finish_reason: str | None) -> None:
        """Before the answer ends, so that feedback finds it. A disk that is full costs the capture, and no request."""
        if not self.captured:
            return
        arm, request = call.arm, {key: body[key] for key in ("messages", "tools") if key in body}
        who = {"answered_by": "base" if arm.model and arm.model.is_base else "generation" if arm.model else TEACHER}
        facts = (
            _caller(body)
            | who
            | {"model": arm.name, "request": request, "answer": answer, "finish_reason": finish_reason}
        )
        try:
            await self._stored(self.captured.add, call.id, facts)
        except OSError as error:
            self.metrics.not_captured.inc()
            self.roster.complain(f"calls are not captured: {describe_os_error(error)}")

    async def _events(
        self, call: Call, body: dict[str, Any], reply: httpx2.Response, began: float
    ) -> AsyncIterator[bytes]:
        streamed = Streamed(reply, call.id, call.arm.name)
        async for events in streamed.events():
            await self.roster.look()
            if call.arm.is_tainted:
                streamed.has_failed = True
                yield protocol.event(
                    error_body(503, "The model was withdrawn, as it learned a forgotten row. Ask again.")
                )
                break
            yield events
        self._count(call, "failed" if streamed.has_failed else "answered", began)
        if not streamed.has_failed:
            await self._keep(call, body, streamed.message, streamed.finish_reason)
            yield protocol.DONE

    async def _ask(self, call: Call, body: dict[str, Any], began: float) -> Response:
        """Raises HTTPException where another server may do better."""
        arm, to = call.arm, call.arm.backend
        sent = body | {"model": to.model or body.get("model", "")}
        reply = await (ask_within_default(self.client, to, sent) if arm.model else ask(self.teachers_client, to, sent))
        if reply.status_code >= 500 and arm.model:
            raise HTTPException(502, f"The server of {arm.name} failed with HTTP {reply.status_code}.")
        if reply.status_code != 200:
            self._count(call, "failed" if reply.status_code >= 500 else "refused", began)
            return refusal(to, reply)
        self._recent[call.id] = call
        if len(self._recent) > REMEMBERED:
            self._recent.popitem(last=False)
        if body["stream"]:
            arm.busy += 1
            return _Stream(self._events(call, body, reply, began), reply, arm)
        completion = completion_in(to, reply, arm.name) | {"id": call.id, "model": arm.name}
        await self.roster.look()
        if arm.is_tainted:
            raise HTTPException(503, f"{arm.name} learned a forgotten row.")
        self._count(call, "answered", began)
        await self._keep(call, body, completion["choices"][0]["message"], completion["finish_reason"])
        return protocol.json_response(completion, headers={GENERATION: quote(arm.name)})

    async def answer(self, body: dict[str, Any]) -> Response:
        """A request that fails before its answer has begun goes to the next server that is ready."""
        name, began, spares_canary, attempts = new_call_id(), time.perf_counter(), False, 0
        user = next(iter(_caller(body).values()), name)
        while True:
            call = Call(name, user, *await self.roster.choose(user, spares_canary))
            call.arm.busy += 1
            try:
                return await self._ask(call, body, began)
            except HTTPException:
                self._count(call, "failed", began)
                if (attempts := attempts + 1) == ATTEMPTS or not call.arm.model:
                    raise
                spares_canary |= call.is_canary
                await asyncio.sleep(0.1 * (attempts - 1))
                await self.roster.check(call.arm)
            finally:
                call.arm.busy -= 1

    async def take(self, feedback: Feedback) -> dict[str, Any]:
        call = self._recent.get(feedback.id)
        is_stored = await self._stored(self.captured.judge, feedback.id, feedback.to_keep) if self.captured else None
        if call is None and is_stored is None:
            raise HTTPException(404, "No answer has that id. Give the `id` of a chat completion from this gateway.")
        if feedback.correction and not self.captured and not (call and call.trial):
            raise HTTPException(409, "A correction cannot be kept, as the gateway runs without --capture.")
        score = feedback.score or 0
        if call and call.trial:
            call.trial.judged(call.is_canary, call.user, score)
        kind = "correction" if feedback.correction else "good" if score >= LEAST_GOOD else "bad"
        self.metrics.feedback.labels(call.arm.name if call else "", kind).inc()
        return {"id": feedback.id, "stored": bool(is_stored), "in_a_trial": bool(call and call.trial)}
