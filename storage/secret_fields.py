"""Arguments that a tool marks secret. They reach the tool, and the log holds only ciphertext.

The mark is what pydantic writes for `SecretStr`: `"format": "password"` with `"writeOnly": true`.
"""

import base64
import secrets
from collections.abc import Callable

from remit.schemas.hashing import Json
from remit.schemas.payloads import ErasureKey, unwrap, wrap
from remit.schemas.vault import key_name
from remit.storage.schema_nodes import branches_of, item_of, member_of, target_of
from remit.storage.vault import KEY_BYTES, Vault

HIDDEN = "remit-secret:"

SECRETS_KEY_ID = "secret-arguments"


class SecretBox:
    """A token opens only in its own session. One value gives one token, so a repeat is seen."""

    def __init__(self, vault: Vault, session: str, *, makes_key: bool = True) -> None:
        """Whoever only reveals makes no key: a new one opens nothing, and hides the loss."""
        if makes_key and vault.blobs.read(name := key_name(SECRETS_KEY_ID)) is None:
            vault.blobs.create(name, secrets.token_bytes(KEY_BYTES))
        self._key = ErasureKey(session, vault.key(SECRETS_KEY_ID).secret)

    def hide(self, text: str) -> str:
        if text.startswith(HIDDEN):
            return text
        stored = wrap(text.encode(errors="surrogatepass"), self._key).inline
        return HIDDEN + base64.urlsafe_b64encode(stored or b"").decode()

    def reveal(self, token: str) -> str:
        stored = base64.urlsafe_b64decode(token.removeprefix(HIDDEN))
        return unwrap(stored, self._key).decode(errors="surrogatepass")


def tokens_for(vault: Vault, session: str, texts: list[str]) -> list[str]:
    return list(map(SecretBox(vault, session).hide, texts))


def has_secrets(schema: Json) -> bool:
    if isinstance(schema, dict):
        return _is_secret(schema) or any(map(has_secrets, schema.values()))
    return isinstance(schema, list) and any(map(has_secrets, schema))


def has_secrets_in(part: Json, schema: Json) -> bool:
    """Whether one part of a schema has any, itself or in what it refers to."""
    waiting, followed = [part], set[str]()
    while waiting:
        if isinstance(node := waiting.pop(), list):
            waiting += node
        elif isinstance(node, dict):
            if _is_secret(node):
                return True
            waiting += node.values()
            if isinstance(ref := node.get("$ref"), str) and ref not in followed:
                followed.add(ref)
                waiting.append(target_of(ref, schema))
    return False


def as_tokens(schema: Json) -> Json:
    """The schema that arguments fit once their secrets are hidden."""
    if isinstance(schema, list):
        return [as_tokens(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    return (
        {"type": "string"} if _is_secret(schema) else {k: as_tokens(v) for k, v in schema.items()}
    )


def secrets_in(schema: Json, args: Json) -> list[str]:
    found: list[str] = []

    def note(text: str) -> str:
        found.append(text)
        return text

    with_secrets(schema, args, note)
    return found


def with_secrets(schema: Json, args: Json, change: Callable[[str], str]) -> Json:
    """The arguments, with each string that any branch of the schema marks secret changed."""

    def visit(value: Json, nodes: list[Json]) -> Json:
        nodes = branches_of(nodes, schema)
        if nodes and isinstance(value, dict):
            return {k: visit(v, [member_of(node, k) for node in nodes]) for k, v in value.items()}
        if nodes and isinstance(value, list):
            return [visit(v, [item_of(node, i) for node in nodes]) for i, v in enumerate(value)]
        return change(value) if isinstance(value, str) and any(map(_is_secret, nodes)) else value

    return visit(args, [schema])


def _is_secret(node: dict[str, Json]) -> bool:
    return node.get("format") == "password" and node.get("writeOnly") is True
