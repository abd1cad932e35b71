"""What each of the kernel's rules can do, read from its source."""

import ast
import inspect
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from remit.kernel.rules.shared import access
from remit.schemas.model import Event, Intent

Rule = Callable[..., Any]


@dataclass
class Effects:
    """Of one rule, with its helpers in the same file. Each list is in the source's order."""

    checks: list[str] = field(default_factory=list)  # functions of `access`, by name
    records: list[type] = field(default_factory=list)  # events, and commands to other sessions
    steps: list[Rule] = field(default_factory=list)  # rules in other files


def _resolve(node: ast.expr, names: dict[str, Any]) -> Any:
    match node:
        case ast.Name(id=name):
            return names.get(name)
        case ast.Attribute(value=owner, attr=name):
            module = _resolve(owner, names)
            return getattr(module, name, None) if inspect.ismodule(module) else None
    return None


def _is_a(base: type, value: Any) -> bool:
    return inspect.isclass(value) and issubclass(value, base)


def _called_by(rule: Rule) -> Iterator[Any]:
    """A command that the rule builds counts only if the rule sends it."""
    tree, names = ast.parse(textwrap.dedent(inspect.getsource(rule))), rule.__globals__
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    for call in sorted(calls, key=lambda it: (it.lineno, it.col_offset)):
        match call:
            case ast.Call(func=ast.Subscript(value=table)):  # a call through a table of rules
                rules = _resolve(table, names) or {}
                yield from sorted(rules.values(), key=lambda it: (it.__module__, it.__name__))
            case ast.Call(func=ast.Attribute(attr="send"), args=[_, ast.Call(func=command)]):
                yield _resolve(command, names)
            case _ if not _is_a(Intent, called := _resolve(call.func, names)):
                yield called


def _is_rule(value: Any) -> bool:
    return inspect.isfunction(value) and value.__module__.startswith("remit.kernel.rules.")


@cache
def effects_of(rule: Rule) -> Effects:
    effects, seen = Effects(), {rule}

    def visit(function: Rule) -> None:
        for called in _called_by(function):
            is_record = _is_a(Event, called) or _is_a(Intent, called)
            if not (is_record or _is_rule(called)) or called in seen:
                continue
            seen.add(called)
            if is_record:
                effects.records.append(called)
            elif called.__module__ == access.__name__:
                effects.checks.append(called.__name__)
            elif called.__module__ == rule.__module__:
                visit(called)
            else:
                effects.steps.append(called)

    visit(rule)
    return effects


def reachable(*rules: Rule) -> list[Rule]:
    """These rules, and every step that they can lead to."""
    found = list(rules)
    for rule in found:
        found += [step for step in effects_of(rule).steps if step not in found]
    return found


def records_anything(rule: Rule) -> bool:
    return any(effects_of(each).records for each in reachable(rule))
