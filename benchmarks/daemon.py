"""`mindxtrain watch` as a child process, followed through what it prints."""

import os
import queue
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

SETTLED = r"new distinct rows.*min_new_rows|These rows made|failed \d+ times"


class Daemon:
    def __init__(
        self, arguments: Sequence[object], home: Path, more: Mapping[str, str] | None = None, log: Path | None = None
    ) -> None:
        home.mkdir(parents=True, exist_ok=True)
        self.log = log or home / "watch.log"
        self.lines: queue.Queue[str | None] = queue.Queue()
        self.process = subprocess.Popen(
            [sys.executable, "-m", "mindxtrain_assets", "watch", *map(str, arguments)],
            env={**os.environ, "MINDXTRAIN_HOME": str(home), "PYTHONUNBUFFERED": "1", **(more or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self) -> None:
        with self.log.open("a", buffering=1) as log:
            for line in self.process.stdout or ():
                log.write(line)
                self.lines.put(line)
        self.lines.put(None)

    def wait_for(self, pattern: str, seconds: float = 3600) -> str:
        deadline = time.monotonic() + seconds
        with suppress(queue.Empty):
            while (line := self.lines.get(timeout=max(0, deadline - time.monotonic()))) is not None:
                if re.search(pattern, line):
                    return line
        raise TimeoutError(f"The daemon did not print {pattern!r}. Its log ends:\n{self.log.read_text()[-3000:]}")

    def settle(self, seconds: float = 3600) -> str:
        """After files were written: waits until the sensor has seen them and has nothing left to start."""
        self.wait_for("for quiet", seconds)
        return self.wait_for(SETTLED, seconds)

    def kill(self) -> None:
        """The daemon and all that it started, as a power cut would."""
        with suppress(psutil.NoSuchProcess):
            root = psutil.Process(self.process.pid)
            for process in [root, *root.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.send_signal(signal.SIGTERM)
        try:
            self.process.wait(90)
        except subprocess.TimeoutExpired:
            self.kill()
