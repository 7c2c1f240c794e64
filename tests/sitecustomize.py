"""Run by each Python that the tests start, since this folder is on their PYTHONPATH."""

import atexit
import gc

# A server or a worker would spend seconds in searching its libraries' objects for garbage.
gc.set_threshold(50_000)
atexit.register(gc.freeze)
