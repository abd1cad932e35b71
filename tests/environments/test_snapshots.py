"""A folder comes back from the blob store as it went in, and nothing beyond it is touched."""

import json
import os
import stat
from pathlib import Path

import pytest

from remit.agents.sandbox.snapshots import restore_snapshot, take_snapshot
from remit.outbox.environments import Limits, SnapshotRefused
from remit.storage.blobs import BlobMissing, Blobs

LIMITS = Limits(file_bytes=100, snapshot_bytes=150, snapshot_entries=70)


@pytest.fixture
def blobs(tmp_path):
    return Blobs(tmp_path / "blobs")


@pytest.fixture
def folders(tmp_path):
    made = [tmp_path / name for name in ("source", "copy", "outside")]
    for folder in made:
        folder.mkdir()
    return made


def listing(folder):
    def content(path):
        if path.is_symlink():
            return os.readlink(path)  # noqa: PTH115 - a Path would tidy it
        return path.read_bytes() if path.is_file() else None

    return {
        path.relative_to(folder): (path.lstat().st_mode, content(path))
        for path in folder.rglob("*")
    }


def test_files_modes_empty_folders_and_links_come_back(folders, blobs):
    source, copy, _ = folders
    (source / "a/empty").mkdir(parents=True)
    for name in ["a/run.sh", "é 100%41\n", os.fsdecode(b"\xff"), "-"]:
        (source / name).write_bytes(os.fsencode(name))
    (source / "a/run.sh").chmod(0o751)
    (source / "link").symlink_to("./a//run.sh")
    (source / "dangling").symlink_to("nowhere")
    (source / "a").chmod(0o550)
    digest = take_snapshot(source, blobs, LIMITS)
    restore_snapshot(digest, copy, blobs, LIMITS)
    assert listing(copy) == listing(source)
    assert take_snapshot(copy, blobs, LIMITS) == digest


def test_the_digest_follows_content_and_mode_but_not_time(folders, blobs):
    file, digests = folders[0] / "a", []
    for change in [file.touch, lambda: file.write_text("a"), lambda: file.chmod(0o500)]:
        change()
        digests.append(take_snapshot(folders[0], blobs, LIMITS))
    os.utime(file, (0, 0))
    assert len(set(digests)) == 3
    assert take_snapshot(folders[0], blobs, LIMITS) == digests[-1]


def test_a_link_is_never_followed(folders, blobs, tmp_path):
    source, _, outside = folders
    (outside / "secret").write_text("planted")
    (source / "file").symlink_to(outside / "secret")
    (source / "folder").symlink_to(outside)
    take_snapshot(source, blobs, LIMITS)
    [stored] = [path for path in (tmp_path / "blobs").rglob("*") if path.is_file()]
    assert [entry["kind"] for entry in json.loads(stored.read_text())["entries"]] == ["link"] * 2


def test_pipes_and_setuid_bits_are_left_behind(folders, blobs):
    source, copy, _ = folders
    os.mkfifo(source / "pipe")
    (source / "tool").touch()
    (source / "tool").chmod(0o4755)
    restore_snapshot(take_snapshot(source, blobs, LIMITS), copy, blobs, LIMITS)
    assert listing(copy) == {Path("tool"): (stat.S_IFREG | 0o755, b"")}


@pytest.mark.parametrize(
    ("sizes", "limit"),
    [([101], "file_bytes"), ([100, 51], "snapshot_bytes"), ([0] * 71, "snapshot_entries")],
)
def test_a_limit_holds_in_both_directions(folders, blobs, sizes, limit):
    source, copy, _ = folders
    for number, size in enumerate(sizes):
        (source / str(number)).write_bytes(b"x" * size)
    with pytest.raises(SnapshotRefused, match=limit):
        take_snapshot(source, blobs, LIMITS)
    with pytest.raises(SnapshotRefused, match=limit):
        restore_snapshot(take_snapshot(source, blobs, Limits()), copy, blobs, LIMITS)
    assert listing(copy) == {}


def test_a_folder_nested_too_deeply_is_refused(folders, blobs):
    folders[0].joinpath(*"d" * 65).mkdir(parents=True)
    with pytest.raises(SnapshotRefused, match="64 folders deep"):
        take_snapshot(folders[0], blobs, LIMITS)


def test_a_forged_manifest_cannot_write_outside_the_folder(folders, blobs):
    _, copy, outside = folders
    digest = blobs.put(b"x")

    def file(path, **changes):
        entry = {"kind": "file", "path": path, "mode": 0o644, "size_bytes": 1, "digest": digest}
        return entry | changes

    link = {"kind": "link", "path": "out", "target": str(outside)}
    for entries in [
        [file("../outside/x")],
        [file("%2E%2E%2Foutside%2Fx")],
        [file(f"{outside}/x")],
        [{"kind": "folder", "path": "..", "mode": 0o777}],
        [link, file("out/x")],
        [link, {"kind": "folder", "path": "out", "mode": 0o777}, file("out/x")],
        [link | {"target": f"{outside}/x"}, file("%6Fut")],
        [file("a%00")],
        [file("a", mode=0o4755)],
        [file("a", size_bytes=0)],
        [file("a", digest="../a")],
        [link | {"target": "%00"}],
        "not a list",
    ]:
        forged = blobs.put(json.dumps({"version": 1, "entries": entries}).encode())
        with pytest.raises(SnapshotRefused):
            restore_snapshot(forged, copy, blobs, LIMITS)
        assert listing(outside) == listing(copy) == {}


def test_a_restore_needs_a_stored_snapshot_and_an_empty_folder(folders, blobs):
    source, copy, _ = folders
    with pytest.raises(BlobMissing):
        restore_snapshot("0" * 64, copy, blobs, LIMITS)
    with pytest.raises(SnapshotRefused, match="not a snapshot"):
        restore_snapshot(blobs.put(b"\xff"), copy, blobs, LIMITS)
    (copy / "kept").touch()
    with pytest.raises(SnapshotRefused, match="not empty"):
        restore_snapshot(take_snapshot(source, blobs, LIMITS), copy, blobs, LIMITS)
