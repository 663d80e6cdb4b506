"""Puts the tools together, and serves them over stdio or at /mcp."""

import functools
import threading
from collections.abc import Callable

from mcp.server import MCPServer
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types import ToolAnnotations
from starlette.types import ASGIApp, Receive, Scope, Send

from mindxtrain_assets import __version__
from mindxtrain_assets.api.jobs import JobQueue
from mindxtrain_assets.api.mcp.decisions import Decisions
from mindxtrain_assets.api.mcp.marking import NOTICE, plain_spoken
from mindxtrain_assets.api.mcp.questions import Questions
from mindxtrain_assets.api.mcp.training import Training
from mindxtrain_assets.api.model_pool import POOL
from mindxtrain_assets.api.settings import Settings
from mindxtrain_assets.graph.submissions import Submissions
from mindxtrain_assets.resources.webserver import StandBy

PATH = "/mcp"
_ABOUT = (
    "mindxtrain fine-tunes a language model on chat rows. One training is a generation, and the best so far is the "
    f"champion. Begin with status, then check_data, start_generation, follow_generation and evaluation. {NOTICE}"
)


def build_server(settings: Settings, queue: Callable[[], JobQueue]) -> MCPServer:
    server = MCPServer("mindxtrain", instructions=_ABOUT, version=__version__, log_level="WARNING")
    ask, train, decide = Questions(settings.home), Training(settings, queue), Decisions(settings.home)
    reading = (
        ask.status, ask.recipes, train.check_data, train.follow_generation, ask.evaluation, ask.compare,
        ask.search_rows, ask.trace_row, ask.verify, ask.chat, ask.examine_answer,
    )  # fmt: skip
    deciding = (train.cancel_generation, *(getattr(decide, name) for name in sorted(settings.allowed)))
    for tools, hints in (
        (reading, ToolAnnotations(read_only_hint=True)),
        ((train.start_generation,), ToolAnnotations(read_only_hint=False, destructive_hint=False)),
        (deciding, ToolAnnotations(read_only_hint=False, destructive_hint=True)),
    ):
        for tool in tools:
            server.add_tool(plain_spoken(tool), annotations=hints)
    return server


def lazy_queue(settings: Settings) -> Callable[[], JobQueue]:
    """Most conversations start no job, and need not wait for Dagster's instance."""
    turn, make = threading.Lock(), functools.cache(lambda: JobQueue(settings, Submissions(settings.home)))

    def queue() -> JobQueue:
        with turn:
            return make()

    return queue


class McpRoute:
    """Middleware that answers at /mcp. It must stand behind our guard, which checks the key, Host and Origin."""

    def __init__(self, app: ASGIApp, server: MCPServer, guard: Callable[[ASGIApp], ASGIApp] = lambda app: app) -> None:
        guarded_by_us = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        own = server.streamable_http_app(stateless_http=True, json_response=True, transport_security=guarded_by_us)
        self.app, self.server, self.own = app, server, guard(own)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            async with self.server.session_manager.run():
                return await self.app(scope, receive, send)
        await (self.own if scope["type"] == "http" and scope["path"] == PATH else self.app)(scope, receive, send)


def serve_stdio(settings: Settings) -> None:
    """From the first use of a job on, it keeps a daemon running unless `ui`, `watch` or `api` does."""
    queue = lazy_queue(settings)
    daemon = StandBy(settings.home, lambda: queue().submissions.job)

    def attended_queue() -> JobQueue:
        daemon.start()
        return queue()

    try:
        build_server(settings, attended_queue).run("stdio")
    finally:
        POOL.close()
        daemon.stop()
