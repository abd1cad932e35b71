"""Making a passkey, and the challenge for an approval. It is the decider that checks the answer."""

import asyncio
import secrets
from typing import Any

import msgspec
from fastapi import Request, Response
from fastapi.responses import JSONResponse

from remit.console.api.routing import Backend, Calling, Shared
from remit.console.web.editing import Form
from remit.console.web.inbox import cards, waiting
from remit.console.web.previews import edit_of
from remit.console.web.refusals import GONE, explained
from remit.console.web.rendering import render
from remit.console.web.visitors import signed_in_router
from remit.policy.control.passkeys import as_text, passkeys_of, site_of
from remit.schemas.errors import Refusal, RemitError, require
from remit.schemas.hashing import digest
from remit.schemas.passkeys import Assertion, Passkey, challenge_for, salted

router = signed_in_router()

_ALGORITHMS = (-7, -8, -257)  # COSE's ES256, EdDSA and RS256


def signature_in(form: Form) -> dict[str, Any]:
    """What the browser added to an approval's form, as arguments for `approve`."""
    if not form.get("assertion"):
        return {}
    try:
        assertion = msgspec.json.decode(form["assertion"], type=Assertion)
    except msgspec.DecodeError:
        raise RemitError("Nothing was done: the passkey's answer is damaged.") from None
    return {"assertion": assertion, "salt": form.get("salt", "")}


def _origin(request: Request, backend: Backend) -> str:
    scheme, _, host, *_ = (backend.client.settings.console_url or str(request.base_url)).split("/")
    return f"{scheme}//{host}".lower().removesuffix(":443" if scheme == "https:" else "")


def _json(value: object, status: int = 200) -> Response:
    """Bytes become base64."""
    return JSONResponse(msgspec.to_builtins(value), status)


@router.post("/inbox/challenge")
async def challenge(request: Request, backend: Shared, caller: Calling) -> Response:
    """For the form that is about to be sent: an approval, or an edit."""
    form = {name: str(it) for name, it in (await request.form()).items()}
    key, _, binding = form.get("item", "").partition(":")
    own = passkeys_of(request.state.control.passkeys, caller.grant.actor)
    try:
        if not ((item := await waiting(backend, caller, key)) and item.operation):
            raise RemitError(GONE)
        [card] = await cards(backend, [item], brief=True)
        require(card.shown == form["item"], Refusal.CHANGED_SINCE_SHOWN)
        if form.get("answer") == "edit":
            _, edited = await edit_of(backend, item, form)
            wrapped = await caller.client.human().wrap_edit(item.session, key, edited)
        else:
            wrapped = item.operation.args
        args = await asyncio.to_thread(backend.client.vault.with_tokens, wrapped)
        salt, site = secrets.token_hex(16), site_of(_origin(request, backend))
        about = key, binding, item.operation.tool, form.get("role", "")
        asked = challenge_for(*about, salted(salt, args))
    except RemitError as why:
        return _json({"problem": explained(why)}, 409)
    ids = [it.credential_id for it in own]
    return _json({"challenge": asked, "salt": salt, "site": site, "credentials": ids})


@router.get("/passkeys")
async def passkeys(request: Request, backend: Shared, caller: Calling) -> Response:
    return _page(request, backend, caller.grant.actor)


@router.post("/passkeys")
async def made(request: Request, backend: Shared, caller: Calling) -> Response:
    """Nothing is stored. The public key is shown, for its holder to give to an admin."""
    from webauthn import verify_registration_response

    origin, credential = _origin(request, backend), str((await request.form()).get("credential"))
    try:
        found = verify_registration_response(
            credential=credential,
            expected_challenge=bytes.fromhex(request.session.pop("passkey")),
            expected_rp_id=site_of(origin),
            expected_origin=origin,
            require_user_verification=True,
        )
    except Exception:  # its parser lets several kinds through
        problem = "No passkey was made: the device's answer does not fit this page. Try again."
        return _page(request, backend, caller.grant.actor, problem=problem)
    passkey = Passkey(found.credential_id, found.credential_public_key, origin)
    return _page(request, backend, caller.grant.actor, new=as_text(passkey))


def _page(
    request: Request, backend: Backend, human: str, *, new: str = "", problem: str = ""
) -> Response:
    own, options = passkeys_of(request.state.control.passkeys, human), None
    request.session["passkey"] = (challenge := secrets.token_bytes(32)).hex()
    try:
        options = {
            "challenge": challenge,
            "site": site_of(_origin(request, backend)),
            # A new id each time, or a device would overwrite a passkey that awaits enrolment.
            "user": digest("remit.passkey-user", human, challenge),
            "name": human.partition(":")[2],
            "algorithms": _ALGORITHMS,
        }
    except RemitError as why:
        problem = f"{explained(why)} An admin sets the address, as REMIT_CONSOLE_URL."
    return render(
        request,
        "passkeys.html",
        422 if problem and request.method == "POST" else 200,
        own=[(it.id, as_text(it)) for it in own],
        options=options and msgspec.json.encode(options).decode(),
        new=new,
        problem=problem,
    )
