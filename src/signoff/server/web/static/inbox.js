// Shows times in the reader's zone, and keeps the element #live up to date. Pages work without it.
// What a person is deciding is never inside #live: it must not change under their eyes.
"use strict";

const REFRESH_MS = 3000;
const clock = new Intl.DateTimeFormat(document.documentElement.lang, {
  month: "short", day: "numeric", year: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23",
});
const live = document.getElementById("live");
let served = live?.innerHTML;

function localizeTimes() {
  for (const time of document.querySelectorAll("time")) {
    time.title = new Date(time.dateTime).toLocaleString(document.documentElement.lang, { timeZoneName: "short" });
    if (time.matches(".exact")) time.textContent = clock.format(new Date(time.dateTime));
  }
}

function replaceLive(fresh) {
  const focused = live.contains(document.activeElement) && document.activeElement.id;
  const opened = [...live.querySelectorAll("details[open]")].map((details) => details.id);
  const dialog = live.querySelector(":popover-open")?.id;
  served = fresh.innerHTML;
  live.replaceChildren(...fresh.childNodes);
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  if (dialog) document.getElementById(dialog)?.showPopover();
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  localizeTimes();
}

async function fetchLive() {
  const reply = await fetch(location.href, { redirect: "error", signal: AbortSignal.timeout(30000) });
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  // The run could not use the decision that this page shows, so the form comes back.
  if (document.getElementById("outcome") && page.getElementById("reopened")) location.reload();
  return page.getElementById("live");
}

async function refresh() {
  if (!document.hidden) {
    const fresh = await fetchLive().catch(() => null);
    document.getElementById("stale").hidden = fresh !== null;
    if (fresh && fresh.innerHTML !== served) replaceLive(fresh);
  }
  setTimeout(refresh, REFRESH_MS);
}

// A page that answered a form becomes an ordinary entry of the history, so Back and Reload send nothing again.
history.replaceState(null, "", location.href);
localizeTimes();
// After the browser has gone to the address's fragment, which takes the focus.
addEventListener("load", () => document.querySelector('[aria-invalid], .error[tabindex]')?.focus());
if (live) setTimeout(refresh, REFRESH_MS);
