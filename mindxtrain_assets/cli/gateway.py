"""`mindxtrain gateway`."""

from functools import partial
from typing import Annotated, Literal

import typer

from mindxtrain_assets.cli.output import say
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.home import CAPTURED, home, shown

app = typer.Typer()
TEACHER_KEY = "MINDXTRAIN_TEACHER_API_KEY"


@app.command()
def gateway(
    config: Annotated[str | None, typer.Argument(metavar="[RECIPE]", help="Names the project, among several.")] = None,
    host: Annotated[str, typer.Option(help="Beyond loopback it needs MINDXTRAIN_API_KEY.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8100,
    to: Annotated[Literal["local", "llamacpp", "vllm", "sglang"], typer.Option(help="What runs a model.")] = "local",
    server_bin: Annotated[str | None, typer.Option(help="As for `serve`.")] = None,
    server_arg: Annotated[list[str] | None, typer.Option(help="As for `serve`. Repeatable.")] = None,
    capture: Annotated[bool, typer.Option("--capture", help="Keep requests and answers, to train on.")] = False,
    redact: Annotated[bool, typer.Option("--redact", help="Without e-mail addresses and personal numbers.")] = False,
    teacher: Annotated[
        str | None, typer.Option(metavar="URL", help=f"A hosted model's /v1. [key: {TEACHER_KEY}]")
    ] = None,
    teacher_model: Annotated[str | None, typer.Option(help="[default: the one that each request names]")] = None,
    teacher_share: Annotated[float, typer.Option(min=0, max=1, help="Of the users, once there is a champion.")] = 0.0,
    max_body_bytes: Annotated[int, typer.Option(min=1)] = 1 << 20,
) -> None:
    """Answer at one OpenAI-compatible address with whichever generation is the champion, and try canaries there."""
    from mindxtrain_assets.api.settings import Settings
    from mindxtrain_assets.clients.guard import API_KEY, require_key
    from mindxtrain_assets.clients.http import address_from, secret_from
    from mindxtrain_assets.core.extras import require
    from mindxtrain_assets.recipe.data import PERSONAL
    from mindxtrain_assets.recipe.load import load_recipe

    settings = Settings(home(), require_key(host, secret_from(API_KEY), API_KEY), (), max_body_bytes, host=host)
    if redact and not capture:
        raise InputError("--redact is for what is captured. Add --capture.")
    if (teacher_model or teacher_share) and not teacher:
        raise InputError("--teacher-model and --teacher-share need --teacher URL.")
    if redact:
        require("redact", "--redact")
    project, url = config and load_recipe(config).meta.project, teacher and address_from("--teacher", teacher)

    from mindxtrain_assets.api.gateway.app import build_gateway
    from mindxtrain_assets.api.gateway.roster import Arm, Roster
    from mindxtrain_assets.api.gateway.wanted import Wanted, wanted_now
    from mindxtrain_assets.api.guarded import run_app
    from mindxtrain_assets.registry.captured import Captured
    from mindxtrain_assets.release import private_server
    from mindxtrain_assets.release.serving.chat_backend import Backend
    from mindxtrain_assets.release.serving.options import Options
    from mindxtrain_assets.resources.webserver import check_port

    check_port(host, port)
    if (wanted := wanted_now(home(), Wanted(project), [], bool(url))).fault:
        raise InputError(str(wanted.fault))
    if (options := Options(to=to, program=server_bin, server_args=tuple(server_arg or ()))).key:
        raise InputError(f"--server-arg: its servers get keys of their own. Callers send {API_KEY}.")
    private_server.end_orphans(home())
    hosted = (
        Arm(teacher_model or "teacher", Backend("teacher", url, secret_from(TEACHER_KEY), teacher_model))
        if url
        else None
    )
    roster = Roster(home(), wanted, partial(private_server.start, home(), options=options), say, hosted, teacher_share)
    say(f"Calls are kept in {shown(home() / CAPTURED)}." if capture else "No call is kept; --capture would keep them.")
    captured = Captured(home(), PERSONAL if redact else ()) if capture else None
    run_app(build_gateway(settings, roster, captured), settings, port)
