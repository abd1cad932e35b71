"""Proving a process's settings against its namespace, before it serves or writes.

A role that starts with a mistyped setting can leave marks that outlast the mistake. So `remit
serve` refuses to start on any failure here, and `remit doctor` reports the same findings.
"""

import logging
from collections.abc import Callable, Collection, Iterator

from remit.schemas.blobs import BlobStoreUnavailable
from remit.schemas.errors import RemitError
from remit.streams import own_store
from remit.streams.findings import Finding
from remit.streams.root_secret import WrongSecret, prove_root_secret
from remit.streams.settings import Settings

_log = logging.getLogger("remit")

# It is given the roles that are about to start. The doctor, which must only read, gives none.
Proof = Callable[[Settings, Collection[str]], Iterator[Finding]]


def _root_secret(settings: Settings, _: Collection[str]) -> Iterator[Finding]:
    if settings.root_secret is None:
        return
    try:
        is_proven = prove_root_secret(settings)
    except WrongSecret as error:
        yield Finding("root secret", "fail", str(error))
        return
    if is_proven:
        yield Finding("root secret", "ok", "It is the one that the namespace was begun with.")
    else:
        yield Finding("root secret", "skip", "No key has been made, so any secret would do.")


def _blob_store(settings: Settings, roles: Collection[str]) -> Iterator[Finding]:
    try:
        own_store.prove(settings, as_decider="decider" in roles)
    except (own_store.WrongBlobStore, BlobStoreUnavailable) as error:
        yield Finding("blob store", "fail", str(error))
        return
    yield Finding("blob store", "ok", "It answers, and the namespace has used no other.")


PROOFS: list[Proof] = [_root_secret, _blob_store]


def prove(settings: Settings, roles: Collection[str] = ()) -> list[Finding]:
    """Stop at the first failure, since each proof may rely on those before it."""
    findings: list[Finding] = []
    for proof in PROOFS:
        findings += proof(settings, roles)
        if any(each.level == "fail" for each in findings):
            break
    return findings


def require_proofs(settings: Settings, roles: Collection[str]) -> None:
    for finding in prove(settings, roles):
        said = " ".join(filter(None, (finding.found, finding.mend, finding.command)))
        if finding.level == "fail":
            raise RemitError(said)
        if finding.level == "warn":
            _log.warning("%s", said)
