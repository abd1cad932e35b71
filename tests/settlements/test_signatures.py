"""Each scheme is held to its makers' own library."""

import time
from datetime import UTC, datetime, timedelta

import pytest
from stripe import WebhookSignature

import remit
from remit.connectors import Secret, StandardWebhooks, StripeSignature
from tests.settlements.bank import Bank

STANDARD, STRIPE = StandardWebhooks(Secret("HOOK")), StripeSignature(Secret("HOOK"))


def passes(body, headers):
    return STANDARD({name.lower(): value for name, value in headers.items()}, body)


def test_standard_webhooks_takes_only_a_recent_signature_under_one_of_its_secrets(monkeypatch):
    bank, older, stranger = Bank(), Bank().secret, Bank().secret
    monkeypatch.setenv("HOOK", f"{older} {bank.secret}\n")
    assert passes(*bank.signed({})) and passes(*bank.signed({}, older))
    assert not passes(*bank.signed({}, stranger))
    for minutes in (-10, 10):
        assert not passes(*bank.signed({}, at=datetime.now(UTC) + timedelta(minutes=minutes)))
    body, headers = bank.signed({})
    for name in headers:
        assert not any(passes(body, headers | {name: junk}) for junk in ("", "é\udc80", "9" * 5000))


def test_stripes_signature_likewise(monkeypatch):
    def header(secret, age_s=0):
        at = int(time.time()) - age_s
        signature = WebhookSignature._compute_signature(f"{at}.{{}}", secret)
        return {"stripe-signature": f"t={at},v1=00,v1={signature},v0=11"}

    monkeypatch.setenv("HOOK", "whsec_old whsec_new")
    assert STRIPE(header("whsec_new"), b"{}") and STRIPE(header("whsec_old"), b"{}")
    assert not STRIPE(header("whsec_new"), b"{ }")
    junk = ({}, {"stripe-signature": "t=é,v1=é"}, header("whsec_other"), header("whsec_new", 600))
    assert not any(STRIPE(headers, b"{}") for headers in junk)


@pytest.mark.parametrize("scheme", [STANDARD, STRIPE])
def test_a_missing_secret_passes_nothing(scheme, monkeypatch):
    monkeypatch.setenv("HOOK", " ")
    with pytest.raises(remit.RemitError, match="HOOK is not set"):
        scheme({}, b"")
    with pytest.raises(remit.RemitError, match="names an environment variable"):
        type(scheme)("whsec_in_the_code")
