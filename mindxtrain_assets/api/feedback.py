"""A user's word on an answer, at the gateway or in the console."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from mindxtrain_assets.data.reading.read import read_value


class Feedback(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    id: str = Field(description="That of the chat completion.")
    score: float | None = Field(None, ge=-1, le=1, description="1 or true is good; 0, -1 or false is bad.")
    correction: str | dict[str, Any] | None = Field(None, description="The right answer, as text or as a message.")

    @field_validator("correction")
    @classmethod
    def _is_an_answer(cls, given: str | dict[str, Any] | None) -> dict[str, Any] | None:
        if given is None:
            return None
        message = {"role": "assistant"} | ({"content": given} if isinstance(given, str) else given)
        if reason := read_value(1, {"messages": [{"role": "user", "content": "?"}, message]}).reason:
            raise ValueError(f"is no answer to train on: {reason.removeprefix('message 2: ')}")
        return message

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.score is None and self.correction is None:
            raise ValueError("give a score, a correction or both")
        return self

    @property
    def to_keep(self) -> dict[str, Any]:
        """It replaces any earlier feedback on the answer."""
        return {"score": self.score, "correction": self.correction}
