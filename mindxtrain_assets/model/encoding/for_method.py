"""The sequences that each training method takes from a row."""

from dataclasses import replace

from mindxtrain_assets.data.conversation import Conversation, answer_turns, before_turn, is_text
from mindxtrain_assets.model.encoding.chat import ChatEncoder, Unencodable
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.recipe.methods import Takes


def sequences_for(taken: Takes, row_id: str, row: Conversation, encoder: ChatEncoder, limit: int) -> list[Sequence]:
    if taken == "answers" or (taken == "everything" and is_text(row)):
        return encoder.encode(row_id, row, limit)
    if is_text(row) or (taken == "pair" and "rejected" not in row):
        raise Unencodable("it is not of the method's form")
    turn = row.get("fork", answer_turns(row)[-1])
    asked = before_turn(row, turn)

    def answered(message: dict[str, object]) -> Sequence:
        sequence = encoder.encode_last(row_id, asked | {"messages": [*asked["messages"], message]})
        if sequence.images:
            raise Unencodable("images train with full, lora and qlora only")
        return sequence

    own = answered(row["messages"][turn])
    if taken == "everything":
        if any("weight" in message for message in row["messages"]):
            raise Unencodable("cpt trains every token, and one of its answers is context only")
        return [replace(encoder.encode_last(row_id, row), answer_start=1)]
    if taken == "prompt" or "rejected" not in row:
        return [replace(own, is_rejected="label" in row)]
    return [own, replace(answered(row["rejected"][0]), is_rejected=True)]
