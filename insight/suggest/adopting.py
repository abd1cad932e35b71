"""Editing a policy's text. Only an admin's `apply` or `rollout` puts the result in force."""

import json
import re
from collections.abc import Iterator

from remit.insight.suggest.advice import rules_of
from remit.insight.suggest.restrictions import Restriction
from remit.insight.suggest.suggestions import Suggestion
from remit.schemas.errors import RemitError

_STRING_COMMENT_OR_END = re.compile(r'"(?:[^"\\]|\\.)*+"|//[^\r\n]*|;', re.DOTALL)
_PREAMBLE = re.compile(r"(?:\s|//[^\n]*)*+")


def with_rule(source: str, rule: Suggestion | Restriction) -> str:
    if rule.id in rules_of(source):
        raise RemitError(f"The policy already has {rule.id}. Put it in force with: remit apply")
    return f"{source.rstrip()}\n\n{_grounds(rule)}\n{rule.cedar}\n"


def _grounds(rule: Suggestion | Restriction) -> str:
    if isinstance(rule, Restriction):
        return f"// From {rule.rejected} rejections and {rule.edited} edits ({rule.algorithm})."
    test = rule.backtest
    earned = (
        f"// Earned by {test.let_through} approvals, with an error of at most "
        f"{test.error_bound:.1%} ({rule.algorithm})."
    )
    if rule.unbounded:
        earned += f"\n// It does not bound: {json.dumps(', '.join(rule.unbounded))[1:-1]}."
    return earned


def without_rule(source: str, name: str) -> str:
    """The comment right above the permit goes with it. All other text stays as it is."""
    for start, end in _statements(source):
        (rule,) = rules_of(source[start:end]).values()
        if rule.get("annotations", {}).get("id") != name:
            continue
        if rule["effect"] != "permit":
            raise RemitError(f"{name} is a forbid. Taking it out would allow more, not less.")
        return _cut(source, start, end)
    raise RemitError(f'The policy has no rule marked @id("{name}").')


def _cut(source: str, start: int, end: int) -> str:
    preamble = _PREAMBLE.findall(source, start, end)[0]
    # A comment belongs to something else if a blank line follows it, or it ends the rule before.
    apart = preamble.rpartition("\n\n")[0] or (preamble.partition("\n")[0] if start else "")
    return f"{source[:start]}{apart.rstrip()}{source[end:]}".lstrip("\n")


def _statements(source: str) -> Iterator[tuple[int, int]]:
    start = 0
    for found in _STRING_COMMENT_OR_END.finditer(source):
        if found[0] == ";":
            yield start, found.end()
            start = found.end()
