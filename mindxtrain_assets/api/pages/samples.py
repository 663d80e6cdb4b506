"""A generation's sample rows and answers. A purged row is left out, even while the purge waits to erase it."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

from mindxtrain_assets.core.files import read_json, read_jsonl
from mindxtrain_assets.core.text import figure
from mindxtrain_assets.data.conversation import Conversation, all_messages
from mindxtrain_assets.data.parsed import ROWS, is_among
from mindxtrain_assets.metrics.exchanges import answer_text
from mindxtrain_assets.metrics.glossary import explained
from mindxtrain_assets.metrics.report import REPORT, SAMPLES, about_baselines, contenders_in, table
from mindxtrain_assets.metrics.samples import by_field, by_tool, confusion
from mindxtrain_assets.pipeline.display import SHOWN_ROWS
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.row_display import set_aside_among
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.registry.audit.holdings import Holdings
from mindxtrain_assets.registry.audit.rows import fates

SAMPLE_ROWS = 10


def turns_of(row: Conversation) -> list[tuple[str, str]]:
    return [(m["role"], answer_text(m) if m["role"] == "assistant" else m["content"]) for m in all_messages(row)]


def _set_aside(run: RunFolder, lines: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """By every stage that has run, so also of a generation that its bad rows have stopped."""
    if run.record("dream_corpus"):
        yield from (line | {"cause": line["fate"]} for line in fates(run))
    else:
        excluded = (
            read_json(run.checked("curation", run.of("curation").name))["excluded"] if run.record("curation") else ()
        )
        objections = {each["row_id"]: each for each in excluded}
        yield from ({"cause": "unreadable"} | line for line in lines if line["reason"])
        yield from (line | objections[line["row_id"]] for line in lines if line["row_id"] in objections)
    for asset, name in (("packed_shards", "shards/index.json"), ("eval_report", f"eval/{REPORT}")):
        yield from read_json(run.checked(asset, name))["set_aside"] if run.record(asset) else ()


def _doubted(run: RunFolder) -> list[dict[str, Any]]:
    index = read_json(run.checked("packed_shards", "shards/index.json")) if run.record("packed_shards") else {}
    return list(index.get("doubted", ()))


def rows_page(run: RunFolder) -> dict[str, Any]:
    purged = Registry(run.home).read().purged
    lines = list(read_jsonl(run.checked("dream_snapshot", f"snapshot/{ROWS}")))
    hidden = {(line["file"], line["line"]) for line in lines if is_among(line, purged)}
    set_aside = list(_set_aside(run, lines))
    left_out = purged | {row["row_id"] for row in set_aside if "fate" not in row}  # By the stages after the corpus.
    samples = defaultdict(list)
    for side in ("train", "holdout") if run.record("dream_corpus") else ():
        rows = read_jsonl(run.checked("dream_corpus", f"corpus/{side}.jsonl"))
        for row in islice((row for row in rows if row["row_id"] not in left_out), SAMPLE_ROWS):
            samples[side].append(row | {"turns": turns_of(row)})
    return {
        "samples": samples,
        "set_aside": set_aside_among((row for row in set_aside if (row["file"], row["line"]) not in hidden), "cause"),
        "doubted": [
            (row["file"], row["line"], row["answer"], row["reason"])
            for row in _doubted(run)
            if (row["file"], row["line"]) not in hidden
        ],
        # Which row had which key is not recorded.
        "unused_keys": {} if hidden else getattr(run.record("dream_snapshot"), "summary", {}).get("unused_keys"),
    }


def answers_page(run: RunFolder) -> dict[str, Any]:
    registry, report = Registry(run.home).read(), read_json(run.checked("eval_report", f"eval/{REPORT}"))
    samples = list(read_jsonl(run.checked("eval_report", f"eval/{SAMPLES}")))
    if registry.purged:
        (holdings := Holdings(registry.purged, registry.kept.answers)).look(run.path)
        samples = [sample for sample in samples if not holdings.repeated_in(sample, holdings.row_ids)]
    models = contenders_in(report)
    fields = {who: by_field(samples, who) for who in models}
    tools = {who: by_tool(samples, who) for who in models}
    mistakes = [
        (true, given, count, sum(counts.values()))
        for true, counts in confusion(samples, "new").items()
        for given, count in counts.items()
        if given != true
    ]
    return {
        "scores": table(report),
        "glossary": explained(report["scores"]["new"]),
        "about_baselines": about_baselines(report),
        "fields": [[name, *(figure(fields[who].get(name)) for who in models)] for name in fields["new"]][:SHOWN_ROWS],
        "tools": [
            [name, own["turns"], metric, *(figure(tools[who].get(name, {}).get(metric)) for who in models)]
            for name, own in list(tools["new"].items())[:SHOWN_ROWS]
            for metric in ("right_tool", "right_arguments")
        ],
        "mistakes": sorted(mistakes, key=lambda mistake: -mistake[2])[:SHOWN_ROWS],
        "samples": samples[:SHOWN_ROWS],
        "models": models,
    }
