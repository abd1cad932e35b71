"""Sign-in through an OpenID Connect provider, which ends in a short-lived grant."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

import httpx
from fastapi import Request, Response

from remit.console.api.errors import HttpError
from remit.console.api.routing import Backend
from remit.console.web import ROOT
from remit.policy.control.grants import Grant
from remit.policy.control.http_key import HTTP, VISIT_S, sign_in_roles
from remit.policy.control.state import Control
from remit.schemas.errors import RemitError
from remit.schemas.hashing import digest
from remit.schemas.keys import Key, checked_actor
from remit.streams.settings import Settings
from remit.streams.tls import lenient

_log = logging.getLogger("remit.http")


class Provider:
    def __init__(self, settings: Settings) -> None:
        from authlib.integrations.starlette_client import OAuth

        if not (settings.oidc_issuer and settings.oidc_client_id):
            raise RemitError("REMIT_OIDC_ISSUER needs REMIT_OIDC_CLIENT_ID beside it.")
        self._settings, self._roles = settings, _roles_by_group(settings.oidc_roles)
        self._issuer, secret = settings.oidc_issuer.rstrip("/"), settings.oidc_client_secret
        self._client = OAuth().register(
            "oidc",
            client_id=settings.oidc_client_id,
            client_secret=secret and secret.get_secret_value(),
            server_metadata_url=f"{self._issuer}/.well-known/openid-configuration",
            client_kwargs={
                "scope": settings.oidc_scopes,
                "code_challenge_method": "S256",
                "verify": lenient(httpx.create_ssl_context()),
            },
        )

    async def redirect(self, request: Request) -> Response:
        origin = self._settings.console_url or f"{request.url.scheme}://{request.url.netloc}"
        back = f"{origin.rstrip('/')}{ROOT}/sign-in/oidc/back"
        with _asking():
            return cast(Response, await self._client.authorize_redirect(request, back))

    async def claims(self, request: Request) -> Mapping[str, Any]:
        """From the ID token, whose signature, issuer, audience and nonce authlib has checked.

        A provider need put no more than `sub` there, so UserInfo is asked for what is missing.
        """
        wanted = {self._settings.oidc_groups_claim, self._settings.oidc_name_claim}
        wanted |= {"email_verified"} if "email" in wanted else set()
        with _asking():
            token = await self._client.authorize_access_token(request)
            claims, metadata = dict(token["userinfo"]), await self._client.load_server_metadata()
            if wanted <= claims.keys() or "userinfo_endpoint" not in metadata:
                return claims
            more = dict(await self._client.userinfo(token=token))
            if more["sub"] != claims["sub"]:
                raise ValueError("UserInfo is about another account than the ID token")
        if "email" in claims and claims["email"] != more.get("email"):
            more.pop("email_verified", None)  # it speaks of another address
        return more | claims

    async def admit(self, backend: Backend, claims: Mapping[str, Any]) -> Key:
        groups = claims.get(self._settings.oidc_groups_claim) or []
        groups = [groups] if isinstance(groups, str) else groups
        roles = sorted({role for group in groups for role in self._roles.get(group, ())})
        if not roles:
            raise _barred("None of your groups has a role here. An admin sets REMIT_OIDC_ROLES.")
        account = digest("remit.account", self._issuer, claims["sub"])[:16].hex()
        actor = self._actor(await backend.keys.control(max_age_ms=0), account, claims)
        expires_ms = backend.client.link.clock() + VISIT_S * 1000
        return await backend.keys.checks.admit(actor, roles, expires_ms, account)

    def _actor(self, control: Control, account: str, claims: Mapping[str, Any]) -> str:
        """An account keeps its first name for good, or a new address would be a second approver."""
        actors = {grant.terms.account: grant.actor for grant in control.grants.values()}
        actors.pop("")
        if account in actors:
            return actors[account]
        claim = self._settings.oidc_name_claim
        if not (name := claims.get(claim)):
            raise _barred(f"The provider sent no {claim}. An admin sets REMIT_OIDC_NAME_CLAIM.")
        if claim == "email" and claims.get("email_verified") not in (True, "true"):
            raise _barred(
                "The provider has not verified your email address. Verify it there, or have an "
                "admin set REMIT_OIDC_NAME_CLAIM."
            )
        actor = checked_actor("human:" + re.sub(r"[^a-z0-9._@+-]", "-", str(name).lower()))
        if actor in actors.values():
            raise _barred(
                f"{actor} belongs to another account. Have yours renamed at the provider."
            )
        return actor


def require_able_to_sign_in(settings: Settings, service: Grant) -> None:
    """At the start, and not when the first human with such a role is turned away."""
    wanted = set[str]().union(*_roles_by_group(settings.oidc_roles).values())
    if lacking := sorted(wanted - sign_in_roles(service)):
        raise RemitError(
            f"REMIT_OIDC_ROLES gives {', '.join(lacking)}, which REMIT_HTTP_KEY may not sign in. "
            f"Make that key with: remit key {HTTP} --signs-in ROLE. Admins use keys of their own."
        )


def _roles_by_group(setting: str) -> dict[str, set[str]]:
    roles: dict[str, set[str]] = {}
    for pair in setting.strip(", \n").split(","):
        group, _, role = (part.strip() for part in pair.rpartition("="))
        if not (group and role):
            raise RemitError(
                "REMIT_OIDC_ROLES takes GROUP=ROLE with commas between, as in: "
                "finance=supervisor,sre=operator"
            )
        roles.setdefault(group, set()).add(role)
    return roles


def _barred(detail: str) -> HttpError:
    return HttpError(403, "not_admitted", detail)


@contextmanager
def _asking() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # authlib's, its HTTP client's, or a document that lacks a field
        _log.warning("Sign-in through the identity provider failed: %r", error)
        detail = "The identity provider did not confirm who you are. Try again."
        raise HttpError(403, "not_confirmed", detail) from None
