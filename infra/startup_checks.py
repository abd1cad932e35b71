"""Proving a process's settings against its namespace, before it serves or writes.

A role that starts with a mistyped setting can leave marks that outlast the mistake. So `remit
serve` refuses to start on any failure here, and `remit doctor` reports the same findings.
"""

import logging
import re
from collections.abc import Callable, Collection, Iterator

from confluent_kafka import KafkaException

from remit.schemas.errors import RemitError
from remit.schemas.keys import MissingSecret
from remit.storage.blobs import Blobs, BlobStoreUnavailable
from remit.storage.seals import parse_seals, seal_folder
from remit.streams.checks import blob_store
from remit.streams.checks.findings import Finding
from remit.streams.checks.public_key import check_public_key
from remit.streams.checks.root_secret import WrongSecret, prove_root_secret
from remit.streams.settings import Settings

_log = logging.getLogger("remit")

# A check is given the roles about to start. The doctor passes none, so its checks only read.
Proof = Callable[[Settings, Collection[str]], Iterator[Finding]]


def _root_secret(settings: Settings, _: Collection[str]) -> Iterator[Finding]:
    if settings.root_secret is None:
        return
    try:
        is_proven = prove_root_secret(settings)
    except (WrongSecret, MissingSecret) as error:
        yield Finding("root secret", "fail", str(error))
        return
    if is_proven:
        which = "The first is" if settings.old_root_secrets else "It is"
        yield Finding("root secret", "ok", f"{which} the one that the namespace was begun with.")
    else:
        yield Finding("root secret", "skip", "No key has been made, so any secret would do.")


def _blob_store(settings: Settings, roles: Collection[str]) -> Iterator[Finding]:
    try:
        blob_store.prove(settings, as_decider="decider" in roles)
    except (blob_store.WrongBlobStore, BlobStoreUnavailable) as error:
        if settings.blobs:
            yield Finding("blob store", "fail", str(error))
        else:  # a namespace with no subjects, secrets or large payloads can do without a shared one
            without = "REMIT_BLOBS is not set, so nothing is sealed and work that needs it waits."
            yield Finding("blob store", "warn", str(error), without)
        return
    yield Finding("blob store", "ok", "It answers, and the namespace has used no other.")


def _seal_key(settings: Settings, roles: Collection[str]) -> Iterator[Finding]:
    """A changed seal secret may be a rotation. It is an error only if a set public key differs."""
    is_a_deciders = "decider" in roles if roles else settings.seal_secret
    if not is_a_deciders:
        return
    own, stated = settings.sealing_key().public, (settings.seal_public_key or "").strip().lower()
    if stated and stated != own:
        what = f"This decider would seal with {own}, which is not REMIT_SEAL_PUBLIC_KEY."
        yield Finding("seal key", "fail", what, "Check that setting, and REMIT_SEAL_SECRET.")
    elif not stated and (last := _last_to_seal(settings)) not in (None, own, *_earlier(settings)):
        what = f"The seal key changes from {last} to {own}."
        mend = "Unless you are rotating it, correct REMIT_SEAL_SECRET, then see: remit repair"
        yield Finding("seal key", "warn", what, mend)
    else:
        yield Finding("seal key", "ok", own)


def _earlier(settings: Settings) -> list[str]:
    """The seal key changes with the root secret, and that is no mistake."""
    return [] if settings.seal_secret else settings.seal_keys()


def _public_key(settings: Settings, roles: Collection[str]) -> Iterator[Finding]:
    """With a wrong one, a projector stops every view, and the HTTP service hears no answer."""
    if settings.public_key and (not roles or {"projector", "http"} & set(roles)):
        yield check_public_key(settings, settings.public_key)


def _last_to_seal(settings: Settings) -> str | None:
    """The name of each file of seals ends in its time, so only one is read."""
    blobs = Blobs(settings.blobs_url)
    names = blobs.names(seal_folder(settings.namespace))
    newest = max(names, key=lambda name: re.sub(r".*\D", "", name).zfill(20), default=None)
    seals = parse_seals(blobs.read(newest) or b"[]", newest) if newest else []
    return max(seals, key=lambda seal: seal.at_ms).key if seals else None


PROOFS: list[Proof] = [_root_secret, _blob_store, _seal_key, _public_key]


def prove(settings: Settings, roles: Collection[str] = ()) -> list[Finding]:
    """Stop at the first failure, since each proof may rely on those before it."""
    findings: list[Finding] = []
    for proof in PROOFS:
        findings += proof(settings, roles)
        if any(each.level == "fail" for each in findings):
            break
    return findings


def require_proofs(settings: Settings, roles: Collection[str]) -> None:
    try:
        findings = prove(settings, roles)
    except KafkaException as error:
        raise RemitError(f"Cannot read the namespace from Kafka: {error.args[0].str()}") from None
    for finding in findings:
        said = " ".join(filter(None, (finding.found, finding.mend, finding.command)))
        if finding.level == "fail":
            raise RemitError(said)
        if finding.level == "warn":
            _log.warning("%s", said)
