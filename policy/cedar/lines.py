"""Where things are in a policy's text. Cedar's errors come with no place."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import cedarpy

STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*+"?|//[^\r\n]*', re.DOTALL)

_UNFINISHED = "unexpected end of input"


class Written(NamedTuple):
    """One rule, from its first annotation to its semicolon."""

    line: int
    text: str


def rules_in(source: str) -> Iterator[Written]:
    """In the order in which Cedar numbers them."""
    blanked = STRING_OR_COMMENT.sub(_blank, source)
    line, counted = 1, 0
    for rule in re.finditer(r"[^;\s][^;]*;?|;", blanked):
        line, counted = line + source.count("\n", counted, rule.start()), rule.start()
        yield Written(line, source[rule.start() : rule.end()])


def _blank(found: re.Match[str]) -> str:
    """A semicolon in a string or a comment ends no rule, and a comment begins none."""
    return ('"' if found[0].startswith('"') else " ") * len(found[0])


def syntax_error(source: str) -> str | None:
    """Each rule is parsed alone, and then the broken one as far as each of its lines."""
    for rule in rules_in(source):
        if error := _error_in(rule.text):
            begins = " ".join(rule.text.split())[:60]
            line = rule.line + _first_bad(rule.text.rstrip().split("\n"))
            return f"line {line}: {error}, in the rule that begins: {begins}"
    return None


def _first_bad(lines: list[str]) -> int:
    def is_bad(last: int) -> bool:
        error = _error_in("\n".join(lines[: last + 1]))
        return bool(error) and _UNFINISHED not in error

    return bisect_left(range(len(lines) - 1), True, key=is_bad)


def _error_in(text: str) -> str:
    try:
        cedarpy.policies_to_json_str(text)
    except (ValueError, RecursionError) as error:
        return str(error)
    return ""
