"""The short-lived tokens of SASL OAUTHBEARER: from an identity provider, a file, or AWS IAM."""

import base64
import json
import logging
import os
import re
import threading
import time
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote_plus, urlsplit

from remit.schemas.errors import RemitError
from remit.streams import tls
from remit.streams.direct.sockets import is_loopback
from remit.streams.settings import Settings

_log = logging.getLogger("remit.kafka")

_ASK_S = 5
_ASK_AGAIN_S = 1
_UNDATED_S = 60  # how long a token is taken to last if nothing says
_TOKEN = re.compile(r"[\w.~+/-]+=*", re.ASCII)  # RFC 6750
_EXTENSION = re.compile(r"(?!auth=)[A-Za-z]+=[!-~]+")  # RFC 7628


class NoToken(RemitError):
    """There is nothing to sign in to Kafka with, for now."""


class Token(NamedTuple):
    value: str
    expires_s: float


class Tokens:
    """One token serves all of a process's clients, and is renewed halfway through its life."""

    def __init__(self, fetch: Callable[[], Token], extensions: dict[str, str]) -> None:
        self.extensions = extensions
        self._fetch, self._lock = fetch, threading.Lock()
        self._token, self._renew_s = Token("", 0), 0.0
        self._failure = ""

    def current(self) -> Token:
        """While the source is away, the last token serves for as long as it lasts."""
        if self._lock.acquire(blocking=self._token.expires_s <= time.time()):
            try:
                if time.time() >= self._renew_s:
                    self._renew()
            finally:
                self._lock.release()
        if (token := self._token).expires_s <= time.time():
            raise NoToken(f"No token for Kafka: {self._failure or 'the last one has expired.'}")
        return token

    def _renew(self) -> None:
        try:
            token = self._fetch()
            if not _TOKEN.fullmatch(token.value):
                raise NoToken("what its source gave is not a bearer token.")
            if token.expires_s <= time.time():
                raise NoToken("its source gave one that has expired. Check this machine's clock.")
        except NoToken as error:
            if self._token.value and self._failure != str(error):
                _log.warning("Cannot renew the token for Kafka: %s", error)
            self._failure, self._renew_s = str(error), time.time() + _ASK_AGAIN_S
        else:
            self._token, self._failure = token, ""
            self._renew_s = (time.time() + token.expires_s) / 2


def tokens_for(settings: Settings) -> Tokens | None:
    """None, unless the mechanism is one that takes tokens."""
    url, file = settings.kafka_token_url, settings.kafka_token_file
    if (url or file) and settings.kafka_mechanism != "OAUTHBEARER":
        raise RemitError("A token's URL or file needs REMIT_KAFKA_MECHANISM=OAUTHBEARER.")
    if not settings.kafka_takes_tokens:
        return None
    shared = partial(_shared, settings.kafka_extensions or "")
    if settings.kafka_mechanism == "AWS_MSK_IAM":
        return shared(_signed_by_aws, _region(settings))
    if file and not url:
        return shared(_read, file.expanduser())
    if file or not (url and settings.kafka_username and settings.kafka_password):
        raise RemitError(
            "OAUTHBEARER needs either REMIT_KAFKA_TOKEN_FILE, or REMIT_KAFKA_TOKEN_URL with the "
            "client's id and secret in REMIT_KAFKA_USERNAME and REMIT_KAFKA_PASSWORD."
        )
    login = settings.kafka_username, settings.kafka_password.get_secret_value()
    return shared(_granted, _checked(url), login, settings.kafka_scope, settings.kafka_ca_file)


@lru_cache(maxsize=16)
def _shared(extensions: str, fetch: Callable[..., Token], *arguments: object) -> Tokens:
    pairs = extensions.replace(",", " ").split()
    if not all(map(_EXTENSION.fullmatch, pairs)):
        raise RemitError("REMIT_KAFKA_EXTENSIONS must look like logicalCluster=a,identityPoolId=b.")
    return Tokens(partial(fetch, *arguments), dict(pair.split("=", 1) for pair in pairs))


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_private = parts.scheme == "https" or (
            parts.scheme == "http" and is_loopback(parts.hostname)
        )
        if is_private and parts.hostname and parts.port != 0 and "@" not in url:
            return url
    except ValueError:
        pass
    raise RemitError("REMIT_KAFKA_TOKEN_URL must look like https://login.example.com/oauth/token.")


def _granted(url: str, login: tuple[str, str], scope: str | None, ca_file: Path | None) -> Token:
    """OAuth's client credentials grant. The provider may have a public authority, or Kafka's."""
    import httpx

    form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
    began_s, trust = time.time(), tls.trusting()
    try:
        if ca_file:
            trust.load_verify_locations(ca_file.expanduser())
        auth = quote_plus(login[0]), quote_plus(login[1])
        response = httpx.post(url, data=form, auth=auth, verify=trust, timeout=_ASK_S)
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        if why := tls.distrust(error):
            raise NoToken(f"the certificate of {url} is not trusted ({why}).") from None
        raise NoToken(f"{url} does not answer ({error}). Check REMIT_KAFKA_TOKEN_URL.") from None
    if response.status_code in (400, 401, 403):
        raise NoToken(
            f"{url} refused the client {login[0]} with status {response.status_code}. "
            "Check REMIT_KAFKA_USERNAME, REMIT_KAFKA_PASSWORD and REMIT_KAFKA_SCOPE."
        )
    try:
        answer = response.json()
        value, life_s = str(answer["access_token"]), answer.get("expires_in")
        return Token(value, _expiry(value) or began_s + float(life_s or _UNDATED_S))
    except (KeyError, TypeError, ValueError):
        raise NoToken(f"{url} answered with status {response.status_code}, and no token.") from None


def _read(file: Path) -> Token:
    try:
        value = file.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise NoToken(f"cannot read REMIT_KAFKA_TOKEN_FILE ({file}): {error.strerror}.") from None
    return Token(value, _expiry(value) or time.time() + _UNDATED_S)


def _expiry(token: str) -> float | None:
    """A JWT's own. It is not verified here: that is the broker's job."""
    try:
        return float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    except (LookupError, TypeError, ValueError):
        return None


def _region(settings: Settings) -> str:
    """The cluster's, which need not be this machine's."""
    named = re.search(r"\.([a-z0-9-]+)\.amazonaws\.com\b", settings.bootstrap)
    region = named[1] if named else os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION")
    if not region:
        raise RemitError("REMIT_KAFKA names no AWS region, so AWS_MSK_IAM needs AWS_REGION.")
    return region


def _signed_by_aws(region: str) -> Token:
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
    except ImportError:
        raise NoToken("AWS_MSK_IAM needs Amazon's signer. Install Remit's `aws` extra.") from None
    try:
        value, expires_ms = MSKAuthTokenProvider.generate_auth_token(region)
    except Exception as error:  # botocore's, or an AttributeError if it found no credentials
        why = "none were found" if isinstance(error, AttributeError) else error
        raise NoToken(f"cannot sign with this process's AWS credentials: {why}.") from None
    return Token(value, expires_ms / 1000)
