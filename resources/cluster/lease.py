"""A pod works only while its run lives. The run counts up in a file, since the two clocks may disagree."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

BEATS = 8
EXPIRED = 75


@contextmanager
def held(path: Path, seconds: float) -> Iterator[None]:
    done = threading.Event()

    def beat() -> None:
        for number in count(1):
            if done.wait(seconds / BEATS):
                return
            with suppress(OSError):
                path.write_text(str(number))

    path.write_text("0")
    (thread := threading.Thread(target=beat, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        path.unlink(missing_ok=True)


def _read(path: Path) -> str | None:
    with suppress(OSError):
        return path.read_text()
    return None


def end_when_lost(path: Path, seconds: float, last_act: Callable[[], None]) -> None:
    def watch() -> None:
        seen, since = None, time.monotonic()
        while time.monotonic() - since < seconds:
            if (now := _read(path)) and now != seen:
                seen, since = now, time.monotonic()
            time.sleep(seconds / BEATS)
        print(f"The run gave no sign of life for {seconds:g} s, so this pod ends.", file=sys.stderr, flush=True)
        last_act()
        os._exit(EXPIRED)

    threading.Thread(target=watch, daemon=True).start()
