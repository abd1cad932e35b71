"""The public surface as plain facts, of which a later release may gain more and lose none."""

import inspect
import pkgutil
import re

import click
from fastapi.openapi.utils import get_openapi

import remit.events
from remit.cli import main
from remit.console.service import ROUTERS
from remit.kernel.tools import Options
from remit.schemas.errors import Refusal
from remit.streams.settings import Settings
from tests.cluster import ROOT

_ROW = re.compile(r"^\| (`remit\..*?) \|(.*?)\|", re.MULTILINE)
_CODE = re.compile(r"`([\w.]+)`")
_REQUIRED = " is required"


def listed():
    """Each name in the tables of docs/api.md, with the members that stand beside it."""
    rows = _ROW.findall((ROOT / "docs/api.md").read_text(encoding="utf-8"))
    return {
        name: _CODE.findall(members) for names, members in rows for name in _CODE.findall(names)
    }


def present():
    return sorted({*_python(), *_verbs(main, "remit"), *_routes(), *_names()})


def breaches(released, now):
    """What is gone, and what a caller of the release must now pass as well."""
    yield from (f"gone: {each}" for each in released if each not in now and _REQUIRED not in each)
    for each in set(now) - set(released):
        if each.endswith(_REQUIRED) and each.partition(": ")[0] in released:
            yield f"new: {each}"


def signature(name, thing):
    yield name
    if not inspect.isfunction(thing) and name not in _made_by_users():
        return
    for place, parameter in enumerate(inspect.signature(thing).parameters.values()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"{name}: {parameter.kind.description}"
            yield from (f"{name}: {each}" for each in _unpacked(thing, parameter.annotation))
            continue
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            yield f"{name}: {parameter.name}"
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{name}: {parameter.name} is at {place}"
        if parameter.default is parameter.empty:
            yield f"{name}: {parameter.name}{_REQUIRED}"


def _unpacked(function, annotation):
    """The keywords of `**options: Unpack[Options]`."""
    found = re.search(r"Unpack\[(?:[\w.]+\.)?(\w+)", str(annotation))
    return function.__globals__[found[1]].__annotations__ if found else ()


def _python():
    for name, members in listed().items():
        owner = pkgutil.resolve_name(name)
        yield from signature(name, owner)
        for member in members:
            held = member.partition(".")[0]
            assert _has(owner, held), f"docs/api.md lists {name}.{member}, which does not exist"
            yield from signature(f"{name}.{member}", getattr(owner, member, None))


def _has(kind, member):
    """Also if it is only set on instances."""
    return hasattr(kind, member) or any(
        member in inspect.get_annotations(each)
        or (inspect.isfunction(each.__init__) and member in each.__init__.__code__.co_names)
        for each in kind.__mro__
    )


def _made_by_users():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    return re.findall(r"`([\w.]+)`†", page)


def _verbs(command, name):
    yield name
    for parameter in command.params:
        yield from (f"{name}: {flag}" for flag in parameter.opts + parameter.secondary_opts)
        if parameter.required:
            yield f"{name}: {parameter.name}{_REQUIRED}"
    if isinstance(command, click.Group):
        context = click.Context(command)
        for verb in command.list_commands(context):
            yield from _verbs(command.get_command(context, verb), f"{name} {verb}")


def _routes():
    routes = [route for router in ROUTERS for route in router.routes]
    described = get_openapi(title="Remit", version="any", routes=routes)
    for path, methods in described["paths"].items():
        for method, route in methods.items():
            yield (name := f"{method.upper()} {path}")
            for parameter in route.get("parameters", []):
                yield f"{name}: {parameter['name']}"
                if parameter["required"]:
                    yield f"{name}: {parameter['name']}{_REQUIRED}"
    for name, body in described["components"]["schemas"].items():
        yield f"JSON {name}"
        yield from (f"JSON {name}: {field}" for field in body.get("properties", ()))


def _names():
    yield from (f"remit.events.{name}" for name in remit.events.__all__)
    yield from (f"REMIT_{name.upper()}" for name in Settings.model_fields)
    yield from (f"refusal {code}" for code in Refusal)
    yield from (f"tool option {name}" for name in Options.__annotations__)
