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
