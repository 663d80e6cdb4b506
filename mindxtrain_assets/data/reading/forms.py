"""The shapes that a row may have. docs/data.md lists them, in the order in which they are tried."""

from collections.abc import Collection
from typing import Any

from mindxtrain_assets.core.prefixes import common_length
from mindxtrain_assets.data.conversation import (
    CONTEXT_ONLY,
    TEXT,
    BadRow,
    Conversation,
    Message,
    all_messages,
    answer_turns,
    is_text,
)
from mindxtrain_assets.data.reading.envelopes import PAIR_NAMES, unwrap_reply, unwrap_request
from mindxtrain_assets.data.reading.fields import Row, as_options, suggest_fields, take_mapped
from mindxtrain_assets.data.reading.images import attach_images
from mindxtrain_assets.data.reading.keys import (
    ANSWER,
    PROMPT,
    Account,
    Unaccounted,
    is_picture,
    is_reasoning,
    key_names,
    key_of,
    looks_like,
)
from mindxtrain_assets.data.reading.limits import check_depth
from mindxtrain_assets.data.reading.messages import (
    REASONING,
    as_json,
    is_parts,
    is_turn,
    is_turns,
    take,
    to_messages,
    to_text,
)
from mindxtrain_assets.data.reading.tools import decoded, to_tools
from mindxtrain_assets.recipe.data import Fields

TURNS = ("messages", "conversations", "conversation")
QUESTIONS = ("instruction", "prompt", "question", "query", "input")
ANSWERS = ("completion", "output", "response", "answer")
EXPECTED = "messages, conversations, instruction/output, prompt/completion, chosen/rejected or text"
_MEDIA = ("audio", "audios", "video", "videos")
_DESIRABLE = dict.fromkeys(("true", "yes", "good", "desirable", "correct", "chosen", "accepted"), True)
_DESIRABLE |= dict.fromkeys(
    ("false", "no", "bad", "undesirable", "incorrect", "wrong", "rejected", "-1", "-1.0"), False
)
# Elsewhere than in TRL's form these may be classes.
_DESIRABLE_IN_KTO = _DESIRABLE | {"1": True, "1.0": True, "0": False, "0.0": False}


def names_a_form(keys: Collection[str]) -> bool:
    has_turns, asks, answers = (any(key in keys for key in some) for some in ((*TURNS, TEXT), QUESTIONS, ANSWERS))
    is_logged = "request" in keys and answers
    return has_turns or (asks and answers) or is_logged or all(any(key in keys for key in side) for side in PAIR_NAMES)


def _as_context(messages: list[Message]) -> list[Message]:
    return [message | CONTEXT_ONLY if message["role"] == "assistant" else message for message in messages]


def _refuse_columns(row: Row) -> None:
    def is_column(value: Any) -> bool:
        if isinstance(value, dict):
            return bool(value) and all(str(key).isdigit() for key in value)
        return isinstance(value, list) and bool(value) and all(isinstance(each, str | list) for each in value)

    values = [value for value in row.values() if value is not None]
    is_table = values and all(map(is_column, values)) and len(set(map(len, values))) == 1
    if (is_table and (len(values) > 1 or isinstance(values[0], dict))) or {"columns", "data"} <= row.keys():
        raise Unaccounted("holds the columns of a table, not a row. In pandas, save it with orient='records'")


class _Reading:
    """One row. Each key is popped from `row` as it is used, and what is left must be accounted for."""

    def __init__(self, written: Row, fields: Fields) -> None:
        self.account = Account(frozenset(map(key_of, fields.ignore)))
        self.row = self.account.open(written)
        self.whole = dict(self.row)
        _refuse_columns(self.row)
        self.mapped = take_mapped(self.row, fields, self.account) if fields.paths() else {}
        if not self.mapped.keys() & {"messages", "prompt", TEXT}:
            unwrap_request(self.row, self.account)
        self.is_of_turns = False

    def _first(self, keys: tuple[str, ...]) -> str | None:
        return next((key for key in keys if self.row.get(key) is not None), None)

    def _take(self, part: str, *keys: str) -> tuple[str, Any]:
        """The key that holds a part, and its value, which is None if the row has none."""
        if part in self.mapped:
            return self.mapped[part][0]
        key = self._first(keys)
        return key or part, self.row.pop(key or "", None)

    def _turns(self, value: Any, role: str, key: str) -> list[Message]:
        if is_turn(value) or is_turns(value):
            return to_messages(value if isinstance(value, list) else [value], self.account)
        is_content = is_parts(value) and (
            len(value) == 1 or any("type" in part for part in value if isinstance(part, dict))
        )
        if not (content := value if is_content else to_text(value, key)) or not str(content).strip():
            raise BadRow(f"{key} is null or empty")
        return to_messages([{"role": role, "content": content}], self.account)

    def _history(self) -> list[Message]:
        history = decoded(take(self.row, "history") or [], "history is")
        if is_turns(history):
            return to_messages(history, self.account)
        if not isinstance(history, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in history):
            raise BadRow("history is not a list of [question, answer] pairs")
        sides = (zip(pair, ("user", "assistant"), strict=True) for pair in history)
        return [turn for pair in sides for value, role in pair for turn in self._turns(value, role, "history")]

    def _question(self) -> list[Message]:
        """Its input and its context are part of it. Answers within it were not given as ones to learn."""
        if not (parts := self.mapped.get("prompt")):
            if not (key := self._first((*QUESTIONS, TEXT) if "answer" in self.mapped else QUESTIONS)):
                return []
            keys = [key] if is_turns(self.row[key]) else dict.fromkeys((key, "input", "context"))
            parts = [(each, self.row.pop(each, None)) for each in keys]
        if len(parts := [(key, value) for key, value in parts if value not in (None, "")] or parts[:1]) == 1:
            self.is_of_turns = is_turns(parts[0][1])
            return self._history() + _as_context(self._turns(parts[0][1], "user", parts[0][0]))
        texts = (self._turns(value, "user", key)[0]["content"] for key, value in parts if str(value).strip())
        return self._history() + self._turns("\n\n".join(texts), "user", parts[0][0])

    def _opening(self) -> tuple[list[Message], bool]:
        """The row's turns or its question, if it has either, and whether it was the turns."""
        key, listed = ("", None) if "prompt" in self.mapped else self._take("messages", *TURNS)
        if listed is None:
            messages = [] if "messages" in self.mapped else self._question()
        elif isinstance(turns := decoded(listed, f"{key} is text and"), list) and turns:
            messages, self.is_of_turns = to_messages(turns, self.account), True
        else:
            raise BadRow(f"{key} is not a list of turns, or is empty")
        key, system = self._take("system", "system", "system_prompt")
        first = self._turns(system, "system", key) if system and str(system).strip() else []
        return (messages if messages[:1] == first else first + messages), listed is not None

    def _answer(self, key: str, value: Any) -> list[Message]:
        if "answer" in self.mapped and isinstance(value, list) and not (is_turns(value) or is_parts(value)):
            value = as_json(value, key)
        answer = self._turns(unwrap_reply(value, key), "assistant", key)
        thought = next((name for name in REASONING if self.row.get(name) and isinstance(self.row[name], str)), None)
        if thought and len(answer) == 1 and "reasoning_content" not in answer[0]:
            answer[0]["reasoning_content"] = self.row.pop(thought)
        return answer

    def _answer_key(self) -> str | None:
        """Of several, the one that goes with the question's key. The others are then accounted for as unused."""
        usual = "output" if "instruction" in self.whole else "completion" if "prompt" in self.whole else ""
        if usual in self.row:
            return usual
        given = [key for key in ANSWERS if self.row.get(key) is not None]
        if any(self.row[key] != self.row[given[0]] for key in given):
            raise BadRow(f"{' and '.join(given)} differ, and either could be the answer; set data.fields.answer")
        return next(iter(given), None) or next((key for key in ANSWERS if key in self.row), None)

    def _pair(self, opening: list[Message], is_listed: bool) -> Conversation:
        """Each side is an answer or a whole conversation. Without `chosen`, the row's own last answer is that."""
        if self.row.get("chosen") is None:
            key = None if is_listed else self._answer_key()
            self.row["chosen"] = self.row.pop(key) if key else opening.pop()
        elif opening and opening[-1]["role"] == "assistant" and is_listed:
            opening = opening[:-1]
        endings = (self._turns(self.row.pop(side), "assistant", side) for side in ("chosen", "rejected"))
        system = opening[:1] if opening and opening[0]["role"] == "system" else []
        before = {"assistant": opening, "user": system}
        chosen, rejected = (before.get(turns[0]["role"], []) + turns for turns in endings)
        asked = [turn["content"].strip() for turn in opening if turn["role"] == "user"]
        if not all(any(text in turn["content"] for turn in chosen) for text in asked):
            raise BadRow("chosen is a whole conversation, and the row's prompt is not in it")
        fork = len(chosen) - 1 if chosen == rejected else common_length(chosen, rejected)
        if not all(messages[fork:] and messages[fork]["role"] == "assistant" for messages in (chosen, rejected)):
            raise BadRow("chosen and rejected do not answer the same prompt")
        pair: Conversation = {"messages": _as_context(chosen[:fork]) + chosen[fork:]}
        if chosen != rejected:
            pair["rejected"] = rejected[fork:]
        return pair if len(chosen) == fork + 1 else pair | {"fork": fork}

    def _unknown(self) -> BadRow:
        row = self.whole
        lists = [key for key, value in row.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
        if wrapped := key_names(key for key in lists if names_a_form({key_of(str(inner)) for inner in row[key][0]})):
            return BadRow(f"the rows are wrapped in {wrapped}; save that list by itself")
        if (self.mapped or names_a_form(row)) and (nulls := key_names(key for key in row if row[key] is None)):
            return BadRow(f"null or empty: {nulls}")
        found = f", and found {key_names(row)}" if key_names(row) else ""
        return self._with_a_guess(f"no conversation; expected {EXPECTED}{found}")

    def _with_a_guess(self, reason: str) -> BadRow:
        guess = {} if self.mapped else suggest_fields(self.whole)
        return BadRow(f"{reason}. Try {as_options(guess)}" if guess else reason, guess)

    def _chat(self) -> Conversation:
        messages, is_listed = self._opening()
        is_answered = is_listed and messages[-1]["role"] == "assistant"
        has_sides = [isinstance(self.row.get(side), str | list | dict) for side in ("chosen", "rejected")]
        if "answer" not in self.mapped and has_sides[1] and (has_sides[0] or is_answered or self._first(ANSWERS)):
            return self._pair(messages, is_listed)
        if not messages or all(message["role"] == "system" for message in messages):
            raise self._unknown()
        if "answer" in self.mapped:
            key, value = self.mapped["answer"][0]
        elif not is_answered and (key := self._answer_key() or "") and not (is_listed and self.row[key] is None):
            value = self.row.pop(key)
        elif is_listed:
            return {"messages": messages}
        else:
            raise self._with_a_guess(
                f"has a question and no {', '.join(ANSWERS)}; its keys are {key_names(self.whole)}"
            )
        return {"messages": (_as_context(messages) if is_listed else messages) + self._answer(key, value)}

    def _is_undesirable(self) -> bool:
        """A label that is not understood stays in the row, and stops the run."""
        key = self._first(("kto_tag", "label")) or ""
        is_kto = key == "kto_tag" or ("completion" in self.whole and not self.mapped)
        is_desirable = (_DESIRABLE_IN_KTO if is_kto else _DESIRABLE).get(str(self.row.get(key)).strip().lower())
        if is_desirable is not None:
            del self.row[key]
        return is_desirable is False

    def _conversation(self) -> Conversation:
        if media := key_names(key for key in _MEDIA if self.row.get(key)):
            raise BadRow(f"has {media}, and only text and images can be trained on")
        is_chat = self.mapped.keys() - {TEXT} or self._first((*TURNS, *QUESTIONS, "chosen", "rejected"))
        if TEXT in self.mapped or (self.row.get(TEXT) is not None and not is_chat):
            key, text = self._take(TEXT, TEXT)
            if len((text := to_text(text, key)).strip()) < 2:
                raise BadRow("the text is empty, or one character")
            return {"messages": [{"role": TEXT, "content": text}]}
        conversation = self._chat()
        if not any(message["role"] == "assistant" for message in conversation["messages"]):
            raise BadRow("no assistant answer to learn from")
        if not answer_turns(conversation):
            raise BadRow("every answer is switched off, so there is nothing to learn")
        if conversation["messages"][0]["role"] == "assistant":
            raise BadRow("the first answer has no prompt before it")
        if attach_images(conversation["messages"], self.row.get("images") or self.row.get("image")):
            self.row.pop("images", None), self.row.pop("image", None)
        key, offered = self._take("tools", "tools", "functions")
        if tools := to_tools(offered, key):
            conversation["tools"] = tools
        if self._is_undesirable():
            conversation["label"] = False
        return conversation

    def _is_lost(self, key: str, value: Any, conversation: Conversation) -> str | None:
        """What an unused key looks like, if training goes wrong without it."""
        kind, words = looks_like(key, value, is_text(conversation)), set(key.split("_"))
        is_of_a_side = "rejected" in self.whole or "rejected" in conversation
        is_a_grade = (is_of_a_side and words & {"chosen", "rejected"}) or "language_score" in self.whole  # FineWeb's
        if is_a_grade and words & {"score", "rating", "reward"}:
            return None
        if is_reasoning(key):
            return None if any("reasoning_content" in turn for turn in conversation["messages"]) else ANSWER
        if kind in (ANSWER, PROMPT) and not is_picture(key):
            said = [message["content"].strip() for message in all_messages(conversation)]
            texts = [turn.get("content") for turn in value if isinstance(turn, dict)] if is_turns(value) else [value]
            is_repeated = all(isinstance(text, str) and text.strip() in said for text in texts)
            is_in_the_prompt = kind == PROMPT and (
                (self.is_of_turns and key in QUESTIONS) or any(str(value) in each for each in said)
            )
            is_settled = ("answer" if kind == ANSWER else "prompt") in self.mapped or TEXT in self.mapped
            return None if is_repeated or is_in_the_prompt or is_settled else kind
        return kind

    def result(self) -> tuple[Conversation, list[str]]:
        conversation = self._conversation()
        self.account.close(self.row)
        lost = {
            key: kind for key, value in self.account.left.items() if (kind := self._is_lost(key, value, conversation))
        }
        if lost:
            raise self._stop(lost, is_text(conversation))
        return conversation, sorted(set(self.account.unused(is_text(conversation))))

    def _stop(self, lost: dict[str, str], in_text: bool) -> Unaccounted:
        what = ", and ".join(f"{key_names([key]) or 'a key'} looks like {kind}" for key, kind in list(lost.items())[:8])
        guess = suggest_fields(self.whole) if in_text and not self.mapped else {}
        named = [*sorted(self.account.ignored), *(key for key in lost if key_names([key]))]
        ignored = as_options({"ignore": f"[{', '.join(named)}]"}) if key_names(lost) else "it to data.fields.ignore"
        use = f"add {as_options(guess)}" if guess else "name it in data.fields, or write it as docs/data.md shows"
        return Unaccounted(
            f"{what}, but would not be used. To use it, {use}. To train without it, add {ignored}", guess
        )


def to_conversation(row: Any, fields: Fields) -> tuple[Conversation, list[str]]:
    """With the keys that were neither used nor are known to be harmless."""
    if not isinstance(row, dict):
        raise BadRow('not a JSON object; write {"messages": […]}')
    check_depth(row)
    return _Reading(row, fields).result()
