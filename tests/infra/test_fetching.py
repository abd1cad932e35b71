import functools
import hashlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from remit.infra import jars
from remit.infra.cache import cached
from remit.infra.errors import InfraError
from remit.infra.programs import conda_program


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("REMIT_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def mirrored_jar(tmp_path, monkeypatch, empty_cache):
    """The only pinned jar, as a file on a Maven mirror that runs on loopback."""
    jar = tmp_path / "mirror/org/example/broker/1.0/broker-1.0.jar"
    jar.parent.mkdir(parents=True)
    jar.write_bytes(b"genuine")
    pins = tmp_path / "pins.txt"
    pins.write_text(f"{hashlib.sha256(b'genuine').hexdigest()} org.example:broker:1.0\n")
    monkeypatch.setattr(jars, "PINS", pins)
    files = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as mirror:
        threading.Thread(target=mirror.serve_forever, args=[0.02]).start()
        monkeypatch.setenv("REMIT_MAVEN_MIRROR", f"http://127.0.0.1:{mirror.server_port}/")
        yield jar
        mirror.shutdown()


def test_jars_are_fetched_once_with_progress_on_stderr(mirrored_jar, capsys):
    folder = jars.kafka_jars()
    printed = capsys.readouterr()
    assert (printed.out, "Fetching Kafka" in printed.err) == ("", True)
    mirrored_jar.unlink()
    assert jars.kafka_jars() == folder
    assert (folder / "broker-1.0.jar").read_bytes() == b"genuine"


def test_a_changed_jar_is_refused_and_fetched_again_next_time(mirrored_jar):
    mirrored_jar.write_bytes(b"genui")
    with pytest.raises(InfraError, match=r"broker-1\.0\.jar arrived with SHA-256"):
        jars.kafka_jars()
    mirrored_jar.write_bytes(b"genuine")
    assert (jars.kafka_jars() / "broker-1.0.jar").read_bytes() == b"genuine"


def test_with_no_network_the_error_gives_the_next_step(mirrored_jar, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("REMIT_MAVEN_MIRROR", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(InfraError, match=r"(?s)Could not fetch org\.example.*REMIT_KAFKA"):
            jars.kafka_jars()


def test_an_interrupted_fetch_is_not_taken_for_a_complete_one(empty_cache):
    def interrupted(folder, _):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("tool", "a tool", interrupted)
    folder = cached("tool", "a tool", lambda folder, _: (folder / "whole").touch())
    assert [file.name for file in folder.glob("[!.]*")] == ["whole"]


def test_many_first_starts_at_once_share_one_fetch(empty_cache):
    fetches = []
    together = threading.Barrier(8)

    def first_start(_):
        together.wait()
        return cached("tool", "a tool", lambda folder, _: fetches.append(folder))

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(first_start, range(8))) == fetches * 8


def test_a_cache_that_cannot_be_written_names_the_setting(tmp_path, empty_cache):
    (tmp_path / "cache").touch()
    with pytest.raises(InfraError, match="Set REMIT_CACHE"):
        jars.kafka_jars()


def test_a_program_missing_from_its_package_is_named():
    with pytest.raises(InfraError, match="has no program redis-sever"):
        conda_program("redis-server>=8,<9", "redis-sever")
