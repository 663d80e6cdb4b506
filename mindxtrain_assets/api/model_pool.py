"""The models that the console and MCP's chat talk to. Each has a private server, which starts at its first question."""

import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from mindxtrain_assets.core.errors import GateError, InputError, MindxtrainError
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import find_generation, generations_in
from mindxtrain_assets.release import private_server
from mindxtrain_assets.release.candidate import champion_of
from mindxtrain_assets.release.private_server import Model, PrivateServer, is_tainted
from mindxtrain_assets.release.serving.chat_backend import Backend
from mindxtrain_assets.release.serving.options import Options

MOST_SERVERS, IDLE_SECONDS, _LOOK_SECONDS = 3, 600, 1
BASE, CHAMPION = ":base", ":champion"
"""No generation can have such a name."""


def model_named(home: Path, name: str) -> Model:
    """The base is the champion's, or without one the newest generation's."""
    if name != BASE:
        return Model((champion_of(home) if name == CHAMPION else find_generation(home, name)).name)
    runs = [*Registry(home).read().champions().values(), *generations_in(home)[::-1]]
    if not (run := next((run for run in runs if run and run.record("base_model")), None)):
        raise InputError("There is no model yet. Run `mindxtrain run` first.")
    return Model(run.name, is_base=True)


@dataclass
class _Slot:
    home: Path
    model: Model
    server: PrivateServer | None = None
    used_at: float = field(default_factory=time.monotonic)
    turn: threading.Lock = field(default_factory=threading.Lock)

    @property
    def is_tainted(self) -> bool:
        try:
            return is_tainted(Registry(self.home).read(), self.model)
        except (MindxtrainError, OSError):
            return True

    def stop(self) -> None:
        with self.turn:
            if server := self.server:
                self.server = None
                server.stop()


class ModelPool:
    def __init__(self) -> None:
        self._slots: dict[tuple[Path, str, str], _Slot] = {}
        self._turn, self._watcher = threading.Lock(), threading.Thread(target=self._watch, daemon=True)

    def _running(self) -> list[_Slot]:
        """The one that was used last comes first."""
        with self._turn:
            return sorted((slot for slot in self._slots.values() if slot.server), key=lambda slot: -slot.used_at)

    def _watch(self) -> None:
        while True:
            for rank, slot in enumerate(self._running()):
                if rank >= MOST_SERVERS or time.monotonic() - slot.used_at > IDLE_SECONDS or slot.is_tainted:
                    slot.stop()
            time.sleep(_LOOK_SECONDS)

    def backend_of(self, home: Path, model: Model) -> Backend:
        """Blocks while its server starts. The digest tells a generation from a later one of the same name."""
        digest = find_generation(home, model.generation).require("base_model" if model.is_base else "checkpoint").digest
        with self._turn:
            slot = self._slots.setdefault((home, model.name, digest), _Slot(home, model))
            if self._watcher.ident is None:
                private_server.end_orphans(home)
                self._watcher.start()
        slot.model, slot.used_at = model, time.monotonic()
        if is_tainted(Registry(home).read(), model):
            raise GateError(f"{model.name} learned a forgotten row, so it answers no more. Run `mindxtrain run` again.")
        with slot.turn:
            if not (slot.server and slot.server.is_running()):
                slot.server = private_server.start(home, model, Options(to="local"))
            slot.used_at = time.monotonic()
            return Backend(model.name, slot.server.url, slot.server.key, slot.server.served_as, is_ready=True)

    def close(self) -> None:
        for slot in self._running():
            slot.stop()


POOL = ModelPool()
"""One for the process, so that the console and MCP share their servers. These end with the process."""
