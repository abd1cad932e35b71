"""Absent is not erased: a store that is away says so, and nothing is made in its place."""

import pytest

from remit.schemas.errors import RefusalError
from remit.schemas.vault import key_name
from remit.storage.blobs import BlobStoreUnavailable
from remit.storage.seals import stored_seals
from remit.storage.secret_fields import SecretBox
from remit.storage.subjects import Subject
from tests.outage import away, marked_vault, moved

USES = {
    "key": lambda vault: vault.key("k"),
    "blob": lambda vault: vault.blobs.get("0" * 64),
    "has": lambda vault: vault.blobs.has("0" * 64),
    "digests": lambda vault: vault.blobs.digests(),
    "seal": lambda vault: vault.wrap("x" * 40_000),
    "pointer": lambda vault: Subject(vault.blobs, "test", "pat").key_id(),
    "enrol": lambda vault: Subject(vault.blobs, "test", "pat").enrol(),
    "destroy": lambda vault: Subject(vault.blobs, "test", "pat").destroy("k"),
    "forget": lambda vault: Subject(vault.blobs, "test", "pat").forget(),
    "secrets": lambda vault: SecretBox(vault, "ticket"),
    "seals": lambda vault: stored_seals(vault.blobs, "test"),
}


@pytest.mark.parametrize("use", USES)
def test_no_use_takes_an_outage_for_an_answer(tmp_path, use):
    vault = marked_vault(folder := tmp_path / "blobs")
    with away(vault.blobs, "errs"), pytest.raises(BlobStoreUnavailable, match="503"):
        USES[use](vault)
    with moved(folder):
        with pytest.raises(BlobStoreUnavailable, match="REMIT_BLOBS"):
            USES[use](vault)
        folder.mkdir()  # as a mount point is left
        with pytest.raises(BlobStoreUnavailable):
            USES[use](vault)
        folder.rmdir()  # which fails if anything was written


def test_a_key_is_erased_only_if_a_tombstone_says_so(tmp_path):
    vault = marked_vault(tmp_path)
    key_id = (subject := Subject(vault.blobs, "test", "pat")).enrol()
    vault.blobs.delete(key_name(key_id))
    with pytest.raises(RefusalError, match="payload_missing"):
        vault.key(key_id)
    subject.destroy(key_id)
    with pytest.raises(RefusalError, match="payload_erased"):
        vault.key(key_id)


def test_a_miss_just_before_the_store_returns_is_not_believed(tmp_path, monkeypatch):
    blobs = marked_vault(tmp_path).blobs
    answers = iter([None, b"here"])
    monkeypatch.setattr(blobs._storage, "read", lambda _: next(answers))
    assert blobs.read("name") == b"here"
