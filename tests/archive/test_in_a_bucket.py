"""The archive in a real S3 server."""

import shutil

import fsspec

import remit
from tests.archive.support import changed, digests, refund, trim, whole
from tests.audit.verbs import cli
from tests.cluster import running, serving
from tests.schemas.s3_server import BUCKET, s3_server


async def test_a_trimmed_log_is_read_back_from_a_bucket(
    app, bank, settings, tmp_path_factory, monkeypatch
):
    with s3_server(tmp_path_factory.mktemp("s3")) as options:
        monkeypatch.setitem(fsspec.config.conf, "s3", options)
        settings = changed(settings, blobs=f"s3://{BUCKET}/remit")
        async with running(app, settings) as client:
            for number in range(1, 9):
                await refund(client, f"ticket-{number}", number)
        before = whole(settings), await digests(settings, app)
        await trim(settings)
        assert fsspec.filesystem("s3").glob(f"{BUCKET}/remit/archive/**/*.avro")
        assert (whole(settings), await digests(settings, app)) == before
        assert (await cli(settings, "verify", "--json"))["effects"] == 8

        shutil.rmtree(settings.home / "decider")
        async with serving(app, settings, "decider", "outbox"), remit.connect(settings) as client:
            assert await refund(client, "ticket-1", 1) == "paid 1"
    assert bank.amounts == list(range(1, 9))
