import fsspec.config
import pytest

import remit
from remit.schemas.hashing import canonical, sha256
from remit.schemas.payloads import INLINE_BYTES
from remit.streams import log
from tests.cluster import running
from tests.connectors.support import PERMIT
from tests.schemas.s3_server import BUCKET, s3_server


@pytest.fixture(params=["folder", "s3"])
def blobs(request, tmp_path, monkeypatch):
    if request.param == "folder":
        yield str(tmp_path / "blobs")
        return
    with s3_server(tmp_path) as options:
        monkeypatch.setitem(fsspec.config.conf, "s3", options)
        yield f"s3://{BUCKET}/remit"


async def test_large_arguments_and_results_travel_through_the_blob_store(settings, blobs):
    settings = settings.model_copy(update={"blobs": blobs})
    app, filed, text = remit.App("archive", policy=PERMIT), [], "é" * 2**18

    @app.external
    async def file(text: str) -> str:
        filed.append(text)
        return text.upper() * 12

    async with running(app, settings) as client:
        for _ in range(2):
            async with client.task("t", agent="a") as run:
                assert await run.step("file").call(file, text=text) == "É" * 3 * 2**20
    assert filed == [text]
    for value in ({"text": text}, "É" * 3 * 2**20):
        assert settings.vault().blobs.has(sha256(canonical(value)).hex())
    topics = ("commands", "events", "outbox")
    assert (
        max(len(r.value) for name in topics for r in log.everything(settings, name)) < INLINE_BYTES
    )
