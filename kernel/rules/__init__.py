"""The rules behind `decide`, one file for each family of commands.

Importing a file registers its rules, and every file below this folder is imported here.
"""

from importlib import import_module
from pkgutil import walk_packages

for _module in walk_packages(__path__, f"{__name__}."):
    import_module(_module.name)
