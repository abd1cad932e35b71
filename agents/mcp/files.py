"""JSON as editors save it, with comments and trailing commas, and errors that say where."""

import re
from pathlib import Path
from typing import Any, TypeVar

import pydantic
import pyjson5

from remit.schemas.errors import RemitError
from remit.text.files import read_text

M = TypeVar("M", bound=pydantic.BaseModel)

MAX_DEPTH = 64
_TOKEN = re.compile(
    r"""//[^\n\u2028\u2029]* | /\*.*?\*/
    | (?P<code> "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | [{}:] | [^\s{}:,"'/]+ )""",
    re.DOTALL | re.VERBOSE,
)


def read_json(path: Path) -> Any:
    text = read_text(path)
    try:
        value = pyjson5.decode(text, maxdepth=MAX_DEPTH)
    except pyjson5.Json5NestingTooDeep:
        raise RemitError(f"{path} nests more than {MAX_DEPTH} deep.") from None
    except pyjson5.Json5DecoderException as error:
        # Only the position is passed on, since the text near it may be a secret.
        near = re.search(r"near (\d+)", error.message or "")
        line = text.count("\n", 0, int(near[1]) if near else 0) + 1
        raise RemitError(f"{path} is not valid JSON. Look at line {line}.") from None
    _refuse_repeats(text, path)
    return value


def _refuse_repeats(text: str, path: Path) -> None:
    """The parser keeps a repeated name's last value, which could drop a limit or a server."""
    objects: list[set[str]] = []
    last = ""
    for token in _TOKEN.finditer(text):
        match token["code"]:
            case "{":
                objects.append(set())
            case "}":
                objects.pop()
            case ":":
                [name] = pyjson5.decode(f"{{{last}:0}}")
                if name in objects[-1]:
                    line = text.count("\n", 0, token.start()) + 1
                    raise RemitError(
                        f"{path} has {name!r} a second time, at line {line}. Keep one."
                    )
                objects[-1].add(name)
            case str(code):
                last = code


def validated(model: type[M], value: Any, where: str) -> M:
    try:
        return model.model_validate(value)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise RemitError(": ".join(filter(None, [where, place, first["msg"]])) + ".") from None
