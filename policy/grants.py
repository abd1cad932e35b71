"""What a key's grant lets its holder do."""

import re
from fnmatch import fnmatchcase

from remit.schemas.control import Granted
from remit.schemas.errors import Refusal, require
from remit.schemas.keys import DECIDER, KEY_ID, ROOT, actor_of

ADMIN = "admin"  # applies policy; grants and revokes keys
OPERATOR = "operator"  # resolves, undoes, halts and erases
WORKER_ROLE = "worker"
EVERY_ROLE = "*"


class Grant:
    """An actor, as one of its keys presents it."""

    def __init__(self, terms: Granted) -> None:
        self.terms = terms
        self.key_id = terms.key_id
        self.actor = actor_of(terms.key_id)
        self.kind, _, self.name = self.actor.partition(":")
        self.is_human = self.kind == "human"
        self.is_agent = self.kind == "agent"
        self.is_worker = self.kind == "system" and WORKER_ROLE in terms.roles
        self.is_decider = self.actor == DECIDER

    def has_role(self, role: str) -> bool:
        return self.is_human and (role in self.terms.roles or EVERY_ROLE in self.terms.roles)

    def may_call(self, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self.terms.tools)

    def names_session(self, session: str) -> bool:
        return any(fnmatchcase(session, pattern) for pattern in self.terms.sessions)

    def has_expired(self, now_ms: int) -> bool:
        return self.terms.expires_ms is not None and now_ms >= self.terms.expires_ms


BUILT_IN = {f"{actor}:1": Grant(Granted(key_id=f"{actor}:1")) for actor in (ROOT, DECIDER)}


def check_key_id(key_id: str) -> None:
    require(re.fullmatch(KEY_ID, key_id), Refusal.INVALID_GRANT, "a key id is KIND:NAME:NUMBER")
    require(actor_of(key_id) not in (ROOT, DECIDER), Refusal.INVALID_GRANT, "that name is Remit's")


def checked(terms: Granted) -> Grant:
    check_key_id(terms.key_id)
    grant = Grant(terms)
    require(not (grant.is_agent and terms.roles), Refusal.INVALID_GRANT, "agents hold no roles")
    return grant
