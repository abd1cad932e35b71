// Keeps an open page true: parts of it are fetched again, and an error page waits for the cure.

const EVERY_MS = 2000;
const unanswered = new Set();

const pause = () => new Promise((wake) => setTimeout(wake, EVERY_MS));
const ask = (address) => fetch(address, { signal: AbortSignal.timeout(10000) });

// The HTML is the server's own, already escaped. Ticks and the focus are carried over.
function redraw(part, html) {
  const ticked = [...part.querySelectorAll(":checked")].map((box) => box.id);
  const focused = part.contains(document.activeElement) && document.activeElement.id;
  part.innerHTML = html;
  for (const box of part.querySelectorAll("[type=checkbox]")) box.checked = ticked.includes(box.id);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  part.dispatchEvent(new Event("redrawn", { bubbles: true }));
}

async function follow(part) {
  for (let shown; ; ) {
    await pause();
    if (document.hidden) continue;
    try {
      const answer = await ask(part.dataset.live);
      if (answer.redirected) return location.reload(); // signed out
      if (!answer.ok) throw new Error(answer.statusText);
      const html = await answer.text();
      if (html !== shown) redraw(part, (shown = html));
      unanswered.delete(part);
    } catch {
      unanswered.add(part);
    }
    document.getElementById("offline").hidden = unanswered.size === 0;
  }
}

async function retry() {
  for (;;) {
    await pause();
    const answer = await ask(location.href).catch(() => null);
    if (answer && answer.status < 500 && answer.status !== 429) return location.reload();
  }
}

document.querySelectorAll("[data-live]").forEach(follow);
if (document.querySelector("[data-retry]")) retry();
