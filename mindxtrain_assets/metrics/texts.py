"""A row as the text that is compared with other text."""

import re
import unicodedata

from mindxtrain_assets.data.conversation import Conversation, all_messages, with_an_answer
from mindxtrain_assets.metrics.exchanges import answer_text

# Chinese, Japanese and Thai are written without spaces, so each of their characters counts as a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")


def words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def asked_and_answered(conversation: Conversation) -> tuple[str, str]:
    """A shared system prompt would make all rows look alike, so it counts only where nothing else is asked."""
    messages = all_messages(with_an_answer(conversation))
    asked = [message["content"] for message in messages if message["role"] not in ("system", "assistant")]
    answered = [answer_text(message) for message in messages if message["role"] == "assistant"]
    return "\n".join(asked or [messages[0]["content"]]), "\n".join(answered)
