"""The code location of `ui`, `watch` and deploy/. Here, ad hoc materializations too run in one process."""

from dataclasses import replace

from dagster import Definitions, colored_console_logger, in_process_executor

from mindxtrain_assets.core.collector import collect_rarely
from mindxtrain_assets.core.home import home
from mindxtrain_assets.graph.code_location import definitions_of, namespace_from_environment
from mindxtrain_assets.graph.logger import progress

collect_rarely()
defs = Definitions.merge(
    definitions_of(replace(namespace_from_environment(home()), sensor_logger="progress")),
    Definitions(executor=in_process_executor, loggers={"console": colored_console_logger, "progress": progress}),
)
