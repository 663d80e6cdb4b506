"""What the API and the gateway share: the key, the limits and the shape of refusals."""

from typing import Any

import uvicorn
from fastapi import APIRouter, FastAPI

from mindxtrain_assets import __version__
from mindxtrain_assets.api.body_limit import BodyLimit
from mindxtrain_assets.api.errors import answer_errors
from mindxtrain_assets.api.settings import Settings
from mindxtrain_assets.api.shapes import problems
from mindxtrain_assets.clients.guard.mindxtrain_guard import PROBES, Guard


def _with_security(schema: dict[str, Any]) -> None:
    schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in schema["paths"].items():
        for operation in operations.values():
            operation["security"] = [] if path in PROBES else [{"key": []}]


def guarded_app(settings: Settings, lifespan: Any, *routers: APIRouter) -> FastAPI:
    # The pages that show the schema would load scripts from a CDN.
    app = FastAPI(
        title="mindxtrain",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
        responses=problems(401, 403, 413, 422),
    )
    for router in routers:
        app.include_router(router)
    answer_errors(app)
    app.add_middleware(BodyLimit, most_bytes=settings.max_body_bytes)
    app.add_middleware(Guard, host=settings.host, key=settings.key)
    if settings.key:
        _with_security(app.openapi())
    return app


def run_app(app: FastAPI, settings: Settings, port: int) -> None:
    uvicorn.run(app, host=settings.host, port=port, access_log=False, server_header=False, timeout_graceful_shutdown=5)
