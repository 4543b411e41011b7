"""Python imports this as it starts, in the processes that tests start. See `tests/conftest.py`."""

import gc

gc.set_threshold(50_000)
