import pytest

from remit.schemas.errors import RefusalError, RemitError
from remit.schemas.keys import Key, Keyring, Purpose

KEYRING = Keyring("secret", "shop")
KEY = KEYRING.key("agent:support:1")
SIGNATURE = KEY.sign(Purpose.COMMAND, "shop", b"data")


def test_a_signature_names_its_key():
    assert KEYRING.signer(Purpose.COMMAND, b"data", SIGNATURE) == KEY.id


@pytest.mark.parametrize(
    ("keyring", "purpose", "data", "signature"),
    [
        (KEYRING, Purpose.COMMAND, b"date", SIGNATURE),
        (KEYRING, Purpose.CONTROL, b"data", SIGNATURE),
        (Keyring("secret", "bank"), Purpose.COMMAND, b"data", SIGNATURE),
        (Keyring("other", "shop"), Purpose.COMMAND, b"data", SIGNATURE),
        (KEYRING, Purpose.COMMAND, b"data", SIGNATURE.replace(b"agent", b"human")),
        (KEYRING, Purpose.COMMAND, b"data", SIGNATURE.replace(b":1 ", b":2 ")),
        (KEYRING, Purpose.COMMAND, b"data", SIGNATURE + b"\n"),
        (KEYRING, Purpose.COMMAND, b"data", b"\xff"),
    ],
    ids=["bytes", "purpose", "namespace", "root", "actor", "generation", "newline", "garbage"],
)
def test_a_signature_is_worthless_for_anything_else(keyring, purpose, data, signature):
    with pytest.raises(RefusalError, match="bad_signature"):
        keyring.signer(purpose, data, signature)


def test_a_token_survives_pasting_and_a_key_never_prints_its_secret():
    assert Key.parse(f" {KEY.token}\r\n") == KEY
    assert repr(KEY) == "Key(id='agent:support:1')"
    with pytest.raises(RemitError, match="remit key"):
        Key.parse(KEY.token[:-1])
