"""The Dagster code location."""

from mindxtrain_assets.core.home import home
from mindxtrain_assets.graph.code_location import build_definitions

defs = build_definitions(home())
