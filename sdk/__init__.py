"""An agent proposes. Remit decides, acts once, and keeps the receipts.

The public names are listed in `__init__.pyi`. Each is imported when it is first used, so
`import remit` costs nothing.
"""

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    try:
        return _load(name)
    except ModuleNotFoundError as error:
        error.add_note(f"If this is remit-client, it has no remit.{name}. Install remit instead.")
        raise
