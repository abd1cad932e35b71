// The policy editor. The draft is kept for as long as the browser's tab, and a what-if leaves the
// page where it is, so that Back never meets a form to send again.

const editor = document.getElementById("policy");
const { form } = editor;
const { inForce, version, added, keptAs } = form.dataset;
let kept = JSON.parse(sessionStorage.getItem(keptAs));

function keep(wasTried) {
  const isDraft = editor.value !== inForce;
  kept = isDraft ? { text: editor.value, version: kept?.version ?? version, wasTried } : null;
  sessionStorage.setItem(keptAs, JSON.stringify(kept));
  document.getElementById("kept").hidden = !isDraft;
  document.getElementById("overtaken").hidden = !isDraft || kept.version === version;
}

function selectLine(number) {
  const lines = editor.value.split("\n");
  const end = lines.slice(0, number).join("\n").length;
  editor.setSelectionRange(end, end);
  editor.focus(); // which scrolls to the caret
  editor.setSelectionRange(end - (lines[number - 1] ?? "").length, end);
}

async function whatIf() {
  const asked = editor.value;
  const result = document.getElementById("result");
  const unanswered = document.getElementById("unanswered");
  keep(true);
  result.ariaBusy = "true";
  const body = new URLSearchParams(new FormData(form));
  const html = await fetch(form.action, { method: "POST", body }).then((it) => it.text(), () => "");
  const fresh = new DOMParser().parseFromString(html, "text/html").getElementById("result");
  result.ariaBusy = "false";
  if (asked !== editor.value) return;
  unanswered.hidden = Boolean(fresh);
  if (!fresh) return;
  result.replaceChildren(...fresh.children);
  result.classList.remove("outdated");
  const line = result.querySelector("[role=alert]")?.textContent.match(/^Line (\d+)/);
  if (line) selectLine(Number(line[1]));
}

editor.addEventListener("input", () => {
  keep(false);
  document.getElementById("result").classList.add("outdated");
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  whatIf();
});
document.getElementById("discard").addEventListener("click", () => {
  sessionStorage.removeItem(keptAs);
  editor.value = inForce;
  location.reload();
});

if (added) history.replaceState(null, "", form.action);
if (kept) {
  const isNew = added && !kept.text.includes(added);
  editor.value = isNew ? `${kept.text.trimEnd()}\n\n${added}` : kept.text;
}
if (kept && (kept.wasTried || added)) whatIf();
else keep(Boolean(added));
