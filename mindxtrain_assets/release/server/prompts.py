"""A request's messages as the conversation that training would have made of them, and as its tokens."""

import json
from dataclasses import dataclass

from mindxtrain_assets.data.conversation import IMAGE, BadRow, Conversation, Message, images_in
from mindxtrain_assets.data.reading.images import image_of
from mindxtrain_assets.model.encoding.chat import ChatEncoder, Unencodable
from mindxtrain_assets.release.server import request as shapes
from mindxtrain_assets.release.server.protocol import Refusal

# A text with more characters than this for each token of the context is refused before it is tokenized.
_MOST_CHARACTERS_A_TOKEN = 256


@dataclass(frozen=True)
class Prompt:
    tokens: list[int]
    images: tuple[str, ...]


def _message(given: shapes.Message, place: str) -> Message:
    message: Message = given.model_dump(exclude_unset=True, exclude={"content", "tool_calls"})
    message["role"] = "system" if given.role == "developer" else given.role
    try:
        images = [image_of(part.image_url.url) for part in given.content if part.image_url]
    except BadRow:
        raise Refusal(place, "nothing is fetched. Give the image as a base64 data URI.") from None
    texts = [IMAGE if part.text is None else part.text for part in given.content]
    message["content"] = ("" if images else "\n").join(texts)
    if images:
        if message["content"].count(IMAGE) != len(images):
            raise Refusal(place, f"beside an image, the text may not hold {IMAGE}. Remove it.")
        message["images"] = images
    if given.tool_calls:
        message["tool_calls"] = [call.model_dump(exclude_none=True) for call in given.tool_calls]
        for call in message["tool_calls"]:
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return message


def conversation_of(request: shapes.ChatRequest) -> Conversation:
    messages = [_message(each, f"messages.{number}.content") for number, each in enumerate(request.messages)]
    conversation: Conversation = {"messages": messages}
    if request.offered:
        conversation["tools"] = [tool.model_dump(exclude_unset=True) for tool in request.offered]
    return conversation


def too_long(param: str, why: str) -> Refusal:
    return Refusal(param, why, code="context_length_exceeded")


def left_out(why: str) -> Refusal:
    param = "tools" if why.endswith("the tools") else "messages"
    return Refusal(param, f"this model cannot be asked so, as {why}. Ask without that.")


def prompt_of(request: shapes.ChatRequest, encoder: ChatEncoder, limit: int) -> Prompt:
    conversation = conversation_of(request)
    images = images_in(conversation["messages"])
    if images and not encoder.image_encoder.takes_images:
        raise Refusal("messages", "this model takes no images. Send text only.")
    if sum(len(message["content"]) for message in conversation["messages"]) > _MOST_CHARACTERS_A_TOKEN * limit:
        raise too_long("messages", f"they are far longer than the {limit} tokens that this model takes. Shorten them.")
    try:
        return Prompt(encoder.request_tokens(conversation), images)
    except Unencodable as error:
        raise left_out(str(error)) from None


def room_for_answer(request: shapes.ChatRequest, prompt_tokens: int, limit: int) -> int:
    """How many tokens the answer may have."""
    room, taken = limit - prompt_tokens, f"the prompt has {prompt_tokens} tokens, and this model takes {limit}"
    if room < 1:
        raise too_long("messages", f"{taken} with the answer. Shorten it.")
    if (request.most_tokens or room) > room:
        raise too_long(request.length_field, f"{taken} in all. Ask for at most {room}.")
    return request.most_tokens or room
