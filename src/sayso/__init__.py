"""sayso gives people the say over what their AI agents do.

`__init__.pyi` lists the public names. Each loads on first use, so that reading the ledger never imports LangChain.
"""

import lazy_loader

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("server", "testing")]
