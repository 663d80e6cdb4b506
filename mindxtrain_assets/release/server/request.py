"""A request for a chat completion. Each field is obeyed, or else the request is refused."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from mindxtrain_assets.core.text import suggest
from mindxtrain_assets.release.server.protocol import Refusal, refuse_broken_text

Penalty = Annotated[float, Field(ge=-2, le=2)]
Count = Annotated[int, Field(ge=1)]


class _Shape(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, given: Any) -> Any:
        return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given


class ImageUrl(_Shape):
    url: str
    detail: Literal["auto"] = "auto"


class Part(_Shape):
    type: Literal["text", "image_url"]
    text: str | None = None
    image_url: ImageUrl | None = None

    @model_validator(mode="after")
    def _has_its_content(self) -> Self:
        if self.model_fields_set != {"type", self.type}:
            raise ValueError(f"a part of the type {self.type} has `{self.type}`, and nothing else")
        return self


class Called(_Shape):
    name: str
    arguments: str
    parsed_arguments: Any = Field(None, exclude=True)
    """The official client adds it to a reply, which may come back as a message."""

    @field_validator("arguments")
    @classmethod
    def _is_an_object(cls, text: str) -> str:
        if not isinstance(parsed := json.loads(text or "{}"), dict):
            raise ValueError("it must be the JSON of an object")
        refuse_broken_text({"messages": {"tool_calls": parsed}})
        return text or "{}"


class ToolCall(_Shape):
    id: str | None = None
    type: Literal["function"] = "function"
    function: Called
    index: int | None = Field(None, exclude=True)


class Message(_Shape):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: list[Part] = []
    name: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[ToolCall] = []
    tool_call_id: str | None = None
    annotations: list[Any] = Field([], exclude=True)
    parsed: Any = Field(None, exclude=True)

    @field_validator("content", mode="before")
    @classmethod
    def _as_parts(cls, content: Any) -> Any:
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if "content" not in self.model_fields_set and not self.tool_calls:
            raise ValueError("a message needs content, or tool_calls")
        return self


class Named(_Shape):
    name: str = Field(min_length=1)


class Function(Named):
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool = False


class Tool(_Shape):
    type: Literal["function"]
    function: Function


class NamedChoice(_Shape):
    type: Literal["function"]
    function: Named


class JsonSchema(_Shape):
    name: str | None = None
    description: str | None = None
    definition: dict[str, Any] = Field(alias="schema")
    strict: bool = False
    """The schema is always enforced."""


class ResponseFormat(_Shape):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: JsonSchema | None = None

    @model_validator(mode="after")
    def _has_its_schema(self) -> Self:
        if (self.type == "json_schema") != (self.json_schema is not None):
            raise ValueError("`json_schema` and the type json_schema go together")
        return self

    @property
    def definition(self) -> dict[str, Any] | None:
        """The JSON Schema of the answer, unless that is free text."""
        if self.json_schema:
            return self.json_schema.definition
        return {"type": "object"} if self.type == "json_object" else None


class StreamOptions(_Shape):
    include_usage: bool = False
    include_obfuscation: Literal[False] = False


class ChatRequest(_Shape):
    model: str = ""
    messages: list[Message] = Field(min_length=1)
    max_tokens: Count | None = None
    max_completion_tokens: Count | None = None
    n: int = Field(1, ge=1, le=128)
    stop: list[Annotated[str, Field(min_length=1, max_length=1000)]] = Field([], max_length=16)
    stream: bool = False
    stream_options: StreamOptions | None = None

    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float = Field(1, ge=0, le=1)
    top_k: int = Field(0, ge=-1)
    min_p: float = Field(0, ge=0, le=1)
    seed: int | None = None
    frequency_penalty: Penalty = 0
    presence_penalty: Penalty = 0
    logit_bias: dict[Annotated[str, Field(pattern=r"^[0-9]{1,9}$")], Annotated[float, Field(ge=-100, le=100)]] = {}
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=20)

    response_format: ResponseFormat = ResponseFormat()
    tools: list[Tool] = Field([], max_length=128)
    tool_choice: Literal["none", "auto", "required"] | NamedChoice = "auto"
    parallel_tool_calls: bool = True

    # These ask for what happens anyway, or are labels that change no answer.
    store: Literal[False] = False
    modalities: list[Literal["text"]] = []
    service_tier: Literal["auto", "default"] = "auto"
    user: str = ""
    safety_identifier: str = ""
    prompt_cache_key: str = ""
    metadata: dict[str, str] = {}

    @field_validator("stop", mode="before")
    @classmethod
    def _as_a_list(cls, stop: Any) -> Any:
        return [stop] if isinstance(stop, str) else stop

    @property
    def most_tokens(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens

    @property
    def length_field(self) -> str:
        return "max_completion_tokens" if self.max_completion_tokens else "max_tokens"

    @property
    def heat(self) -> float:
        """The temperature. Left out, it is 0 as in evaluation, unless another field speaks of sampling."""
        if self.temperature is not None:
            return self.temperature
        return 1.0 if self.top_p < 1 or self.top_k > 0 or self.min_p else 0.0

    @property
    def offered(self) -> list[Tool]:
        """The tools that the model is shown."""
        return [] if self.tool_choice == "none" else self.tools

    @property
    def forced(self) -> list[Function]:
        """The functions of which the answer must call one. Empty where it need not."""
        functions = [tool.function for tool in self.tools]
        if isinstance(self.tool_choice, NamedChoice):
            return [function for function in functions if function.name == self.tool_choice.function.name]
        return functions if self.tool_choice == "required" else []

    def refuse_unknown_tokens(self, vocabulary: int) -> None:
        if unknown := [token for token in self.logit_bias if int(token) >= vocabulary]:
            raise Refusal("logit_bias", f"there is no token {unknown[0]}. The ids end at {vocabulary - 1}.")

    def refuse_conflicts(self) -> None:
        is_optional = bool(self.offered) and not self.forced
        conflicts = {
            "max_tokens": (
                self.max_tokens not in (None, self.most_tokens),
                "it differs from max_completion_tokens. Give one of them.",
            ),
            "top_logprobs": (self.top_logprobs and not self.logprobs, "it needs logprobs: true."),
            "stream_options": (self.stream_options and not self.stream, "it needs stream: true."),
            "tool_choice": (
                self.tool_choice not in ("none", "auto") and not self.forced,
                "it asks for a function that is not in `tools`. Add it there.",
            ),
            "response_format": (
                self.offered and self.response_format.type != "text",
                "it cannot be combined with tools. Set tool_choice to none, or leave it out.",
            ),
            "tools": (
                is_optional and any(tool.function.strict for tool in self.tools),
                "`strict` is enforced only where tool_choice is required or names a function. Set that, or drop it.",
            ),
        }
        for param, (is_so, why) in conflicts.items():
            if is_so:
                raise Refusal(param, why)


def _refusal_of(error: ValidationError) -> Refusal:
    fault = error.errors()[0]
    place = fault["loc"]
    if place[0] == "tool_choice":
        return Refusal("tool_choice", 'give none, auto, required, or {"type": "function", "function": {"name": NAME}}.')
    param = ".".join(str(each) for each in place if each != "[key]")
    if fault["type"] == "extra_forbidden":
        hint = suggest(param, ChatRequest.model_fields) if len(place) == 1 else ""
        return Refusal(param, f"this server has no such field. Leave it out.{hint}", code="unsupported_parameter")
    return Refusal(param, f"{fault['msg'].removeprefix('Value error, ')}.")


def read_request(data: bytes, served: str) -> ChatRequest:
    try:
        body = json.loads(data)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise Refusal(None, "The body is not a JSON object in UTF-8.")
    refuse_broken_text(body)
    try:
        request = ChatRequest.model_validate(body)
    except ValidationError as error:
        raise _refusal_of(error) from None
    if request.model not in ("", served):
        raise Refusal("model", f"this server has only {served}. Ask for that.", 404, "model_not_found")
    request.refuse_conflicts()
    return request
