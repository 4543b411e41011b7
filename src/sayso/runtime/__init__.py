"""`Runtime`, and the two ways to advance runs: on one machine, and across many."""

import lazy_loader

# The names in __init__.pyi load on first use, so that reading `defaults` does not import SQLAlchemy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
