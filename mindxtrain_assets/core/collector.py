"""Keeps Python's garbage collector from walking the millions of objects that PyTorch and Dagster load."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


def collect_rarely() -> None:
    """For a process of our own. A stage that must free a model collects by itself."""
    gc.set_threshold(200_000)


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that keeps millions of objects, such as a loop over a corpus: each collection would walk them all."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextmanager
def collected_afterwards() -> Iterator[None]:
    """Frees the reference cycles that the block leaves, such as a model's. Older objects are not walked."""
    gc.freeze()
    try:
        yield
        gc.collect()
    finally:
        gc.unfreeze()
