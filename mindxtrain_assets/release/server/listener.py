"""Listens for a server of ours, and passes its listening socket to the next, so that no connection is refused or lost.

`serve` steers both over their control sockets: it asks the old one for the socket, hands that to the new one, which was
checked on another port, and tells the old one to drain.
"""

import asyncio
import os
import socket
import threading
import time
from contextlib import suppress

import psutil
import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mindxtrain_assets.release.serving.handover import CONTROL, DRAIN, DRAIN_SECONDS, GIVE, OWNER, TAKE


class _Listener:
    def __init__(self, app: ASGIApp, host: str, port: int) -> None:
        self.app, self.is_draining = app, False
        self.config = uvicorn.Config(
            self._answer,
            host,
            port,
            interface="asgi3",
            timeout_graceful_shutdown=5,
            access_log=False,
            server_header=False,
        )
        self.socket, self.server = self.config.bind_socket(), uvicorn.Server(self.config)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def closing(message: Message) -> None:
            if self.is_draining and message["type"] == "http.response.start":
                message = {**message, "headers": [*message.get("headers", ()), (b"connection", b"close")]}
            await send(message)

        await self.app(scope, receive, closing)

    def _take(self, descriptor: int) -> None:
        trial, self.socket = self.server, socket.socket(fileno=descriptor)
        trial.should_exit = True
        while self.server is trial or not self.server.started:
            time.sleep(0.01)

    def _drain(self) -> None:
        """An idle connection ends by its own timeout, which its client expects."""
        self.is_draining, deadline = True, time.monotonic() + DRAIN_SECONDS
        for each in self.server.servers:
            self.loop.call_soon_threadsafe(each.close)
        time.sleep(0.2)
        while self.server.server_state.connections and time.monotonic() < deadline:
            time.sleep(0.05)

    def _obey(self, control: socket.socket) -> None:
        while True:
            with control.accept()[0] as caller, suppress(OSError):
                order, descriptors, _, _ = socket.recv_fds(caller, 16, 1)
                if order == TAKE:
                    self._take(descriptors[0])
                elif order == DRAIN:
                    self._drain()
                socket.send_fds(caller, [b"ok"], [self.socket.fileno()] if order == GIVE else [])

    def _end_with(self, owner: psutil.Process) -> None:
        with suppress(psutil.Error):
            while owner.is_running() and owner.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        self.server.should_exit = True

    async def run(self) -> None:
        self.loop = asyncio.get_running_loop()
        if path := os.environ.get(CONTROL):
            (control := socket.socket(socket.AF_UNIX)).bind(path)
            control.listen()
            threading.Thread(target=self._obey, args=[control], daemon=True).start()
        if owner := os.environ.get(OWNER):
            threading.Thread(target=self._end_with, args=[psutil.Process(int(owner))], daemon=True).start()
        while True:
            await self.server.serve([own := self.socket])
            if own is self.socket:
                return
            self.server = uvicorn.Server(self.config)


def listen(app: ASGIApp, host: str, port: int) -> None:
    asyncio.run(_Listener(app, host, port).run())
