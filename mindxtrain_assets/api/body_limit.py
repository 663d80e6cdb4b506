"""Checks the size of every request, before any route reads it."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mindxtrain_assets.api.errors import refuse


class BodyLimit:
    def __init__(self, app: ASGIApp, most_bytes: int) -> None:
        self.app, self.most_bytes = app, most_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        body, most = bytearray(), self.most_bytes
        while (message := await receive())["type"] == "http.request":
            body += message.get("body", b"")
            if len(body) > most:
                return await refuse(413, f"The body is over {most} bytes.")(scope, receive, send)
            if not message.get("more_body"):
                break
        else:
            return None
        waiting: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return waiting.pop() if waiting else await receive()

        return await self.app(scope, replay, send)
