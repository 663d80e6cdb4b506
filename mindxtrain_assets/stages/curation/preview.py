"""`dataset show`: rows as the model will see them, with the trained tokens marked."""

from collections.abc import Iterable, Iterator
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.data.sources import SourceFile
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.encoding.fitting import fit
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.stages.curation.dry_run import dry_run


def pieces_of(sequences: list[Sequence], encoder: ChatEncoder) -> list[dict[str, Any]]:
    """Each answer follows the one before. Where its prompt is no continuation of that, the prompt is shown whole."""
    pieces, so_far = [], ""
    for sequence in sequences:
        prompt, whole = (encoder.spelled(sequence.tokens[:end]) for end in (sequence.answer_start, None))
        answer = (
            whole[len(prompt) :]
            if whole.startswith(prompt)
            else encoder.spelled(sequence.tokens[sequence.answer_start :])
        )
        if context := prompt.removeprefix(so_far):
            pieces.append({"text": context, "trained": False})
        pieces.append({"text": answer, "trained": True} | ({"rejected": True} if sequence.is_rejected else {}))
        so_far = prompt + answer
    return pieces


def preview(
    files: Iterable[SourceFile], recipe: Recipe, encoder: ChatEncoder, limit: int, tombstones: set[str]
) -> Iterator[dict[str, Any]]:
    """A row that stops a run is shown as set aside, and then ends the preview with the same error."""
    for line in dry_run(files, recipe.data, method := recipe.train.method, tombstones):
        place = line.place | (
            {"metadata": about} if (about := line.read.metadata and line.read.metadata.to_dict()) else {}
        )
        if line.objection:
            yield place | {"set_aside": line.objection.reason}
        elif (fitted := fit([line.row], encoder, limit, method.takes)).rows:
            yield place | {"pieces": pieces_of(fitted.sequences, encoder)}
        else:
            yield place | {"set_aside": fitted.set_aside[0]["reason"]}
        if line.read.stops_run:
            raise InputError(line.read.stop_message(line.place["file"]))
