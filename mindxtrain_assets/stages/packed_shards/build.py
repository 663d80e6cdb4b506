"""The `packed_shards` stage: the training rows as tokenized prefix trees."""

from collections import Counter
from collections.abc import Iterator

from mindxtrain_assets.core.collector import collector_paused
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.core.hashing import digest_file
from mindxtrain_assets.core.machine import library_versions
from mindxtrain_assets.core.memo import Memo
from mindxtrain_assets.data import rows as corpus
from mindxtrain_assets.data.funnel import Funnel, examples
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.encoding.fitting import LengthFilter, encode
from mindxtrain_assets.model.encoding.forest import Entry, Forest
from mindxtrain_assets.model.encoding.shards import INDEX, write_shards
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.provenance.artifacts import DREAM_CORPUS
from mindxtrain_assets.stages.packed_shards.kept_tokens import encode_once
from mindxtrain_assets.stages.packed_shards.noise import Noise
from mindxtrain_assets.stages.packed_shards.survey import has_tools, recent_rows

TREE_TOKENS = 8192


@collector_paused()
def run(job: Job) -> Outcome:
    trusted, limit = job.recipe.model.trust_remote_code, job.token_limit
    encoder = ChatEncoder(job.model_dir, trusted, date=job.date)
    taken, length_filter = job.recipe.train.method.takes, LengthFilter(limit)
    cause = [job.key.stage_version, job.key.inputs["base_model"], trusted, limit, taken, library_versions()]
    memo, prompt_of = Memo(job.cache, "tokens", [*cause, job.date]), {}

    rows, noise = job.input(DREAM_CORPUS) / "train.jsonl", Noise(job)

    def entries() -> Iterator[Entry]:
        for prompt_id, own in encode_once(rows, lambda row: encode(row, encoder, limit, taken), length_filter, memo):
            if kept := noise.without_doubted(own):
                prompt_of[kept[0].row_id] = prompt_id
                yield from kept

    forest = Forest(entries())
    funnel = Funnel(**read_json(job.input(DREAM_CORPUS) / corpus.INDEX)["funnel"])
    if reason := length_filter.refusal(funnel.trained, job.recipe.data):
        raise InputError(reason)

    wanted = job.recipe.data.shard.num_shards
    if len(pieces := forest.cut(TREE_TOKENS)) < wanted:
        pieces = forest.cut(forest.tree_tokens(pieces) // wanted)
    job.output.mkdir()
    paths = write_shards(forest, pieces, job.output, wanted)
    shards = [{"path": path.relative_to(job.staging).as_posix(), "blake3": digest_file(path)} for path in paths]
    write_json(job.staging / "dataset_manifest.json", {"schema_version": "2", "shards": shards})

    set_aside, with_tools = length_filter.set_aside + noise.rows_set_aside, has_tools(rows)
    summary = noise.summary() | {
        "funnel": funnel.without(Counter(row["cause"] for row in set_aside)).model_dump(),
        "shards": len(paths),
        "tokens": sum(forest.inputs),
        "tree_tokens": forest.tree_tokens(pieces),
        "answer_tokens": forest.answer_tokens,
        "longest_row": max(forest.inputs) + 1,
        "chat_template": "chatml" if encoder.uses_chatml else "the model's own",
        "has_tools": with_tools,
    }
    lists = {
        "row_ids": sorted(prompt_of),
        "prompt_ids": sorted(set(prompt_of.values())),
        "recent_row_ids": recent_rows(rows, prompt_of),
        "set_aside": set_aside,
        "doubted": noise.doubted or [],
    }
    write_json(job.output / INDEX, {"schema_version": "2"} | summary | lists)

    notes = ["The model has no chat template, so ChatML is used."] if encoder.uses_chatml else []
    if with_tools and encoder.lacks_tools:
        notes.append("The model's chat template has no tools, so the checkpoint gets one that writes <tool_call> tags.")
    notes += noise.notes()
    if length_filter.set_aside:
        notes.append(f"{len(length_filter.set_aside)} training rows are set aside:{examples(length_filter.set_aside)}")
    if len(paths) < wanted:
        notes.append(f"data.shard.num_shards: the rows fill only {len(paths)} of {wanted} shards.")
    return Outcome(summary | {"rows_tokenized": memo.computed}, notes)
