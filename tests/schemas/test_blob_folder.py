"""What a blob store in a folder promises beyond the common contract."""

import os
import stat
import subprocess
import sys

import pytest

from remit.storage.blobs import Blobs


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_files_and_folders_are_private_to_the_user(tmp_path, scheme):
    blobs = Blobs(f"{scheme}{tmp_path}/home/blobs")
    blobs.put(b"abc")
    blobs.create("keys/a", b"secret")
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in tmp_path.rglob("*")}
    assert modes == {(True, 0o700), (False, 0o600)}


def test_a_write_that_cannot_reach_the_disk_keeps_the_old_value(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    blobs = Blobs(tmp_path)
    blobs.write("a", b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        blobs.write("a", b"new")
    assert [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()] == [b"old"]


def test_delete_also_removes_the_copy_that_a_crashed_writer_left(tmp_path):
    crash = f"""
import os
from remit.storage.blobs import Blobs
os.link = lambda *paths: os._exit(9)
Blobs({str(tmp_path)!r}).create("key", b"secret")
"""
    assert subprocess.run([sys.executable, "-c", crash]).returncode == 9
    blobs = Blobs(tmp_path)
    assert (blobs.names(), blobs.read("key")) == ([], None)
    assert [path for path in tmp_path.rglob("*") if path.is_file()]
    blobs.delete("key")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_folder_does_not_load_fsspec(tmp_path):
    use = f"""
import sys
from remit.storage.blobs import Blobs
Blobs({str(tmp_path)!r}).put(b"abc")
sys.exit("fsspec" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", use]).returncode == 0
