"""Credentials: named in the app, read by the worker, and struck out of whatever is recorded."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import quote

from remit.apps.operation import InDoubt, Retry
from remit.kernel.tools import Refused
from remit.schemas.errors import RemitError

HIDDEN = "[secret]"
# The wait after a fault of the set-up, such as a wrong password, which someone must mend.
MENDING_S = 30


@dataclass(frozen=True, slots=True)
class Secret:
    """The name of an environment variable. Only workers need to have it."""

    variable: str


def require_secret(what: str, given: object) -> None:
    if not (given is None or isinstance(given, Secret)):
        raise RemitError(f'Give {what} as Secret("NAME"), which names an environment variable.')


class Revealed:
    """The secrets that one call has used."""

    def __init__(self) -> None:
        self._spellings: set[str] = set()

    def value(self, setting: str | Secret) -> str:
        if isinstance(setting, str):
            return setting
        # A value that was mounted from a file often ends in a line break.
        if not (value := os.environ.get(setting.variable, "").strip()):
            raise Retry(f"{setting.variable} is not set in the worker's environment.")
        self.hide(value)
        return value

    def hide(self, value: str) -> None:
        escaped = json.dumps(value)[1:-1]
        spellings = {value, escaped, escaped.replace("/", r"\/"), quote(value, safe="")}
        self._spellings |= spellings - {""}

    def scrub(self, text: str) -> str:
        for spelling in sorted(self._spellings, key=len, reverse=True):
            text = text.replace(spelling, HIDDEN)
        return text


@contextmanager
def revealing() -> Iterator[Revealed]:
    """An error's text goes on the receipt. One that Remit did not foresee leaves a doubt."""
    revealed = Revealed()
    try:
        yield revealed
    except Refused as why:
        raise Refused(revealed.scrub(str(why))) from None
    except (Retry, InDoubt) as why:
        raise type(why)(revealed.scrub(str(why)), after=why.after) from None
    except Exception as error:
        raise InDoubt(revealed.scrub(f"{type(error).__name__}: {error}")) from None
