"""One contract for every place that a blob store can live."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier

import fsspec
import pytest

from remit.storage.blobs import BlobCorrupt, BlobMissing, Blobs, BlobStoreUnavailable, mark_of
from tests.schemas.s3_server import BUCKET, s3_server

SHA256_OF_ABC = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as options:
        yield options


@pytest.fixture(params=["folder", "memory", "s3"])
def place(request, tmp_path):
    """The URL and fsspec options of an empty store."""
    if request.param == "folder":
        return str(tmp_path / "blobs"), {}
    if request.param == "s3":
        return f"s3://{BUCKET}/{uuid.uuid4().hex}", request.getfixturevalue("s3")
    return f"memory://{uuid.uuid4().hex}", {}


@pytest.fixture
def blobs(place):
    url, options = place
    return Blobs(url, **options)


def test_a_blob_is_addressed_by_its_sha256(blobs):
    assert not blobs.has(SHA256_OF_ABC)
    assert blobs.put(b"abc") == blobs.put(b"abc") == SHA256_OF_ABC
    assert blobs.has(SHA256_OF_ABC)
    assert blobs.get(SHA256_OF_ABC) == b"abc"


@pytest.mark.parametrize("size", [0, 6 * 2**20])
def test_empty_and_large_blobs_come_back_whole(blobs, size):
    data = bytes(range(256)) * (size // 256)
    assert blobs.get(blobs.put(data)) == data


def test_a_missing_blob_is_named(blobs):
    with pytest.raises(BlobMissing, match=SHA256_OF_ABC):
        blobs.get(SHA256_OF_ABC)


def test_a_corrupt_blob_is_never_returned_and_a_new_put_repairs_it(blobs, place):
    blobs.put(b"abc")
    files, root = fsspec.url_to_fs(place[0], **place[1])
    [stored] = files.find(root)
    files.pipe_file(stored, b"abd")
    with pytest.raises(BlobCorrupt, match=SHA256_OF_ABC):
        blobs.get(SHA256_OF_ABC)
    assert blobs.get(blobs.put(b"abc")) == b"abc"


def test_a_named_object_is_written_replaced_and_deleted(blobs):
    assert blobs.read("keys/a") is None
    blobs.write("keys/a", b"first")
    blobs.write("keys/a", b"")
    assert blobs.read("keys/a") == b""
    blobs.delete("keys/a")
    blobs.delete("keys/a")
    blobs.delete("never/written")
    assert (blobs.read("keys/a"), blobs.names()) == (None, [])


def test_create_never_overwrites(blobs):
    assert blobs.create("key", b"first") is True
    assert blobs.create("key", b"second") is False
    assert blobs.read("key") == b"first"
    blobs.delete("key")
    assert blobs.create("key", b"third") is True


def test_of_racing_creators_exactly_one_wins(blobs, place):
    # SeaweedFS makes each loser wait a second for its lock.
    racers, rounds = (3, 2) if place[0].startswith("s3:") else (8, 20)
    start = Barrier(racers)

    def create(name, racer):
        start.wait()
        return blobs.create(name, bytes([racer]))

    with ThreadPoolExecutor(racers) as pool:
        for name in map(str, range(rounds)):
            won = list(pool.map(partial(create, name), range(racers)))
            assert won.count(True) == 1
            assert blobs.read(name) == bytes([won.index(True)])


def test_names_are_listed_by_prefix(blobs):
    blobs.put(b"blobs have no name")
    for name in ["keys/b", "keys/a", "keys/a/1", "keys", "keystone", "seals/0"]:
        blobs.write(name, b"")
    assert blobs.names() == ["keys", "keys/a", "keys/a/1", "keys/b", "keystone", "seals/0"]
    assert blobs.names("keys/") == ["keys/a", "keys/a/1", "keys/b"]
    assert blobs.names("keys/a") == ["keys/a", "keys/a/1"]
    assert blobs.names("keyst") == ["keystone"]
    assert blobs.names("nothing/") == []


def test_any_text_in_a_name_stays_text(blobs):
    names = ["*", "a", "a.bin/b", "a?versionId=1", "[a]", "%61", "é 名", "..\\up", "a\n\0", "a::b"]
    for name in names:
        blobs.write(name, name.encode())
    assert blobs.names() == sorted(names)
    assert [blobs.read(name).decode() for name in names] == names
    blobs.delete("*")
    assert blobs.names() == sorted(names[1:])


@pytest.mark.parametrize("name", ["", "..", "../out", "a/../../b", "/a", "a//b", "a/", "x" * 201])
def test_a_name_cannot_leave_the_store(blobs, name):
    for call in (blobs.write, blobs.create):
        with pytest.raises(ValueError, match="blob name"):
            call(name, b"")
    for call in (blobs.read, blobs.delete, lambda name: blobs.names(name + "/")):
        with pytest.raises(ValueError, match="blob name"):
            call(name)


@pytest.mark.parametrize("digest", ["", "../named/a", SHA256_OF_ABC.upper(), SHA256_OF_ABC + "\n"])
def test_only_a_digest_finds_a_blob(blobs, digest):
    with pytest.raises(ValueError, match="not a blob digest"):
        blobs.get(digest)


def test_a_second_handle_sees_the_first_ones_later_writes(blobs, place):
    other = Blobs(place[0], **place[1])
    assert (other.names(), other.has(SHA256_OF_ABC)) == ([], False)
    blobs.write("a", b"")
    blobs.put(b"abc")
    assert (other.names(), other.has(SHA256_OF_ABC)) == (["a"], True)


def test_a_miss_is_believed_only_where_the_namespace_has_left_a_sign(place, blobs):
    blobs.write(mark_of("shop"), b"")
    blobs.write("seals/older/0/1", b"[]")
    url, options = place
    for name in ("shop", "older"):
        assert Blobs(url, namespace=name, **options).read("a") is None
    for where, name in [
        (url, "old"),
        (url + "x", "shop"),
        (url.replace(BUCKET, "typo") + "y", "shop"),
    ]:
        with pytest.raises(BlobStoreUnavailable):
            Blobs(where, namespace=name, **options).read("a")


def test_a_bucket_that_refuses_us_is_not_taken_for_an_empty_one(s3):
    blobs = Blobs(f"s3://{BUCKET}/refused", **s3 | {"secret": "wrong"})
    create = partial(blobs.create, data=b"")
    for ask in (blobs.has, blobs.get, blobs.read, blobs.delete, blobs.names, create):
        with pytest.raises(BlobStoreUnavailable, match="PermissionError"):
            ask(SHA256_OF_ABC)
