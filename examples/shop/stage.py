"""A shop with a whole Remit in front of it, in a folder that is deleted afterwards."""

import os
import re
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from remit.infra.dev import IGNORED, Dev
from remit.infra.process import Child

from .app import app

# The folder from which this package is imported, as `examples.shop` or as `remit.shop`.
_ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Stage:
    dev: Dev
    shop_url: str

    def program(self, module: str, *arguments: str | Path) -> Child:
        """One of this package's, as a process that finds this Remit and no other."""
        env = {name: it for name, it in os.environ.items() if name.upper() not in IGNORED}
        env |= {"REMIT_HOME": str(self.dev.home), "REMIT_DEV": "true"}
        command = [sys.executable, "-m", f"{__package__}.{module}", *arguments]
        return Child(module, command, self.dev.home / module, cwd=_ROOT, env=env)


@contextmanager
def serving_shop(folder: Path, catalogue: Path | None = None) -> Iterator[str]:
    """Run the shop as a process of its own, and give its URL."""
    options = ["--catalogue", str(catalogue.resolve())] if catalogue else []
    command = [sys.executable, "-m", f"{__package__}.server", *options]
    shop = Child("shop", command, folder, cwd=_ROOT)
    try:
        shop.start()
        shop.wait_until(lambda: re.search(r"^ready .*\n", shop.output(), re.MULTILINE))
        yield shop.output().partition("ready ")[2].split()[0]
    finally:
        shop.kill()


@contextmanager
def staged(roles: Sequence[str] = (), corpus: Path | None = None) -> Iterator[Stage]:
    """With no `roles`, all of them. With a `corpus`, the shop has its catalogue."""
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):  # so that these clean up as Ctrl-C does
            stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="remit-shop-")))
        url = stack.enter_context(serving_shop(home / "shop", corpus and corpus / "tau_retail"))
        env = {"SHOP_URL": url} | ({"REMIT_CORPUS": str(corpus.resolve())} if corpus else {})
        name = f"{__package__}.app:app"
        dev = Dev(app, name, home, fsync=False, roles=roles, cwd=_ROOT, env=env)
        yield Stage(stack.enter_context(dev), url)
