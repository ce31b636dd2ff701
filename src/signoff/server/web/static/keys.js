// Keyboard shortcuts. An element's data-key opens it. A data-arm key only puts the focus on a button that decides,
// and Enter then presses it, so that stray typing decides nothing.
"use strict";

const TYPING = 'textarea, select, input:not([type="checkbox"], [type="radio"])';
const ROW = ".rows > li, [data-row]";
let armed = null;

function currentRow() {
  return document.activeElement.closest(ROW);
}

function step(by) {
  const rows = [...document.querySelectorAll(ROW)];
  const at = rows.indexOf(currentRow());
  rows[at < 0 ? 0 : at + by]?.querySelector("a.row, a.open")?.focus();
}

function act(key) {
  const target = document.querySelector(`[data-key="${CSS.escape(key)}"], [data-arm="${CSS.escape(key)}"]`);
  if (target) {
    target.focus();
    if (target.matches("[data-arm]")) armed = target;
    else if (!target.matches(TYPING)) target.click();
  } else if (key === "j" || key === "k") {
    step(key === "j" ? 1 : -1);
  } else if (key === "x") {
    currentRow()?.querySelector("[type=checkbox]")?.click();
  } else {
    return false;
  }
  return true;
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches(TYPING)) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  if (armed && (event.key.length === 1 || event.key === "Escape")) {
    armed.blur();
    armed = null;
  }
  if (event.key.length === 1 && act(event.key)) event.preventDefault();
});
for (const help of document.querySelectorAll(".keys")) help.hidden = false;
