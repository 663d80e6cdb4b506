"""The definitions that the environment asks for, to merge into a Dagster project. `build_defs` takes arguments."""

from mindxtrain_assets.core.home import home
from mindxtrain_assets.graph.code_location import definitions_of, namespace_from_environment

defs = definitions_of(namespace_from_environment(home()))
