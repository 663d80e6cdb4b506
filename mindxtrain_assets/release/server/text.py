"""An answer's text as it grows: whole characters only, and nothing from a stop string on."""

from collections.abc import Callable, Sequence


class Speller:
    """Tokens to text. A token that ends within a character waits for the rest of it."""

    def __init__(self, decode: Callable[[list[int]], str]) -> None:
        self.decode = decode
        self.before: list[int] = []
        """The tokens of the last piece. Many tokenizers spell a token otherwise at the start of a text."""
        self.waiting: list[int] = []

    def _new(self) -> str:
        return self.decode(self.before + self.waiting)[len(self.decode(self.before)) :] if self.waiting else ""

    def add(self, token: int) -> str:
        self.waiting.append(token)
        if not (text := self._new()) or text.endswith("\ufffd"):
            return ""
        self.before, self.waiting = self.waiting, []
        return text

    def rest(self) -> str:
        """A character that was never finished is U+FFFD."""
        return self._new()


class StopStrings:
    """Holds back whatever may be the start of a stop string."""

    def __init__(self, stops: Sequence[str]) -> None:
        self.stops, self.held, self.is_stopped = stops, "", False

    def add(self, text: str, is_last: bool = False) -> str:
        text = self.held + text
        if found := [at for stop in self.stops if (at := text.find(stop)) >= 0]:
            self.held, self.is_stopped = "", True
            return text[: min(found)]
        starts = (at for at in range(len(text)) if any(stop.startswith(text[at:]) for stop in self.stops))
        end = len(text) if is_last else next(starts, len(text))
        self.held = text[end:]
        return text[:end]
