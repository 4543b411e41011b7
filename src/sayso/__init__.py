"""sayso gives people the say over what their AI agents do.

`__init__.pyi` lists the public names. Each loads on first use, so that reading the ledger never imports LangChain.
Even that list is read on first use, because a coding agent's hook imports this package before every tool.
"""

import sys


def _attach() -> None:
    import lazy_loader

    load, list_names, names = lazy_loader.attach_stub(__name__, __file__)
    exported = [name for name in names if name not in ("server", "testing")]
    globals().update(__getattr__=load, __dir__=list_names, __all__=exported)


def __getattr__(name: str) -> object:
    _attach()
    return getattr(sys.modules[__name__], name)


def __dir__() -> list[str]:
    _attach()
    return dir(sys.modules[__name__])
