"""What a key's grant lets its holder do."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from remit.schemas.control import UNDO_SUFFIX, Granted
from remit.schemas.errors import Refusal, require
from remit.schemas.keys import DECIDER, KEY_ID, ROOT, actor_of, is_same_actor, name_of
from remit.schemas.partitions import RESERVED

ADMIN = "admin"  # applies policy; grants and revokes keys
OPERATOR = "operator"  # resolves, undoes, halts and erases
WORKER_ROLE = "worker"
EVERY_ROLE = "*"
EVERY_SESSION = "*"

_NAME_PATTERN = re.compile(r"[A-Za-z0-9._@+*?!\[\]-]+")
_WILDCARD = re.compile(r"[*?\[]")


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
        # It names only some sessions, and so may change nothing beyond them.
        self.is_confined = bool(terms.sessions) and EVERY_SESSION not in terms.sessions

    def has_role(self, role: str) -> bool:
        return self.is_human and (role in self.terms.roles or EVERY_ROLE in self.terms.roles)

    def may_call(self, tool: str) -> bool:
        """An agent's grant of a tool covers its undo, which only a saga proposes."""
        tool = tool.removesuffix(UNDO_SUFFIX) if self.is_agent else tool
        return _matches_any(tool, self.terms.tools)

    def may_act_for(self, human: str | None) -> bool:
        """A grant that lists no names refuses none, and verifies none."""
        patterns = self.terms.acts_for
        return not (human and patterns) or _matches_any(name_of(human), patterns)

    def spelling_of(self, human: str) -> str:
        """As the grant lists the name, so that a change of case cannot dodge a rule about it."""
        listed = [f"human:{name}" for name in self.terms.acts_for]
        alike = (each for each in listed if is_same_actor(each, human))
        return human if human in listed else next(alike, human)

    def names_session(self, session: str) -> bool:
        """Remit's own sessions serve everyone's, so `*-eu` does not name `_limit/refunds-eu`."""
        return _matches_any(session, self._patterns_for(session))

    def supervises(self, session: str) -> bool:
        return self.is_human and (not self.is_confined or self.names_session(session))

    def may_watch(self, session: str, owner: str) -> bool:
        """`owner` is the agent that began the session."""
        if not self.is_agent:
            return self.supervises(session)
        is_its_own = self.names_session(session) if self.terms.sessions else owner == self.name
        return is_its_own and not session.startswith(RESERVED)

    def encloses(self, other: "Grant") -> bool:
        """Whether the other key can act only in sessions that this one names. In doubt, no."""
        return (
            other.kind != "system"
            and not other.terms.account  # it would decide whom a sign-in makes, in every session
            and other.is_confined
            and all(map(self._encloses_pattern, other.terms.sessions))
        )

    def has_expired(self, now_ms: int) -> bool:
        return self.terms.expires_ms is not None and now_ms >= self.terms.expires_ms

    def _patterns_for(self, session: str) -> tuple[str, ...]:
        patterns = self.terms.sessions
        if self.is_confined and session.startswith(RESERVED):
            return tuple(pattern for pattern in patterns if pattern.startswith(RESERVED))
        return patterns

    def _encloses_pattern(self, pattern: str) -> bool:
        stem = _WILDCARD.split(pattern)[0]  # each session that it matches begins so
        if stem == pattern:
            return self.names_session(pattern)
        return any(
            own == pattern or (own.endswith("*") and fnmatchcase(stem, own))
            for own in self._patterns_for(stem)
        )


def _matches_any(name: str, patterns: tuple[str, ...]) -> bool:
    return "*" in patterns or any(fnmatchcase(name, pattern) for pattern in patterns)


BUILT_IN = {f"{actor}:1": Grant(Granted(key_id=f"{actor}:1")) for actor in (ROOT, DECIDER)}


def require_unconfined(by: Grant) -> None:
    """For a change that reaches every session."""
    require(
        not by.is_confined,
        Refusal.SESSION_NOT_GRANTED,
        f"this reaches every session, and {by.key_id} names only some",
    )


def next_key_id(actor: str, key_ids: Iterable[str]) -> str:
    used = (int(it.rpartition(":")[2]) for it in key_ids if actor_of(it) == actor)
    return f"{actor}:{1 + max(used, default=0)}"


def check_key_id(key_id: str) -> None:
    require(re.fullmatch(KEY_ID, key_id), Refusal.INVALID_GRANT, "a key id is KIND:NAME:NUMBER")
    require(actor_of(key_id) not in (ROOT, DECIDER), Refusal.INVALID_GRANT, "that name is Remit's")


def checked(terms: Granted) -> Grant:
    check_key_id(terms.key_id)
    grant = Grant(terms)
    require(not (grant.is_agent and terms.roles), Refusal.INVALID_GRANT, "agents hold no roles")
    require(
        grant.is_agent or not terms.acts_for, Refusal.INVALID_GRANT, "only agents act for humans"
    )
    require(
        all(map(_NAME_PATTERN.fullmatch, terms.acts_for)),
        Refusal.INVALID_GRANT,
        "an agent acts for a human's name, such as mia, or a pattern, such as *@example.com",
    )
    return grant
