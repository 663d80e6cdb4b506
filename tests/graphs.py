"""The definitions that `ui` would load on a home."""

from mindxtrain_assets.graph.code_location import definitions_of, namespace_from_environment


def build_definitions(home):
    return definitions_of(namespace_from_environment(home))


def record_as_before_2_1(instance, text):
    """The events of a release that stored sample text in Dagster's history, as 4bcf1fb did."""
    from dagster import MetadataValue, asset, materialize

    @asset(name="dream_corpus")
    def corpus(context):
        shown = MetadataValue.md(f"```text\n[user]\n{text}\n```" + " and so on" * 1000)
        context.add_output_metadata({"sample rows": shown, "sample answers": shown, "distinct rows": 7})

    return materialize([corpus], instance=instance).run_id
