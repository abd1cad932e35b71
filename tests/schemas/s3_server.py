"""A real S3 server, SeaweedFS from conda-forge, on loopback alone and with its telemetry off."""

import json
import secrets
from contextlib import contextmanager
from pathlib import Path

import fsspec
import psutil

from remit.infra.folder import LOOPBACK, remembered_ports
from remit.infra.process import Child
from remit.infra.programs import conda_program

BUCKET = "blobs"


@contextmanager
def s3_server(folder):
    """The fsspec options that reach an empty `BUCKET`."""
    key, secret = secrets.token_hex(8), secrets.token_hex(16)
    credentials = [{"accessKey": key, "secretKey": secret}]
    identity = {"name": "tests", "credentials": credentials, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    roles = ("master", "volume", "filer", "s3")
    ports = remembered_ports(folder, [f"{r}.port{kind}" for r in roles for kind in ("", ".grpc")])
    settings = ports | {
        "dir": folder,
        "ip": LOOPBACK,
        "ip.bind": LOOPBACK,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 20,
        "volume.minFreeSpace": "100MiB",
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": "s3.json",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
    }
    flags = [f"-{name}={value}" for name, value in settings.items()]
    command = [conda_program("seaweedfs>=4.18", "weed"), "server", *flags]
    server = Child("seaweedfs", command, folder, cwd=folder, env={"PATH": "/usr/bin:/bin"})

    def listeners():
        sockets = psutil.Process(server.pid).net_connections()
        return {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}

    server.start()
    try:
        server.wait_until(lambda: (LOOPBACK, ports["s3.port"]) in listeners())
        assert {address.ip for address in listeners()} == {LOOPBACK}
        # With a key and a region given, the client looks for neither elsewhere.
        options = {
            "endpoint_url": f"http://{LOOPBACK}:{ports['s3.port']}",
            "key": key,
            "secret": secret,
            "client_kwargs": {"region_name": "us-east-1"},
            "config_kwargs": {"proxies": {}},
        }
        files = fsspec.filesystem("s3", **options)
        files.call_s3("create_bucket", Bucket=BUCKET)
        for _ in range(2):  # a new server takes 15 s over its second write
            files.pipe_file(f"{BUCKET}/warm-up", bytes(500))
        files.rm_file(f"{BUCKET}/warm-up")
        yield options
    finally:
        server.kill()
        for role in roles:  # no flag moves these
            Path(f"/tmp/seaweedfs-{role}-grpc-{ports[f'{role}.port.grpc']}.sock").unlink(
                missing_ok=True
            )
