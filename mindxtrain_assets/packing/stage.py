"""The `packed_shards` stage: the training rows as tokenized prefix trees."""

from collections import Counter

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.core.hashing import digest_file
from mindxtrain_assets.corpus import stage as corpus
from mindxtrain_assets.corpus.funnel import Funnel, examples, is_too_many
from mindxtrain_assets.corpus.rows import read_side
from mindxtrain_assets.lineage.job import Job, Outcome
from mindxtrain_assets.packing.chat import ChatEncoder
from mindxtrain_assets.packing.fitting import Fitted, fit, token_limit
from mindxtrain_assets.packing.shards import INDEX, write_shards
from mindxtrain_assets.packing.tree import pack

TREE_TOKENS = 8192


def _refuse_heavy_loss(job: Job, fitted: Fitted, total: int) -> None:
    data, lost = job.recipe.data, fitted.set_aside
    if fitted.rows and not is_too_many(len(lost), total, data.max_set_aside):
        return
    limit = token_limit(job)
    if fitted.longest <= limit:
        fix = "Choose a model whose template renders them"
    elif limit < data.seq_len:
        fix = f"The longest has {fitted.longest} tokens and the model takes {limit}. Choose a longer model"
    else:
        fix = f"Set data.seq_len={fitted.longest}, which fits every row"
    raise InputError(
        f"{len(lost)} of {total} training rows cannot be trained on:{examples(lost)}\n"
        f"{fix}, or raise data.max_set_aside (now {data.max_set_aside})."
    )


def run(job: Job) -> Outcome:
    encoder = ChatEncoder(job.model_dir, job.recipe.model.trust_remote_code)
    fitted = fit(read_side(job.input("dream_corpus"), "train"), encoder, token_limit(job))
    funnel = Funnel(**read_json(job.input("dream_corpus") / corpus.INDEX)["funnel"])
    _refuse_heavy_loss(job, fitted, funnel.trained)

    sequences = fitted.sequences
    wanted = job.recipe.data.shard.num_shards
    tokens = sum(len(sequence.tokens) - 1 for sequence in sequences)
    trees = list(pack(sequences, TREE_TOKENS))
    if len(trees) < wanted:
        trees = list(pack(sequences, sum(len(tree.tokens) for tree in trees) // wanted))
    job.output.mkdir()
    paths = write_shards(trees, job.output, wanted)
    shards = [{"path": path.relative_to(job.staging).as_posix(), "blake3": digest_file(path)} for path in paths]
    write_json(job.staging / "dataset_manifest.json", {"schema_version": "2", "shards": shards})

    summary = {
        "funnel": funnel.without(Counter(row["cause"] for row in fitted.set_aside)).model_dump(),
        "shards": len(paths),
        "tokens": tokens,
        "tree_tokens": sum(len(tree.tokens) for tree in trees),
        "answer_tokens": sum(sequence.answer_length for sequence in sequences),
        "longest_row": max(len(sequence.tokens) for sequence in sequences),
        "chat_template": "chatml" if encoder.uses_chatml else "the model's own",
    }
    rows = {
        "row_ids": sorted(row["row_id"] for row, _ in fitted.rows),
        "prompt_ids": sorted({row["prompt_id"] for row, _ in fitted.rows}),
        "set_aside": fitted.set_aside,
    }
    write_json(job.output / INDEX, {"schema_version": "1"} | summary | rows)

    notes = ["The model has no chat template, so ChatML is used."] if encoder.uses_chatml else []
    if fitted.set_aside:
        notes.append(f"{len(fitted.set_aside)} training rows are set aside:{examples(fitted.set_aside)}")
    if len(paths) < wanted:
        notes.append(f"data.shard.num_shards: the rows fill only {len(paths)} of {wanted} shards.")
    return Outcome(summary, notes)
