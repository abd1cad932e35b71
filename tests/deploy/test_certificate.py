import asyncio

import pytest
import trustme
import uvloop

from remit.streams.direct.sockets import dial, listening
from remit.streams.settings import Settings


def test_a_decider_takes_up_a_renewed_certificate_once_both_its_files_are_there(tmp_path):
    cert, key = tmp_path / "tls.crt", tmp_path / "tls.key"
    settings = Settings(direct_cert_file=cert, direct_key_file=key)
    authorities = [trustme.CA(), trustme.CA()]  # so that a caller can tell the two apart
    old, new = (each.issue_cert("127.0.0.1") for each in authorities)
    old.cert_chain_pems[0].write_to_path(cert)
    old.private_key_pem.write_to_path(key)

    async def call(address, trusting):
        authorities[trusting].cert_pem.write_to_path(own := tmp_path / f"ca-{trusting}.crt")
        async with dial(address, settings.model_copy(update={"direct_ca_file": own})):
            pass

    async def renew():
        async with listening(settings, lambda _: asyncio.sleep(0)) as address:
            with pytest.raises(OSError, match="certificate verify failed"):
                await call(address, trusting=1)
            new.cert_chain_pems[0].write_to_path(cert)
            await call(address, trusting=0)
            new.private_key_pem.write_to_path(key)
            await call(address, trusting=1)

    uvloop.run(renew())
