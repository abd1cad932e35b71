"""Settings: arguments first, then REMIT_* variables, then what `remit dev` left in REMIT_HOME."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import unquote, urlsplit

import msgspec
import pydantic
from pydantic import Field, SecretStr

from remit.schemas.errors import RemitError
from remit.schemas.keys import Key, Keyring
from remit.schemas.public_keys import PUBLIC_KEY
from remit.storage.blobs import Blobs
from remit.storage.seals import SealKey
from remit.storage.vault import KEY_KEPT_S, Vault

Topic = Literal["commands", "events", "outbox", "control"]
Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]
Days = Annotated[float, Field(ge=0, le=365_000)]

DAY_MS = 86_400_000
SAVED = "settings.json"


class Settings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    home: Path = Path(".remit")
    namespace: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")] = "remit"
    kafka: str | None = None
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    kafka_mechanism: Mechanism = "PLAIN"
    kafka_token_url: str | None = None  # grants tokens to the user and password, as an OAuth client
    kafka_token_file: Path | None = None
    kafka_scope: str | None = None
    kafka_extensions: str | None = None  # NAME=VALUE, separated by commas
    kafka_tls: bool | None = None  # by default, on if there is a login or a certificate
    kafka_ca_file: Path | None = None
    kafka_cert_file: Path | None = None
    kafka_key_file: Path | None = None
    address: str | None = None  # of one or more deciders; with it, a client needs no Kafka
    direct: bool = True  # whether to use the direct route at all
    direct_host: str = "127.0.0.1"
    direct_port: Annotated[int, Field(ge=0, le=65_535)] = 0
    direct_url: str | None = None  # as callers reach this decider, if that is not host and port
    direct_cert_file: Path | None = None
    direct_key_file: Path | None = None
    direct_ca_file: Path | None = None
    unsafe_no_fsync: bool = False
    redis: str | None = Field(default=None, repr=False)  # either URL may hold a password
    redis_sentinels: SecretStr | None = None  # URLs; the host in `redis` is then a primary's name
    blobs: str | None = Field(default=None, repr=False)
    blobs_wait_s: Annotated[float, Field(ge=0, le=3600)] = 60  # for a store that is away
    partitions: Annotated[int, Field(ge=1, le=4096)] = 12  # used only to create the topics
    key: SecretStr | None = None
    agent_keys: SecretStr | None = None  # for a worker that runs handlers; separated by commas
    root_secret: Annotated[SecretStr, Field(min_length=32)] | None = None
    old_root_secrets: SecretStr | None = None  # oldest first, separated by commas
    http_key: SecretStr | None = None  # with it, the HTTP service needs no root secret
    public_key: str | None = None  # with it, a reader checks that a decider wrote each decision
    seal_secret: Annotated[SecretStr, Field(min_length=32)] | None = None  # else the root secret
    seal_public_key: str | None = None  # if set, a decider seals with no other
    seal_every_s: Annotated[float, Field(gt=0, le=86_400)] = 5
    snapshot_every_s: Annotated[float, Field(gt=0)] = 10  # at most, and only after new decisions
    archive_every_s: Annotated[float, Field(gt=0, le=86_400)] = 60
    trim_after_days: Days | None = None  # unless it is set, Kafka keeps what is archived
    retention_days: Days | None = None  # unless it is set, the archive keeps everything
    redis_days: Days | None = None  # for which Redis holds a closed session; else for ever
    http_host: str = "127.0.0.1"
    http_port: Annotated[int, Field(ge=0, le=65_535)] = 8700
    http_rate: Annotated[int, Field(ge=1)] = 200  # requests a second, for each key
    registry_url: Annotated[str, Field(pattern=r"^https?://[^\s@?#/][^\s@?#]*$")] | None = None
    http_stream_mb: Annotated[int, Field(ge=8)] = 512  # for all of a replica's event streams
    callback_host: str = "127.0.0.1"
    callback_port: Annotated[int, Field(ge=0, le=65_535)] | None = None  # a worker's
    monitor_host: str = "127.0.0.1"
    monitor_port: Annotated[int, Field(ge=0, le=65_535)] | None = None
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    console_url: str | None = None  # as browsers reach it, if that is through a proxy
    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_roles: str = ""  # GROUP=ROLE, separated by commas
    oidc_scopes: str = "openid email profile"
    oidc_name_claim: str = "email"
    oidc_groups_claim: str = "groups"
    # With the root secret at hand, any actor is given a key on first use.
    dev: bool = False

    def __init__(self, **given: Any) -> None:
        super().__init__(**_variables() | given)

    @pydantic.field_validator("log_format", "log_level", "kafka_mechanism", mode="before")
    @classmethod
    def _in_any_case(cls, value: object, field: pydantic.ValidationInfo) -> str:
        word = str(value).strip()
        return word.upper() if field.field_name == "kafka_mechanism" else word.lower()

    @pydantic.field_validator("public_key")
    @classmethod
    def _a_public_key(cls, value: str | None) -> str | None:
        if value is not None and not re.match(PUBLIC_KEY, value := value.strip().lower()):
            raise ValueError("it is ed25519: and 64 hex digits, from `remit secret public-key`")
        return value

    @classmethod
    def load(cls, **given: Any) -> "Settings":
        given = {name: value for name, value in given.items() if value is not None}
        home = Path(given.get("home") or os.environ.get("REMIT_HOME") or ".remit").expanduser()
        values: dict[str, Any] = saved(home) | _variables() | given
        values["home"] = home.resolve()
        try:
            return cls(**values)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            raise RemitError(f"REMIT_{str(first['loc'][0]).upper()}: {first['msg']}.") from None

    def topic(self, name: Topic) -> str:
        return f"{self.namespace}.{name}"

    @property
    def bootstrap(self) -> str:
        if "@" in (self.kafka or ""):  # errors quote the address
            raise RemitError(
                "REMIT_KAFKA takes only host:port. "
                "Put the login in REMIT_KAFKA_USERNAME and REMIT_KAFKA_PASSWORD."
            )
        return self._needed(self.kafka, "KAFKA")

    @property
    def kafka_protocol(self) -> str:
        """A password is sent in the clear only if TLS is turned off in so many words."""
        has_login = bool(self.kafka_username) or self.kafka_takes_tokens
        implied = has_login or self.kafka_ca_file or self.kafka_cert_file
        has_tls = implied if self.kafka_tls is None else self.kafka_tls
        return "SASL_" * has_login + ("SSL" if has_tls else "PLAINTEXT")

    @property
    def kafka_takes_tokens(self) -> bool:
        return self.kafka_mechanism in ("OAUTHBEARER", "AWS_MSK_IAM")

    @property
    def may_skip_fsync(self) -> bool:
        return self.dev or self.unsafe_no_fsync

    @property
    def redis_url(self) -> str:
        if not _is_redis_url(url := self._needed(self.redis, "REDIS")):
            raise RemitError(
                "REMIT_REDIS must look like redis://host:6379/0, or rediss://:PASSWORD@host:6379/0 "
                "for TLS. Percent-encode any / ? # [ or ] in the password."
            )
        return url

    @property
    def redis_sentinel_urls(self) -> list[str]:
        listed = self.redis_sentinels.get_secret_value() if self.redis_sentinels else ""
        if not all(map(_is_redis_url, urls := listed.replace(",", " ").split())):
            raise RemitError(
                "REMIT_REDIS_SENTINELS must look like redis://one:26379,redis://two:26379. "
                "Percent-encode any , / ? # [ or ] in a password."
            )
        return urls

    def secrets(self) -> list[str]:
        """What must never be printed. A very short one would only garble other words."""
        values = (getattr(self, name) for name in type(self).model_fields)
        found = [each.get_secret_value() for each in values if isinstance(each, SecretStr)]
        found += [part for each in found for part in re.split(r"[,\s]+", each)]  # lists of keys
        found += _listed(self.old_root_secrets.get_secret_value()) if self.old_root_secrets else []
        if self.redis and _is_redis_url(self.redis) and (word := urlsplit(self.redis).password):
            found += [word, unquote(word)]
        return [secret for secret in found if len(secret) >= 8]

    def keyring(self) -> Keyring:
        secret = self.root_secret and self.root_secret.get_secret_value()
        newest = self._needed(secret or None, "ROOT_SECRET")
        earlier = _listed(self.old_root_secrets.get_secret_value()) if self.old_root_secrets else []
        if any(len(each) < 32 for each in earlier) or len({*earlier, newest}) <= len(earlier):
            raise RemitError(
                "REMIT_OLD_ROOT_SECRETS lists the secrets before REMIT_ROOT_SECRET, oldest first "
                "and each once, with commas between. Each has 32 characters or more. If one holds "
                "a comma or a space, give them as a JSON list."
            )
        return Keyring(newest, self.namespace, earlier)

    def seal_keys(self) -> list[str]:
        """The public key of each secret at hand that may have sealed."""
        roots = self.keyring().all if self.root_secret else []
        own = [self.sealing_key().public] if self.seal_secret else []
        return [*(each.signing_key.public for each in roots), *own]

    def sealing_key(self) -> SealKey:
        given = self.seal_secret or self.root_secret
        secret = given.get_secret_value() if given else None
        return SealKey(self._needed(secret, "ROOT_SECRET"), self.namespace)

    def keys_of_agents(self) -> dict[str, Key]:
        listed = self.agent_keys.get_secret_value() if self.agent_keys else ""
        return {key.actor: key for key in map(Key.parse, listed.replace(",", " ").split())}

    def own_key(self) -> Key | None:
        return Key.parse(self.key.get_secret_value()) if self.key else None

    def vault(self) -> Vault:
        blobs = Blobs(self.blobs_url, namespace=self.namespace)
        return Vault(blobs, self.blobs_wait_s, KEY_KEPT_S)

    @property
    def blobs_url(self) -> str:
        return self.blobs or str(self.home / "blobs")

    def _needed(self, value: str | None, name: str) -> str:
        if value is None:
            raise RemitError(
                f"REMIT_{name} is not set, and {self.home} has no settings for it. "
                "Set it, or start a local Remit with: remit dev APP"
            )
        return value


def _listed(text: str) -> list[str]:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(text, type=list[str])
    return text.replace(",", " ").split()


def _variables() -> dict[str, str]:
    """Read here, since pydantic-settings would add a tenth to a client's start."""
    found = {name.upper(): value for name, value in os.environ.items() if value}
    names = {name: f"REMIT_{name.upper()}" for name in Settings.model_fields}
    return {name: found[variable] for name, variable in names.items() if variable in found}


def _is_redis_url(url: str) -> bool:
    """An unescaped password spills into the port or the path, which errors then quote."""
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:
        return False
    is_whole = parts.hostname and url.count("@") == parts.netloc.count("@")
    return parts.scheme == "unix" or (parts.scheme in ("redis", "rediss") and bool(is_whole))


def saved(home: Path) -> dict[str, Any]:
    path = home / SAVED
    try:
        return dict(json.loads(path.read_text(encoding="utf-8-sig")))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, TypeError, ValueError) as error:
        raise RemitError(f"Cannot read {path}: {error}") from None
