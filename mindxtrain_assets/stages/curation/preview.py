"""`dataset show`: rows as the model will see them, with the trained tokens marked."""

from collections.abc import Iterable, Iterator
from typing import Any, cast

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.data.parsed import facts_of
from mindxtrain_assets.data.reading.read import Read
from mindxtrain_assets.data.reading.reader import read_rows
from mindxtrain_assets.data.rows import Row
from mindxtrain_assets.data.sources import SourceFile, check_readable
from mindxtrain_assets.data.transforms import Transforms
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.encoding.fitting import Sieve, encode
from mindxtrain_assets.model.encoding.for_method import takes
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.stages.curation.rules import objection_to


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
    method, transforms = recipe.train.method.kind, Transforms(recipe.data.transforms)
    first_at: dict[str | None, dict[str, Any]] = {}

    def shown(read: Read, place: dict[str, Any]) -> dict[str, Any]:
        if read.conversation is None:
            return {"set_aside": read.reason}
        if objection := objection_to(facts_of(read), recipe.data, method, tombstones):
            return {"set_aside": objection.reason}
        if (first := first_at.setdefault(read.transformed_id or read.row_id, place)) is not place:
            return {"set_aside": "repeats {file}:{line}".format(**first)}
        row, sieve = cast(Row, {"row_id": read.row_id, "sources": [place], **read.conversation}), Sieve(limit)
        for _, sequences in sieve.passing([(row, encode(row, encoder, limit, takes(method)))]):
            return {"pieces": pieces_of(sequences, encoder)}
        return {"set_aside": sieve.set_aside[0]["reason"]}

    for file in files:
        check_readable(file.path)
        for read in read_rows(file.path, file.name, recipe.data.fields):
            yield (place := {"file": file.name, "line": read.line}) | shown(transforms.apply(read, file.name), place)
            if read.stops_run:
                raise InputError(read.stop_message(file.name))
