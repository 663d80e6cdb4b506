"""The one thread that runs the model. Answers join and leave between its steps."""

import queue
from collections.abc import Callable, Sequence
from typing import Protocol

from mindxtrain_assets.model.engine.decoding.decoder import Request
from mindxtrain_assets.release.server.choice import Choice
from mindxtrain_assets.release.server.protocol import Refusal

MOST_CHOICES = 256


class Decoding(Protocol):
    requests: list[Request]

    def add(self, request: Request) -> Request: ...

    def step(self) -> list[Request]: ...


MakeDecoder = Callable[[Callable[[Request], bool]], Decoding]
"""Is given a function that takes a request which grew within a step, and says whether it goes on."""


class Scheduler:
    def __init__(self, make_decoder: MakeDecoder) -> None:
        self.decoder = make_decoder(self._grew)
        self.choices: dict[Request, Choice] = {}
        self._arrivals = queue.SimpleQueue[Choice | None]()

    def submit(self, choices: Sequence[Choice]) -> None:
        for choice in choices:
            self._arrivals.put(choice)

    def refuse_if_full(self, count: int) -> None:
        if len(self.choices) + self._arrivals.qsize() + count > MOST_CHOICES:
            raise Refusal(None, f"The server takes {MOST_CHOICES} answers at a time. Try again shortly.", 429)

    def _grew(self, request: Request) -> bool:
        (choice := self.choices[request]).advance()
        return not choice.is_over

    def _step(self) -> None:
        try:
            for request in self.decoder.step():
                self._grew(request)
        except Exception as error:
            for choice in self.choices.values():
                choice.fail(error)

    def run(self) -> None:
        """Until `close`."""
        while True:
            self.choices = {request: choice for request, choice in self.choices.items() if not choice.is_over}
            self.decoder.requests = [request for request in self.decoder.requests if request in self.choices]
            if self.choices and self._arrivals.empty():
                self._step()
            elif choice := self._arrivals.get():
                self.choices[self.decoder.add(choice.request)] = choice
            else:
                return

    def close(self) -> None:
        self._arrivals.put(None)
