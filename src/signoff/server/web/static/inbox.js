// Shows times in the reader's zone, and keeps the elements with data-live up to date. Pages work without it.
// What a person is deciding is never inside one: it must not change under their eyes.
"use strict";

const REFRESH_MS = 3000;
const clock = new Intl.DateTimeFormat(document.documentElement.lang, {
  month: "short", day: "numeric", year: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23",
});
const mayDecide = (page) => page.querySelector("[data-open]")?.dataset.open === "1";
const hasForm = mayDecide(document);
const seen = document.getElementById("run") ? null : document.querySelector("[name=revision]")?.value;
let wasOpen = hasForm;

function localizeTimes(page) {
  for (const time of page.querySelectorAll("time")) {
    time.title = new Date(time.dateTime).toLocaleString(document.documentElement.lang, { timeZoneName: "short" });
    if (time.matches(".exact")) time.textContent = clock.format(new Date(time.dateTime));
  }
}

// A form's `id` property would be its field of that name.
const keyOf = (node) => `${node.nodeName}#${node.getAttribute?.("id")}`;

// Changes only what differs. Nodes that stay keep their focus, ticks, scrolling and selection.
function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) return void (node.data = fresh.data);
  if (node instanceof HTMLDetailsElement) fresh.open = node.open;
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  const [old, wanted] = [node, fresh].map((parent) => [...parent.childNodes]);
  const matches = wanted.map((child) => {
    const at = old.findIndex((other) => keyOf(other) === keyOf(child));
    return at < 0 ? null : old.splice(at, 1)[0];
  });
  for (const gone of old) gone.remove();
  // Moving an element would take its focus away, so elements are put in order first, and text is fitted around them.
  const children = wanted.map((child, n) => matches[n] ?? child).reverse();
  children.filter((child) => child instanceof Element).forEach((child, n, elements) => {
    const next = elements[n - 1] ?? null;
    if (child.parentNode !== node || child.nextElementSibling !== next) node.insertBefore(child, next);
  });
  children.forEach((child, n) => {
    const next = children[n - 1] ?? null;
    if (!(child instanceof Element) && (child.parentNode !== node || child.nextSibling !== next)) node.insertBefore(child, next);
  });
  matches.forEach((child, n) => child && patch(child, wanted[n]));
}

function follow(page) {
  // The run could not use the decision, so the form comes back.
  if (mayDecide(page) && !hasForm) return location.reload();
  if (mayDecide(page) !== wasOpen) {
    wasOpen = !wasOpen;
    for (const button of document.querySelectorAll("#decision button")) button.disabled = !wasOpen;
  }
  for (const note of document.querySelectorAll("[data-while-open]")) note.hidden = !wasOpen && page.getElementById("run") !== null;
  localizeTimes(page);
  for (const part of document.querySelectorAll("[data-live]")) patch(part, page.getElementById(part.id));
  dispatchEvent(new Event("refreshed"));
}

async function fetchPage() {
  const address = new URL(location.href);
  if (seen) address.searchParams.set("seen", seen);
  const reply = await fetch(address, { redirect: "error", signal: AbortSignal.timeout(30000) });
  return reply.ok ? new DOMParser().parseFromString(await reply.text(), "text/html") : null;
}

async function refresh() {
  if (!document.hidden) {
    const page = await fetchPage().catch(() => null);
    document.getElementById("stale").hidden = page !== null;
    if (page) follow(page);
  }
  setTimeout(refresh, REFRESH_MS);
}

// A page that answered a form becomes an ordinary entry of the history, so Back and Reload send nothing again.
history.replaceState(null, "", location.href);
localizeTimes(document);
for (const field of document.querySelectorAll(".filters [name=zone]")) field.value = clock.resolvedOptions().timeZone;
// After the browser has gone to the address's fragment, which takes the focus.
addEventListener("load", () => document.querySelector('[aria-invalid], .error[tabindex]')?.focus());
if (document.querySelector("[data-live]")) setTimeout(refresh, REFRESH_MS);
