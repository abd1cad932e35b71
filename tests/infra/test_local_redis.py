import socket

import pytest
import redis

from remit.infra.errors import InfraError
from remit.infra.redis import LocalRedis


def test_data_and_port_outlive_a_restart(tmp_path):
    with LocalRedis(tmp_path / "Zoë's data") as first:
        redis.Redis.from_url(first.url).set("view", "kept")
    with LocalRedis(first.folder) as second:
        assert second.url == first.url
        client = redis.Redis.from_url(second.url)
        assert client.get("view") == b"kept"
        assert client.config_get("bind") == {"bind": "127.0.0.1"}


def test_a_port_that_was_taken_meanwhile_is_replaced(tmp_path):
    with LocalRedis(tmp_path) as first:
        port = first.port
    with socket.create_server(("127.0.0.1", port)), LocalRedis(tmp_path) as second:
        assert second.port != port


def test_a_second_start_on_one_folder_is_refused_and_harms_nothing(tmp_path):
    with LocalRedis(tmp_path) as first:
        for again in (LocalRedis(tmp_path), first):
            with pytest.raises(InfraError, match="in use by a running server"):
                again.start()
        assert redis.Redis.from_url(first.url).ping()


def test_a_failed_start_shows_the_log_and_frees_the_folder(tmp_path):
    with pytest.raises(InfraError, match=r"(?s)redis exited with status 1.*no-such-option"):
        LocalRedis(tmp_path, arguments=["--no-such-option", "1"]).start()
    with LocalRedis(tmp_path, arguments=["--maxmemory", "1000000"]) as server:
        assert redis.Redis.from_url(server.url).info()["maxmemory"] == 1_000_000


def test_a_file_in_place_of_the_folder_is_named(tmp_path):
    (tmp_path / "notes").touch()
    with pytest.raises(InfraError, match=r"Cannot use .*notes"):
        LocalRedis(tmp_path / "notes").start()
