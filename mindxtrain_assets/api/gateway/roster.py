"""Keeps a checked server running for each model that the ledger asks for, and says which one takes a request."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fastapi import HTTPException

from mindxtrain_assets.api.gateway.trial import Trial, falls_within
from mindxtrain_assets.api.gateway.wanted import Wanted, wanted_now
from mindxtrain_assets.clients.webhook import notify
from mindxtrain_assets.core.errors import MindxtrainError, describe_os_error
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.registry.decisions import end_trial
from mindxtrain_assets.release.follow import after_promotion
from mindxtrain_assets.release.private_server import Model, PrivateServer
from mindxtrain_assets.release.serving.chat_backend import Backend
from mindxtrain_assets.release.serving.handover import DRAIN_SECONDS

TICK_SECONDS, LOOK_SECONDS, WAIT_SECONDS = 0.05, 2, 600
_MOST_FAILED_STARTS = 3


@dataclass(eq=False)
class Arm:
    """A server that requests may go to. The teacher has no model of ours, and no process."""

    name: str
    backend: Backend
    model: Model | None = None
    process: PrivateServer | None = None
    busy: int = 0
    is_usable: bool = True
    is_tainted: bool = False
    is_retiring: bool = False


@dataclass
class Roster:
    home: Path
    wanted: Wanted
    start: Callable[[Model], PrivateServer]
    log: Log
    teacher: Arm | None = None
    teacher_share: float = 0
    incumbent: Arm | None = None
    trial: Trial | None = None
    fault: str | None = None
    """Why the ledger cannot be followed, or the incumbent not be started."""
    switches: int = 0

    def __post_init__(self) -> None:
        self.arms: list[Arm] = []
        self._seen: object = None
        self._looked_at, self._looking = 0.0, asyncio.Lock()
        self._failed: dict[Model, tuple[int, float]] = {}
        self._starting: dict[Model, asyncio.Task[None]] = {}
        self._chores: set[asyncio.Task[None]] = set()

    def _stamp(self) -> object:
        with suppress(FileNotFoundError):
            status = (self.home / "ledger.jsonl").stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
        return ()

    async def look(self, again: bool = False) -> None:
        """Reads the ledger if it has changed. Each request asks, so that a tombstone holds from that moment."""
        if not again and self._stamp() == self._seen:
            return
        async with self._looking:
            if again or (self._stamp() != self._seen):
                stamp, self._looked_at = self._stamp(), time.monotonic()
                running = [arm.model for arm in self.arms if arm.model]
                self.wanted = await asyncio.to_thread(wanted_now, self.home, self.wanted, running, bool(self.teacher))
                if self.wanted.fault:
                    self.complain(self.wanted.fault)
                for arm in self.arms:
                    if arm.model in self.wanted.tainted and not arm.is_tainted:
                        self.log(f"{arm.name} learned a forgotten row, and answers no more")
                        arm.is_usable, arm.is_tainted = False, True
                self._seen = stamp

    def complain(self, fault: str) -> None:
        if fault != self.fault:
            self.log(f"note: {fault}")
        self.fault = fault

    def arm_of(self, model: Model | None) -> Arm | None:
        return next((arm for arm in self.arms if arm.model == model and arm.is_usable), None)

    async def _start(self, model: Model) -> None:
        self.log(f"starting {model.name}")
        try:
            server = await asyncio.to_thread(self.start, model)
            arm = Arm(model.name, Backend(model.name, server.url, server.key, server.served_as), model, server)
            is_running = await asyncio.to_thread(server.is_running)
            async with self._looking:  # A row may have been forgotten meanwhile, so the next request looks again.
                arm.is_usable, self._seen = is_running, None
                self.arms.append(arm)
            if not is_running:
                raise MindxtrainError("Its server ended before it got a request.")
            self._failed.pop(model, None)
        except (MindxtrainError, OSError) as error:
            count = self._failed.get(model, (0, 0))[0] + 1
            self._failed[model] = count, time.monotonic() + min(2 ** (count - 1), 60)
            self.complain(f"{model.name} did not start, and is tried again. {error}")
        finally:
            del self._starting[model]

    async def _retire(self, arm: Arm) -> None:
        """A tainted server is ended at once. Any other finishes its answers."""
        deadline = time.monotonic() + DRAIN_SECONDS
        while arm.busy and not arm.is_tainted and time.monotonic() < deadline:
            await asyncio.sleep(TICK_SECONDS)
        assert arm.process
        with suppress(MindxtrainError):
            await asyncio.to_thread(arm.process.stop)
        self.arms.remove(arm)

    def _switch(self) -> None:
        wanted, new = self.wanted, self.arm_of(self.wanted.incumbent)
        if (new or not wanted.incumbent) and new is not self.incumbent:
            self.incumbent, self.switches, self.fault = new, self.switches + 1, None
            self.log(f"{new.name if new else 'no model of ours'} answers now")
        if wanted.canary != (self.trial and self.trial.entry):
            if self.trial:
                self.trial.path.unlink(missing_ok=True)
            self.trial = Trial(self.home, wanted.canary) if wanted.canary else None
        for model in wanted.models:
            is_due = self._failed.get(model, (0, 0))[1] <= time.monotonic() and model not in wanted.tainted
            if is_due and not (self.arm_of(model) or model in self._starting):
                self._starting[model] = asyncio.create_task(self._start(model))
        for arm in self.arms:
            is_needed = arm.is_usable and (arm is self.incumbent or arm.model in wanted.models)
            if not (is_needed or arm.is_retiring):
                arm.is_usable, arm.is_retiring = False, True
                self._chores.add(chore := asyncio.create_task(self._retire(arm)))
                chore.add_done_callback(self._chores.discard)

    def _decide(self, trial: Trial, is_better: bool, reason: str) -> None:
        if entry := end_trial(self.home, trial.entry, is_better, reason, trial.evidence):
            self.log(str(entry))
            notify(entry.kind, entry.generation, str(entry), self.log, **entry.details)
            if is_better:
                after_promotion(RunFolder(self.home, str(entry.generation)), self.log)

    async def _judge(self, trial: Trial) -> None:
        failures = self._failed.get(Model(str(trial.entry.generation)), (0, 0))[0]
        decision = (
            (False, "as a canary its server did not start") if failures >= _MOST_FAILED_STARTS else trial.decision
        )
        try:
            if decision:
                await asyncio.to_thread(self._decide, trial, *decision)
        except (MindxtrainError, OSError) as error:
            self.complain(f"the canary's trial has ended, but: {error}")
            await asyncio.sleep(60)

    async def check(self, arm: Arm) -> None:
        if arm.process and arm.is_usable and not await asyncio.to_thread(arm.process.is_running):
            self.log(f"note: the server of {arm.name} has ended")
            arm.is_usable = False

    async def follow(self) -> None:
        """Runs until it is cancelled, and then ends every server."""
        judging = None
        try:
            while True:
                if is_due := time.monotonic() - self._looked_at > LOOK_SECONDS:
                    await asyncio.gather(*map(self.check, self.arms))
                await self.look(again=is_due)
                try:
                    self._switch()
                except OSError as error:
                    self.complain(describe_os_error(error))
                if self.trial and (judging is None or judging.done()):
                    judging = asyncio.create_task(self._judge(self.trial))
                await asyncio.sleep(TICK_SECONDS)
        finally:
            await asyncio.gather(*self._starting.values(), return_exceptions=True)
            await asyncio.gather(*(asyncio.to_thread(arm.process.stop) for arm in self.arms if arm.process))

    def _choice(self, user: str, spares_canary: bool) -> tuple[Arm, Trial | None] | None:
        if self.teacher and self.wanted.incumbent and falls_within(self.teacher_share, user, "teacher"):
            return self.teacher, None
        trial = self.trial if self.trial and self.trial.entry == self.wanted.canary and not spares_canary else None
        canary = self.arm_of(Model(str(trial.entry.generation))) if trial else None
        if trial and canary and trial.takes(user):
            return canary, trial
        ready = self.arm_of(self.wanted.incumbent) or (
            self.incumbent if self.incumbent and self.incumbent.is_usable else None
        )
        arm = ready or self.teacher
        is_rival = arm is not None and arm.model == self.wanted.incumbent
        return (arm, trial if canary and is_rival else None) if arm else None

    async def choose(self, user: str, spares_canary: bool = False) -> tuple[Arm, Trial | None]:
        """Waits while no clean server is ready. With the trial in which the answer counts, if any."""
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            await self.look()
            if choice := self._choice(user, spares_canary):
                return choice
            if not (model := self.wanted.incumbent):
                raise HTTPException(
                    503, self.fault or "There is no model yet. Run `mindxtrain run`, or give a --teacher."
                )
            if time.monotonic() > deadline or self._failed.get(model, (0, 0))[0] >= _MOST_FAILED_STARTS:
                raise HTTPException(503, self.fault or f"{model.name} is not ready yet.")
            await asyncio.sleep(TICK_SECONDS)
