"""The folds behind `evolve`, one file for each family of events.

Importing a file registers its folds, and every file in this folder is imported here.
"""

from importlib import import_module
from pkgutil import iter_modules

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
