"""An agent proposes. Remit decides, acts once, and keeps the receipts.

The public names are listed in `__init__.pyi`. Each is imported when it is first used, so
`import remit` costs nothing.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
