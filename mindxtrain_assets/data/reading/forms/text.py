"""Plain text, which passes through no chat template."""

from mindxtrain_assets.data.conversation import (
    TEXT,
    BadRow,
    Conversation,
)
from mindxtrain_assets.data.reading.forms.row_reader import QUESTIONS, TURNS, Form, RowReader
from mindxtrain_assets.data.reading.messages import (
    to_text,
)


def _read(reader: RowReader) -> Conversation | None:
    is_chat = reader.mapped.keys() - {TEXT} or reader.first((*TURNS, *QUESTIONS, "chosen", "rejected"))
    if TEXT not in reader.mapped and (reader.row.get(TEXT) is None or is_chat):
        return None
    key, text = reader.take(TEXT, TEXT)
    if len((text := to_text(text, key)).strip()) < 2:
        raise BadRow("the text is empty, or one character")
    return {"messages": [{"role": TEXT, "content": text}]}


FORM = Form("text", lambda keys: TEXT in keys, _read)
