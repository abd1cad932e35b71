"""The `mcpServers` file. It holds the upstream secrets, so only drafting and workers read it."""

import io
import os
import re
from pathlib import Path
from typing import Any

from dotenv import dotenv_values
from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from remit.agents.mcp.files import read_json, validated
from remit.schemas.errors import RemitError
from remit.text.files import read_text

_VARIABLE = re.compile(r"\$\{(?:env:)?([^{}]+?)(?::-([^{}]*))?\}")
_SECRET_NAME = re.compile("key|token|secret|passw|auth|credential|cookie|dsn", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_LEAST_SECRET_CHARS = 8  # striking out "true" or "1" would only garble results


class Server(BaseModel):
    """Fields that only some client understands, such as `autoApprove`, are passed over."""

    model_config = ConfigDict(coerce_numbers_to_str=True, hide_input_in_errors=True)

    command: str = ""
    args: list[str] = Field(default=[], repr=False)
    env: dict[str, str] = Field(default={}, repr=False)
    env_file: str = Field(default="", validation_alias="envFile")
    cwd: str = ""
    url: str = Field(
        default="", validation_alias=AliasChoices("url", "serverUrl", "httpUrl"), repr=False
    )
    headers: dict[str, str] = Field(default={}, repr=False)
    type: str = Field(default="", validation_alias=AliasChoices("type", "transport"))

    @property
    def secrets(self) -> list[str]:
        named = (self.env | self.headers).items()
        values = [value.strip() for name, value in named if _SECRET_NAME.search(name)]
        tokens = [value.rpartition(" ")[2] for value in values]  # as in "Bearer TOKEN"
        passwords = _URL_PASSWORD.findall(" ".join([self.url, *self.args, *self.env.values()]))
        return [each for each in {*values, *tokens, *passwords} if len(each) >= _LEAST_SECRET_CHARS]


def listed_in(path: Path) -> dict[str, dict[str, Any]]:
    match read_json(path):
        case (
            {"mcpServers": dict(listed)}
            | {"servers": dict(listed)}
            | {"mcp": {"servers": dict(listed)}}
        ) if listed:
            for name, entry in listed.items():
                if not isinstance(entry, dict):
                    raise RemitError(f"{path}: {name} must be an object with a command or a url.")
                if not isinstance(entry.get("disabled"), bool | None):
                    raise RemitError(f"{path}: {name}: disabled is true or false, with no quotes.")
            if enabled := {k: it for k, it in listed.items() if not it.get("disabled")}:
                return enabled
            raise RemitError(f"Every server in {path} is disabled.")
    example = '{"mcpServers": {"NAME": {"command": "...", "args": []}}}'
    raise RemitError(f"{path} lists no servers. It should look like: {example}")


def server_in(path: Path, name: str) -> Server:
    """With its variables filled in. Relative paths start from the file's folder."""
    where, folder = f"{path}: {name}", path.resolve().parent
    if (entry := listed_in(path).get(name)) is None:
        raise RemitError(f"{where} is missing or disabled.")
    variables = {**os.environ, "workspaceFolder": str(folder), "userHome": str(Path.home())}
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
