// Every page works without this. It keeps parts of a page fresh, and adds keys.

const EVERY_MS = 2000;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// The HTML is the server's own, already escaped. Ticks and the focus are carried over.
function redraw(part, html) {
  const ticked = all(":checked", part).map((box) => box.id);
  const focused = part.contains(document.activeElement) && document.activeElement.id;
  part.innerHTML = html;
  for (const box of all("[type=checkbox]", part)) box.checked = ticked.includes(box.id);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  if (part.querySelector("[data-stale]")) document.querySelector(".answers").disabled = true;
}

const behind = new Set();

async function follow(part) {
  for (let shown; ; ) {
    await new Promise((wake) => setTimeout(wake, EVERY_MS));
    if (document.hidden) continue;
    try {
      const answer = await fetch(part.dataset.live, { signal: AbortSignal.timeout(10000) });
      if (answer.redirected) return location.reload(); // signed out
      if (!answer.ok) throw new Error(answer.statusText);
      const html = await answer.text();
      if (html !== shown) redraw(part, (shown = html));
      behind.delete(part);
    } catch {
      behind.add(part);
    }
    document.getElementById("offline").hidden = behind.size === 0;
  }
}

function move(by) {
  const rows = all("[data-row]");
  const here = rows.includes(document.activeElement)
    ? rows.indexOf(document.activeElement)
    : rows.findIndex((row) => row.hasAttribute("aria-current"));
  rows[here + by]?.focus();
}

// No key answers by itself: `a` goes to the first answer, and Enter gives it.
const keys = {
  j: () => move(1),
  k: () => move(-1),
  x: () => document.activeElement.closest("li")?.querySelector("[type=checkbox]")?.click(),
  a: () => document.querySelector(".answers :is(button, summary)")?.focus(),
  "/": () => document.querySelector("[type=search]")?.focus(),
};

addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input:not([type=checkbox]), textarea, select");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !keys[event.key]) return;
  event.preventDefault();
  keys[event.key]();
});

// A second click would be refused, and its refusal would hide that the first had worked.
let isSending = false;
addEventListener("pageshow", () => (isSending = false));
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (isSending) event.preventDefault();
  isSending = true;
  setTimeout(() => (isSending = false), 5000); // the human may have stopped the page loading
});

all("[data-live]").forEach(follow);
