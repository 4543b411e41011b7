"""The HTTP API and the console, to serve on their own or to mount in another application."""

import lazy_loader

# The names in __init__.pyi load on first use, so that `sayso token` does not import FastAPI.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
