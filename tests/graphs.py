"""The definitions that `ui` would load on a home."""

from mindxtrain_assets.graph.code_location import definitions_of, namespace_from_environment


def build_definitions(home):
    return definitions_of(namespace_from_environment(home))
