"""A canary's trial: which users it gets, what they say, and when that is enough."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.files import to_json_line
from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.metrics.sequential import PairedTest
from mindxtrain_assets.provenance.signing.ledger import Entry

ALPHA, MOST_PAIRS = 0.05, 5000


def falls_within(share: float, user: str, salt: object) -> bool:
    return int(digest_json([salt, user])[:12], 16) < share * 16**12


class Trial:
    """One user's outcomes depend on each other, so only the first counts. An error is an outcome of 0.

    All requests count in a second test, on errors alone, which can only withdraw. Outcomes are kept on disk, since a
    trial that began again at each start would give a worse model more chances.
    """

    def __init__(self, home: Path, entry: Entry) -> None:
        self.entry, self.salt = entry, digest_json([entry.details["manifest"], entry.number])
        self.path = home / "trials" / f"{self.salt[:32]}.jsonl"
        self.feedback, self.answers, self._heard = PairedTest(), PairedTest(), set[str]()
        self.path.parent.mkdir(exist_ok=True)
        with self.path.open("a+b") as file:
            file.write(b"\n")  # A kill may have cut the last line.
        for line in self.path.read_bytes().split():
            with suppress(ValueError):
                self._count(*json.loads(line))

    def takes(self, user: str) -> bool:
        return falls_within(self.entry.details["share"], user, self.salt)

    def _count(self, is_canary: bool, outcome: float, user: str | None) -> None:
        if user is None:
            self.answers.add(is_canary, outcome)
        elif user not in self._heard:
            self._heard.add(user)
            self.feedback.add(is_canary, outcome)

    def _keep(self, is_canary: bool, outcome: float, user: str | None) -> None:
        self._count(is_canary, outcome, user)
        with suppress(OSError), self.path.open("a", encoding="utf-8") as file:
            file.write(to_json_line([is_canary, outcome, user]))

    def judged(self, is_canary: bool, user: str, score: float) -> None:
        self._keep(is_canary, max(score, 0), digest_json([self.salt, "user", user])[:16])

    def answered(self, is_canary: bool, user: str, has_failed: bool) -> None:
        self._keep(is_canary, float(not has_failed), None)
        if has_failed:
            self.judged(is_canary, user, 0)

    @property
    def decision(self) -> tuple[bool, str] | None:
        """Whether to promote it, and why."""
        if self.answers.p_value(new_is_better=False) <= ALPHA:
            return False, "as a canary it failed more requests, beyond chance"
        if self.feedback.p_value(new_is_better=False) <= ALPHA:
            return False, "as a canary it got worse feedback, beyond chance"
        if self.feedback.p_value(new_is_better=True) <= ALPHA:
            return True, "as a canary it got better feedback, beyond chance"
        return (False, "as a canary it showed no gain") if self.feedback.pairs >= MOST_PAIRS else None

    @property
    def evidence(self) -> dict[str, Any]:
        def summary(test: PairedTest) -> dict[str, float]:
            means = {
                name: test.sums[side] / max(test.pairs, 1) for name, side in (("canary", True), ("incumbent", False))
            }
            return {"pairs": test.pairs, **means, "p_better": test.p_value(True), "p_worse": test.p_value(False)}

        return {"alpha": ALPHA, "feedback": summary(self.feedback), "answered": summary(self.answers)}
