"""What the verbs share: options, loading an app, and printing."""

import functools
import json
import sys
from collections.abc import Callable, Coroutine
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec

import click
import msgspec

from remit.schemas.errors import RemitError
from remit.text.display import printable as printable

if TYPE_CHECKING:
    from remit.apps.app import App

P = ParamSpec("P")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
prove_option = click.option(
    "--prove", "proves", is_flag=True, help="Add proofs, as is done for any app with promises."
)
as_option = click.option(
    "--as", "human", metavar="NAME", help="Act as this human. Needs their key, or `remit dev`."
)


def asynchronous(verb: Callable[P, Coroutine[Any, Any, None]]) -> Callable[P, None]:
    @functools.wraps(verb)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        import uvloop

        uvloop.run(verb(*args, **kwargs))

    return run


def human_verb(verb: Callable[P, Coroutine[Any, Any, None]]) -> Callable[P, None]:
    """An async verb that a human signs. It is given `human` and `as_json`."""
    return as_option(json_option(asynchronous(verb)))


def load_app(name: str) -> "App":
    """`module:attribute`, found from the current folder, or the manifest of an MCP gateway."""
    from remit.apps.app import App

    if name.endswith(".json"):
        from remit.agents.mcp.app import load

        return load(Path(name))
    if not isinstance(app := find(name, "app"), App):
        module_name, _, attribute = name.partition(":")
        raise RemitError(f"{module_name} has no remit.App called {attribute or 'app'}.")
    return app


def find(name: str, what: str) -> object:
    """What `module:attribute` names, if anything. The attribute is `what` unless it is given."""
    module_name, _, attribute = name.partition(":")
    module_name = module_name.removeprefix("./").removesuffix(".py").replace("/", ".")
    if not all(part.replace("-", "_").isidentifier() for part in module_name.split(".")):
        raise RemitError(f"{name} is not an {what}'s name. Write it as in shop:{what}.")
    sys.path.insert(0, str(Path.cwd()))
    try:
        found: object = import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise  # the module's own import failed, and its traceback says where
        raise RemitError(f"There is no module {module_name} in {Path.cwd()}.") from None
    for part in (attribute or what).split("."):
        found = getattr(found, part, None)
    return found


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, default=msgspec.to_builtins))
