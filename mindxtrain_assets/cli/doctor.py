"""`mindxtrain doctor` and `selftest`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from mindxtrain_assets.cli.output import AsJson, ClusterFile, Config, Overrides, print_json, say, show
from mindxtrain_assets.core.home import home

app = typer.Typer()


@app.command()
def doctor(
    config: Config = "quickstart",
    data: Annotated[str | None, typer.Option(metavar="PATH", help="As for run.")] = None,
    cluster: ClusterFile = None,
    pod: Annotated[bool, typer.Option(help="On a cluster, run the self-test in a pod, on the recipe's GPUs.")] = True,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Check the install, GPU, model access, data, disk and cluster for a recipe. It stores nothing."""
    from mindxtrain_assets.cli.generations import resolve
    from mindxtrain_assets.pipeline.parentage import check_champion
    from mindxtrain_assets.resources.doctor import Doctor
    from mindxtrain_assets.resources.executor import ExecutorResource

    examined = Doctor(resolve(config, overrides, data), home(), ExecutorResource.from_environment(cluster).cluster())
    with redirect_stdout(sys.stderr):
        found = list(examined.examine(say if pod else None, champion=lambda: check_champion(home(), examined.recipe)))
    failed = [each.check for each in found if each.result == "failed"]
    if as_json:
        print_json({"ok": not failed, "checks": [each._asdict() for each in found]})
    for each in () if as_json else found:
        show(f"{each.result:<12}{each.check:<16}{each.detail.replace(chr(10), ' ')}")
    if failed:
        say(f"error: a run would fail on: {', '.join(failed)}.")
        raise typer.Exit(1)


@app.command()
def selftest(
    device: Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N.  [default: the first GPU, if any]")] = None,
    only: Annotated[str, typer.Option(metavar="TEXT", help="Run only the checks with this in their names.")] = "",
    as_json: AsJson = False,
) -> None:
    """Train, shard, resume, quantize and decode tiny random models on a device. It needs no download."""
    from mindxtrain_assets.selftest.suite import run_selftest

    with redirect_stdout(sys.stderr):
        report = run_selftest(device, say, only)
    if as_json:
        print_json(report.model_dump(mode="json"))
    else:
        show(
            f"{sum(check.passed for check in report.checks)} of {len(report.checks)} checks passed on {report.device}."
        )
    raise typer.Exit(report.exit_code)
