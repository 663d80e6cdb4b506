import gc
import weakref

from mindxtrain_assets.core.collector import collected_afterwards, collector_paused


class Cycle:
    def __init__(self):
        self.itself = self


@collector_paused()
def test_the_cycles_of_a_block_are_freed_at_its_end_and_older_ones_later():
    older = weakref.ref(Cycle())
    with collected_afterwards():
        own = weakref.ref(Cycle())
    assert own() is None and older() is not None
    gc.collect()
    assert older() is None
