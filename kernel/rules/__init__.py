"""The rules behind `decide`, one file for each family of commands.

Importing a file registers its rules, and every file in this folder is imported here.
"""

from importlib import import_module
from pkgutil import iter_modules

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
