"""The `mcpServers` file. It holds the upstream secrets, so only drafting and workers read it."""

import difflib
import io
import os
import re
from pathlib import Path
from typing import Any

from dotenv import dotenv_values
from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from remit.agents.mcp.files import read_json, validated
from remit.agents.mcp.sandboxing import Sandbox
from remit.schemas.errors import RemitError
from remit.text.files import read_text

_VARIABLE = re.compile(r"\$\{(?:env:)?([^{}]+?)(?::-([^{}]*))?\}")
_FOLDER_VARIABLES = ("workspaceFolder", "CLAUDE_PLUGIN_ROOT", "extensionPath")
_SECRET_NAME = re.compile("key|token|secret|passw|auth|credential|cookie|dsn", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_LEAST_SECRET_CHARS = 8  # striking out "true" or "1" would only garble results


class Server(BaseModel):
    """Fields that only some client understands, such as `autoApprove`, are passed over."""

    model_config = ConfigDict(coerce_numbers_to_str=True, hide_input_in_errors=True)

    command: str = ""
    args: list[str] = Field(default=[], repr=False)
    env: dict[str, str] = Field(
        default={}, validation_alias=AliasChoices("env", "environment"), repr=False
    )
    env_file: str = Field(default="", validation_alias="envFile")
    cwd: str = ""
    url: str = Field(
        default="", validation_alias=AliasChoices("url", "serverUrl", "httpUrl"), repr=False
    )
    headers: dict[str, str] = Field(default={}, repr=False)
    type: str = Field(default="", validation_alias=AliasChoices("type", "transport"))
    sandbox: Sandbox | None = None

    @property
    def secrets(self) -> list[str]:
        named = (self.env | self.headers).items()
        values = [value.strip() for name, value in named if _SECRET_NAME.search(name)]
        tokens = [value.rpartition(" ")[2] for value in values]  # as in "Bearer TOKEN"
        passwords = _URL_PASSWORD.findall(" ".join([self.url, *self.args, *self.env.values()]))
        return [each for each in {*values, *tokens, *passwords} if len(each) >= _LEAST_SECRET_CHARS]


def listed_in(path: Path) -> dict[str, dict[str, Any]]:
    if not (listed := _unwrapped(read_json(path))):
        example = '{"mcpServers": {"NAME": {"command": "...", "args": []}}}'
        raise RemitError(f"{path} lists no servers. It should look like: {example}")
    for name, entry in listed.items():
        if not isinstance(entry, dict):
            raise RemitError(f"{path}: {name} must be an object with a command or a url.")
        for switch in ("disabled", "enabled"):
            if not isinstance(entry.get(switch), bool | None):
                raise RemitError(f"{path}: {name}: {switch} is true or false, with no quotes.")
    if enabled := {
        name: entry
        for name, entry in listed.items()
        if not entry.get("disabled") and entry.get("enabled") is not False
    }:
        return enabled
    raise RemitError(f"Every server in {path} is disabled.")


def _unwrapped(value: Any) -> dict[str, Any]:
    """Each client keeps the list under a name of its own, and a plugin under none."""
    if not isinstance(value, dict):
        return {}
    for wrapper in ("mcpServers", "servers", "mcp_servers", "context_servers", "mcp"):
        if isinstance(inner := value.get(wrapper), dict) and not _is_a_server(inner):
            return _unwrapped(inner) if wrapper == "mcp" else inner
    bare = {name: entry for name, entry in value.items() if name != "$schema"}
    return bare if any(map(_is_a_server, bare.values())) else {}


def _is_a_server(entry: Any) -> bool:
    ways_in = ("command", "url", "serverUrl", "httpUrl")
    return isinstance(entry, dict) and any(isinstance(entry.get(it), str | list) for it in ways_in)


def server_in(path: Path, name: str) -> Server:
    """With its variables filled in. Relative paths start from the file's folder."""
    where, folder = f"{path}: {name}", path.resolve().parent
    if (entry := listed_in(path).get(name)) is None:
        raise RemitError(f"{where} is missing or disabled.")
    # Other unknown fields are passed over, but this one would leave the server unconfined.
    for near in difflib.get_close_matches("sandbox", entry.keys() - {"sandbox"}, cutoff=0.65):
        raise RemitError(f"{where}: there is no field called {near}. Did you mean sandbox?")
    if isinstance(command := entry.get("command"), list) and command and "args" not in entry:
        entry = entry | {"command": command[0], "args": command[1:]}
    variables = {**os.environ, "userHome": str(Path.home())}
    variables |= dict.fromkeys(_FOLDER_VARIABLES, str(folder))
    server = validated(Server, _filled(entry, variables, where), where)
    if bool(server.command) == bool(server.url):
        raise RemitError(f"{where} must have either a command or a url.")
    server.headers = {name: value.strip() for name, value in server.headers.items()}
    for header, value in server.headers.items():
        if not (value.isascii() and value.isprintable()):  # the HTTP client would quote it
            raise RemitError(f"{where}: the header {header} is not plain ASCII. Type it again.")
    if server.env_file:
        saved = dotenv_values(stream=io.StringIO(read_text(folder / server.env_file)))
        server.env = {key: value or "" for key, value in saved.items()} | server.env
    if server.sandbox:
        if server.url or server.cwd:
            raise RemitError(f"{where}: a server in a sandbox takes neither a url nor a cwd.")
        remit_home = Path(os.environ.get("REMIT_HOME") or ".remit").expanduser()
        private = [folder / path.name, folder / server.env_file, Path.home(), remit_home]
        command = [server.command, *server.args]
        server.command, *server.args = server.sandbox.around(command, private, where)
    server.cwd = str(folder / Path(server.cwd).expanduser())
    if not Path(server.cwd).is_dir():
        raise RemitError(f"{where}: there is no folder {server.cwd}.")
    return server


def _filled(value: Any, variables: dict[str, str], where: str) -> Any:
    def fill(match: re.Match[str]) -> str:
        name, default = match.groups()
        if name.startswith("input:"):
            raise RemitError(f"{where}: nobody is there to type {match[0]}. Use ${{VARIABLE}}.")
        if (found := variables.get(name) or default) is None and name not in variables:
            raise RemitError(f"{where} needs the environment variable {name}.")
        return found or ""

    match value:
        case dict():
            return {k: _filled(v, variables, where) for k, v in value.items() if v is not None}
        case list():
            return [_filled(each, variables, where) for each in value]
        case str():
            return _VARIABLE.sub(fill, value)
        case bool():
            return str(value).lower()
    return value
