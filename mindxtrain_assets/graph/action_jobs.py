"""Makes a job of a plain function, so that the UI and the command line run the same code."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dagster import Config, JobDefinition, MetadataValue, OpExecutionContext, job, op
from pydantic import create_model

from mindxtrain_assets.core.files import to_json
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.graph.failures import as_failure
from mindxtrain_assets.graph.markdown import code
from mindxtrain_assets.pipeline.store import StoreResource
from mindxtrain_assets.resources.liveness import HOLDS_A_LOCK


def action_job(action: Callable[..., dict[str, Any]]) -> JobDefinition:
    """`action` takes the home and a log. Its other parameters become the config of the op `run_<name>`."""
    name = action.__name__
    fields: dict[str, Any] = {
        each.name: (list[str], [])
        if each.annotation == list[str] | None
        else (each.annotation, ... if each.default is each.empty else each.default)
        for each in list(inspect.signature(action).parameters.values())[2:]
    }
    settings = create_model(f"{name.title()}Config", __base__=Config, **fields)

    @op(name=f"run_{name}", description=action.__doc__)
    def run(context: OpExecutionContext, config: settings, store: StoreResource) -> None:
        with as_failure(name):
            result = action(Path(store.home), lambda text: context.log.info(redact(text)), **dict(config))
        plain = {key: value for key, value in result.items() if isinstance(value, int | float)}
        context.add_output_metadata(plain | {"result": MetadataValue.md(code(to_json(result), 20_000))})

    @job(name=name, description=action.__doc__, run_tags={HOLDS_A_LOCK: "true"})
    def definition() -> None:
        run()

    return definition
