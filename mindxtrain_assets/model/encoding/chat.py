"""Turns conversations into tokens with the model's chat template. Only answers are labelled.

Each answer is encoded behind the exact prompt that a server would build for it, because some templates
render a turn differently once a later one exists. Prefix trees merge whatever those prompts share.
"""

import json
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from jinja2 import TemplateError

from mindxtrain_assets.core.errors import InputError, first_line
from mindxtrain_assets.core.prefixes import common_length
from mindxtrain_assets.data.conversation import Conversation, Message, answer_turns, before_turn, images_in, is_text
from mindxtrain_assets.model.encoding.images import BadImage, ImageEncoder, with_parts
from mindxtrain_assets.model.encoding.rendering import (
    answer_in,
    for_template,
    hint,
    missing_from_answer,
    missing_from_prompt,
    squeezed,
)
from mindxtrain_assets.model.encoding.tokenizers import (
    declared_ends,
    has_tokenizer,
    load_tokenizer,
    on_day,
    template_in,
)
from mindxtrain_assets.model.encoding.tool_template import PRELUDE, uses_tools
from mindxtrain_assets.model.encoding.tree import Sequence

CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
# For a model without a template: prompts are plain ChatML, but the answer ends as the model's documents did. It has
# never written <|im_end|>, whose output row no adapter can tell from those of its other unused tokens.
FALLBACK = CHATML.replace(
    "'<|im_end|>\\n'",
    "(eos_token if eos_token and loop.last and message['role'] == 'assistant' and not add_generation_prompt"
    " else '<|im_end|>\\n')",
)
# Each answer costs as much as all before it, so a row with more is first tried by its last.
MANY_ANSWERS = 16


_A_TOOL_CALL: Conversation = {
    "messages": [
        {"role": "user", "content": "Hello"},
        {
            "role": "assistant",
            "content": "",
            "tool_calls": [{"id": "call00001", "type": "function", "function": {"name": "greet", "arguments": {}}}],
        },
    ]
}


class Unencodable(ValueError):
    """Why one row cannot be rendered for this model."""


class ChatEncoder:
    """The tokenizer and template of the model in `folder`, or those that its `checkpoint` brings along.

    A template that prints the date prints `date`, or else today's. One that cannot render a tool call is given the
    prelude for the rows that have tools. A client's request gets it only if the checkpoint was saved with it.
    """

    def __init__(
        self, folder: Path, trust_remote_code: bool = False, checkpoint: Path | None = None, date: str | None = None
    ) -> None:
        self.tokenizer = base = load_tokenizer(folder, trust_remote_code)
        self.image_encoder, self.date = ImageEncoder(folder), date or datetime.now().date().isoformat()
        if checkpoint and checkpoint != folder and has_tokenizer(checkpoint):
            self.tokenizer = load_tokenizer(checkpoint, trust_remote_code)
        elif checkpoint:
            base.chat_template = template_in(checkpoint) or base.chat_template
        self._declared_ends = declared_ends(checkpoint) if checkpoint else set()
        self._text_end = self.tokenizer.eos_token_id
        if self.tokenizer is base or base.get_vocab().items() <= self.tokenizer.get_vocab().items():
            self.tokenizer.chat_template = self.tokenizer.chat_template or base.chat_template
            self._declared_ends |= declared_ends(folder) | {base.eos_token_id}
            self._text_end = base.eos_token_id
        self.tokenizer.chat_template = self.tokenizer.chat_template or FALLBACK
        self.uses_chatml = self.tokenizer.chat_template in (FALLBACK, PRELUDE + FALLBACK)
        added = self.tokenizer.added_tokens_decoder
        self._control = {index: token.content for index, token in added.items() if token.special}
        self._control_text = re.compile("|".join(map(re.escape, self._control.values())) or "(?!)")
        self._declared_ends &= set(range(len(self.tokenizer)))
        if self.uses_chatml:  # It may copy that token from its prompt, or have learned it as a parent.
            self._declared_ends |= {index for index, text in self._control.items() if text == "<|im_end|>"}
        probe = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hello"}]
        try:
            self.end_token = self.encode("", {"messages": probe})[0].tokens[-1]
        except Unencodable as error:
            raise InputError(f"model.name: a plain exchange fails with this model: {error}.") from None

    @property
    def stop_tokens(self) -> list[int]:
        """The tokens that end an answer. Some templates end a tool call with one of its own."""
        ends = {self.end_token, self.tokenizer.eos_token_id, *self._declared_ends}
        with suppress(Unencodable):
            ends.add(self.encode("", _A_TOOL_CALL)[0].tokens[-1])
        return sorted(ends - {None})

    @property
    def control_tokens(self) -> list[int]:
        return sorted(self._control)

    @property
    def _document_end(self) -> int:
        return self.end_token if self._text_end is None else self._text_end

    @property
    def text_start(self) -> list[int]:
        """What stands before plain text: the tokenizer's first token, or else the end of the document before."""
        return list(self.tokenizer("")["input_ids"][:1]) or [self._document_end]

    @cached_property
    def lacks_tools(self) -> bool:
        """Whether the template cannot render a tool call, and could with the prelude."""
        if self.image_encoder.takes_images or not isinstance(self.tokenizer.chat_template, str):
            return False
        try:
            return bool(missing_from_prompt(_A_TOOL_CALL, self._render(_A_TOOL_CALL, for_answer=False)))
        except Unencodable:
            return True

    def add_tools(self) -> None:
        """Makes the prelude a part of the template, where that needs it."""
        if self.lacks_tools:
            self.tokenizer.chat_template, self.lacks_tools = PRELUDE + self.tokenizer.chat_template, False

    def save(self, folder: Path) -> None:
        """The tokenizer with its template, ending generation where training ended an answer."""
        self.tokenizer.eos_token = self.tokenizer.convert_ids_to_tokens(self.end_token)
        self.tokenizer.save_pretrained(folder)
        self.image_encoder.save(folder)

    def prompt_tokens(self, messages: list[Message]) -> list[int]:
        """What the model is given to answer a conversation."""
        return self._tokens(self._render({"messages": messages}, for_answer=True))

    def request_tokens(self, conversation: Conversation) -> list[int]:
        """For a client's conversation. None of it may be left out, and a control token in its text stays text."""
        prompt = self._render(conversation, for_answer=True)
        if part := missing_from_prompt(conversation, prompt):
            raise Unencodable(f"the chat template leaves out {part}")
        if self._control_token_in(conversation):
            options = {"tokenize": True, "return_dict": False, "sanitize_control_tokens": True}
            return self._with_images(self._apply_template(conversation, True, "", **options), conversation["messages"])
        return self._with_images(self._tokens(prompt), conversation["messages"])

    def decode(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True))

    def spelled(self, tokens: Iterable[int]) -> str:
        """The text of the tokens, control tokens included."""
        return str(self.tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False))

    def encode(self, row_id: str, conversation: Conversation, limit: int = sys.maxsize) -> list[Sequence]:
        """One sequence for each answer. Plain text is one sequence, or as many as keep within `limit` tokens."""
        self._refuse_control_tokens(conversation)
        if is_text(conversation):
            return self._encode_text(row_id, [message["content"] for message in conversation["messages"]], limit)
        turns = answer_turns(conversation)
        if (
            len(turns) > MANY_ANSWERS
            and len((last := self._encode_turn(row_id, conversation, turns[-1])).tokens) > limit
        ):
            return [last]
        return [self._encode_turn(row_id, conversation, turn) for turn in turns]

    def encode_last(self, row_id: str, conversation: Conversation) -> Sequence:
        self._refuse_control_tokens(conversation)
        return self._encode_turn(row_id, conversation, answer_turns(conversation)[-1])

    def _control_token_in(self, conversation: Conversation) -> re.Match[str] | None:
        as_text = json.dumps([conversation["messages"], conversation.get("tools")], ensure_ascii=False)
        return self._control_text.search(as_text)

    def _refuse_control_tokens(self, conversation: Conversation) -> None:
        if control := self._control_token_in(conversation):
            raise Unencodable(f"its text holds the model's control token {control.group()}")

    def _encode_text(self, row_id: str, texts: list[str], limit: int) -> list[Sequence]:
        start, end = self.text_start, self._document_end
        if len(texts) > 1:
            whole = self._tokens(texts[0] + texts[1])
            middle = common_length(self._tokens(texts[0]), whole)
            asked, answer = start + whole[:middle], [*whole[middle:], end]
            # Only evaluation gives text a prompt. It looks at one window, around the middle.
            asked = asked[-max(limit // 2, limit - len(answer)) :]
            return [Sequence(row_id, tuple(asked + answer)[:limit], len(asked))]
        tokens = (*start, *self._whole_tokens(texts[0]), end)
        return [Sequence(row_id, tokens[at : at + limit], 1) for at in range(0, len(tokens) - 1, limit - 1)]

    def _render(self, conversation: Conversation, for_answer: bool, prelude: str = "") -> str:
        return str(self._apply_template(conversation, for_answer, prelude, tokenize=False))

    def _apply_template(self, conversation: Conversation, for_answer: bool, prelude: str = "", **options: bool) -> Any:
        messages = map(for_template, conversation["messages"])
        try:
            template = prelude + self.tokenizer.get_chat_template(tools=conversation.get("tools"))
            return self.tokenizer.apply_chat_template(
                list(map(with_parts, messages) if self.image_encoder.takes_images else messages),
                tools=conversation.get("tools"),
                add_generation_prompt=for_answer,
                **options,
                **{"chat_template": template} | on_day(template, self.date),
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise Unencodable(f"the chat template refuses it: {first_line(error)}") from None

    def _tokens(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def _whole_tokens(self, text: str, after: str = "") -> list[int]:
        """A tokenizer without a token for each byte drops or masks the characters that it does not know."""
        tokens = self._tokens_after(after, text) if after else self._tokens(text)
        if not text.isascii() and (lost := set(squeezed(text)) - set(squeezed(self.spelled(tokens)))):
            raise Unencodable(f"the tokenizer cannot spell the character U+{ord(min(lost)):04X}")
        return tokens

    def _tokens_after(self, prompt: str, answer: str) -> list[int]:
        """Many tokenizers put a space before a text that stands alone, which an answer does not."""
        for before in (prompt[-64:], "\n", "a"):  # The answer's first letters may merge with the prompt's last.
            head, whole = self._tokens(before), self._tokens(before + answer)
            if head and whole[: len(head)] == head:
                return whole[len(head) :]
        return self._tokens(answer)

    def _encode_turn(self, row_id: str, conversation: Conversation, turn: int) -> Sequence:
        prelude = PRELUDE if uses_tools(conversation) and self.lacks_tools else ""
        prompt = self._render(before_turn(conversation, turn), for_answer=True, prelude=prelude)
        whole = self._render(before_turn(conversation, turn + 1), for_answer=False, prelude=prelude)
        message = conversation["messages"][turn]
        answer = answer_in(whole, prompt, message)
        if part := missing_from_prompt(before_turn(conversation, turn), prompt):
            raise Unencodable(f"the chat template leaves out {part}{hint(part, message)}")
        if part := missing_from_answer(message, answer):
            raise Unencodable(f"the chat template leaves out {part} of message {turn + 1}{hint(part, message)}")
        prompt_tokens, answer_tokens = self._whole_tokens(prompt), self._whole_tokens(answer.rstrip(), prompt)
        if not answer_tokens or answer_tokens[-1] not in self._control:
            if self.tokenizer.eos_token_id is None:
                raise Unencodable("neither the chat template nor the tokenizer has an end token")
            answer_tokens.append(self.tokenizer.eos_token_id)
        images = images_in(conversation["messages"][:turn])
        prompt_tokens = self._with_images(prompt_tokens, conversation["messages"][:turn])
        return Sequence(row_id, tuple(prompt_tokens + answer_tokens), len(prompt_tokens), images=images)

    def _with_images(self, tokens: list[int], messages: list[Message]) -> list[int]:
        try:
            return self.image_encoder.expand_image_tokens(tokens, images) if (images := images_in(messages)) else tokens
        except BadImage as error:
            raise Unencodable(str(error)) from None
