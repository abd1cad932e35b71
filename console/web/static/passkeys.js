// Has the device make a passkey, or sign an approval, and then sends the form with its answer.

const bytes = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
const base64 = (buffer) => btoa(String.fromCharCode(...new Uint8Array(buffer)));
const base64url = (buffer) => base64(buffer).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");

async function make(button) {
  const asked = JSON.parse(button.dataset.makePasskey);
  const made = await navigator.credentials.create({
    publicKey: {
      challenge: bytes(asked.challenge),
      rp: { id: asked.site, name: "Remit" },
      user: { id: bytes(asked.user), name: asked.name, displayName: asked.name },
      pubKeyCredParams: asked.algorithms.map((alg) => ({ type: "public-key", alg })),
      authenticatorSelection: { residentKey: "preferred", userVerification: "required" },
    },
  });
  const response = {
    clientDataJSON: base64url(made.response.clientDataJSON),
    attestationObject: base64url(made.response.attestationObject),
  };
  return { credential: JSON.stringify({ id: made.id, rawId: made.id, type: made.type, response }) };
}

async function sign(button) {
  const body = new URLSearchParams(new FormData(button.form));
  body.set("answer", button.value);
  const answer = await fetch(button.dataset.sign, { method: "POST", body });
  if (!answer.headers.get("content-type")?.includes("json")) throw new Error("Reload the page.");
  const asked = await answer.json();
  if (asked.problem) throw new Error(asked.problem);
  const signed = await navigator.credentials.get({
    publicKey: {
      challenge: bytes(asked.challenge),
      rpId: asked.site,
      allowCredentials: asked.credentials.map((id) => ({ type: "public-key", id: bytes(id) })),
      userVerification: "required",
    },
  });
  const assertion = {
    credential_id: base64(signed.rawId),
    client_data: base64(signed.response.clientDataJSON),
    authenticator_data: base64(signed.response.authenticatorData),
    signature: base64(signed.response.signature),
  };
  return { answer: button.value, salt: asked.salt, assertion: JSON.stringify(assertion) };
}

function complain(form, error) {
  const why = error.name === "NotAllowedError" ? "The passkey was not used." : error.message;
  const notice = { className: "notice bad", role: "alert", textContent: `Nothing was done. ${why}` };
  document.getElementById("unsigned")?.remove();
  const alert = Object.assign(document.createElement("p"), notice, { id: "unsigned" });
  (form.closest("footer") ?? form).prepend(alert);
}

addEventListener("click", async ({ target, detail }) => {
  const button = target.closest("[data-make-passkey], [data-sign]");
  if (!button || detail > 1) return;
  button.disabled = true;
  try {
    const fields = await (button.dataset.sign ? sign(button) : make(button));
    const inputs = Object.entries(fields).map(([name, value]) =>
      Object.assign(document.createElement("input"), { type: "hidden", name, value }),
    );
    button.form.append(...inputs);
    button.form.requestSubmit();
    for (const input of inputs) input.remove();
  } catch (error) {
    complain(button.form, error);
  } finally {
    button.disabled = false;
  }
});
