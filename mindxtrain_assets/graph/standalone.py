"""The code location of `ui`, `watch` and deploy/. Here, ad hoc materializations too run in one process."""

from dagster import Definitions, in_process_executor

from mindxtrain_assets.core.collector import collect_rarely
from mindxtrain_assets.core.home import home
from mindxtrain_assets.graph.code_location import definitions_of, namespace_from_environment

collect_rarely()
defs = Definitions.merge(definitions_of(namespace_from_environment(home())), Definitions(executor=in_process_executor))
