// Every page works without this. It adds keys, and guards the answers.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

addEventListener("redrawn", (event) => {
  if (event.target.querySelector("[data-stale]")) document.querySelector(".answers").disabled = true;
});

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

// The second half of a double click may land on the page that the first half opened.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button[name=answer]")) event.preventDefault();
});

// Opening a card loads a new page, so the inbox's ticks are kept for as long as the tab is.
const ticks = () => JSON.parse(sessionStorage.getItem("ticks") ?? "[]");

function setTicks(keys, isTicked) {
  const others = ticks().filter((key) => !keys.includes(key));
  sessionStorage.setItem("ticks", JSON.stringify(isTicked ? [...others, ...keys] : others));
}

function showTicks() {
  const ticked = ticks();
  for (const box of all(".queue [type=checkbox]")) box.checked = ticked.includes(box.value);
}

for (const moment of ["DOMContentLoaded", "pageshow", "redrawn"]) addEventListener(moment, showTicks);
document.querySelector(".queue")?.addEventListener("change", ({ target }) => setTicks([target.value], target.checked));

// A call that is answered may stay in the list, for a second approver. Its tick must not.
addEventListener("submit", ({ target }) => {
  const answered = target.action.includes("/inbox/answer") ? new FormData(target).getAll("item") : [];
  setTicks(answered.map((shown) => shown.split(":")[0]), false);
});
