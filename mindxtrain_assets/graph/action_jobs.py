"""Makes a job of a plain function, so that the UI and the command line run the same code."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from dagster import Config, JobDefinition, OpDefinition, OpExecutionContext, in_process_executor, job, op
from pydantic import create_model

from mindxtrain_assets.core.files import to_json, write_json
from mindxtrain_assets.core.home import using_home
from mindxtrain_assets.graph.failures import as_failure
from mindxtrain_assets.graph.metadata import to_dagster
from mindxtrain_assets.graph.namespace import Namespace
from mindxtrain_assets.pipeline.display import code
from mindxtrain_assets.pipeline.ui_words import for_the_ui
from mindxtrain_assets.registry.audit.purge import JOB_RESULTS


def home_of(context: OpExecutionContext, namespace: Namespace) -> AbstractContextManager[Path]:
    return using_home(Path(namespace.resource(context, "store").home))


def job_of(namespace: Namespace, name: str, description: str | None, only_op: OpDefinition) -> JobDefinition:
    tags = namespace.run_tags

    @job(name=namespace.named(name), description=description, run_tags=tags, executor_def=in_process_executor)
    def definition() -> None:
        only_op()

    return definition


def action_job(namespace: Namespace, action: Callable[..., dict[str, Any]], quotes_rows: bool = False) -> JobDefinition:
    """`action` takes the home and a log. Its other parameters become the config of the op `run_<name>`.

    A result that `quotes_rows` is kept in the home, where a purge reaches it, and Dagster gets its figures and path.
    """
    name = action.__name__
    fields: dict[str, Any] = {
        each.name: (list[str], [])
        if each.annotation == list[str] | None
        else (each.annotation, ... if each.default is each.empty else each.default)
        for each in list(inspect.signature(action).parameters.values())[2:]
    }
    settings = create_model(f"{name.title()}Config", __base__=Config, **fields)

    @op(
        name=namespace.op_name(f"run_{name}"),
        description=action.__doc__,
        required_resource_keys=namespace.resource_keys,
    )
    def run(context: OpExecutionContext, config: settings) -> None:
        with as_failure(name), home_of(context, namespace) as home:
            result = action(home, lambda text: context.log.info(for_the_ui(text)), **dict(config))
        plain = {key: value for key, value in result.items() if isinstance(value, int | float)}
        if quotes_rows:
            write_json(path := home / "cache" / JOB_RESULTS / f"{context.run.run_id}.json", result)
        context.add_output_metadata(
            to_dagster(plain | {"result": path if quotes_rows else code(to_json(result), 20_000)})
        )

    return job_of(namespace, name, action.__doc__, run)
