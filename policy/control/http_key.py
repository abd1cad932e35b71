"""The HTTP service's own key. It may ask for briefings, and end visits to the console.

Only if its grant names roles for that does it begin visits too, for an identity provider's humans.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from remit.policy.control.grants import ADMIN, EVERY_ROLE, Grant, next_key_id
from remit.schemas.control import Granted
from remit.schemas.errors import Refusal, require
from remit.schemas.keys import actor_of

HTTP = "system:http"
VISIT_S = 8 * 3600

_ROLE, _SIGNS_IN = "http", "signs-in:"
_LONGEST_MS = (VISIT_S + 600) * 1000  # the service's clock may be ahead of the broker's
_NEVER = frozenset((ADMIN, EVERY_ROLE))  # or a visit could grant keys and apply a policy


def http_roles(signs_in: Sequence[str]) -> tuple[str, ...]:
    require(_NEVER.isdisjoint(signs_in), Refusal.INVALID_GRANT, f"{HTTP} never signs in an admin")
    return _ROLE, *(_SIGNS_IN + role for role in signs_in)


def is_http(grant: Grant) -> bool:
    return grant.actor == HTTP and _ROLE in grant.terms.roles


def sign_in_roles(service: Grant) -> set[str]:
    marked = (role for role in service.terms.roles if role.startswith(_SIGNS_IN))
    return {role.removeprefix(_SIGNS_IN) for role in marked} - _NEVER


def may_sign_in(service: Grant, terms: Granted) -> bool:
    plain = Granted(
        key_id=terms.key_id,
        roles=terms.roles,
        tools=terms.tools,
        expires_ms=terms.expires_ms,
        account=terms.account,
    )
    is_a_visit = terms.account and terms.expires_ms and terms.key_id.startswith("human:")
    has_roles = terms.roles and sign_in_roles(service).issuperset(terms.roles)
    return bool(is_a_visit and has_roles and terms == plain)


def require_visit(change: Granted, service: Grant, grants: Mapping[str, Grant]) -> None:
    """A new key for one visit, or the end of such a key. No other grant is touched."""
    if known := grants.get(change.key_id):
        is_allowed = bool(change.account) and change == replace(known.terms, expires_ms=1)
    else:  # by skipping to the last number, it could leave a human no id for another key
        is_next = change.key_id == next_key_id(actor_of(change.key_id), grants)
        is_allowed = is_next and may_sign_in(service, change)
    why = f"{service.key_id} only signs humans in, with the roles that its --signs-in named"
    require(is_allowed, Refusal.ROLE_NOT_GRANTED, why)


def require_brief(visit: Granted, now_ms: int) -> None:
    is_brief = visit.expires_ms is not None and visit.expires_ms <= now_ms + _LONGEST_MS
    require(is_brief, Refusal.INVALID_GRANT, f"a visit lasts {VISIT_S // 3600} hours")
