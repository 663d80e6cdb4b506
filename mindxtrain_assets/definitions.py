"""The Dagster code location."""

from mindxtrain_assets.core.home import home
from mindxtrain_assets.graph.code_location import build_definitions
from mindxtrain_assets.resources.instance import reuse_compiled_sql

reuse_compiled_sql()
defs = build_definitions(home())
