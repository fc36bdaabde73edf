// Keeps a page up to date. The server renders all of it, and says by attributes when to ask again:
//   data-events="URL"  when that stream of a run's events has news
//   data-refresh="N"   every N seconds, for what has no event, such as a call that has only begun
// The new page is merged into the old, so that typed text, the focus and opened details stay as they are.
"use strict";

const EVENTS = ["text", "abandoned", "step", "wait", "result"];
const LEAST_GAP_MS = 300;
const RETRY_SECONDS = 5;

const main = document.querySelector("main");
let stream = null;
let timer = null;
let isRefreshing = false;
let isStale = false;

const hasTypedText = node =>
  node.querySelectorAll && [...node.querySelectorAll("textarea, input")].some(each => each.value !== each.defaultValue);

const MERGING = {
  morphStyle: "innerHTML",
  callbacks: {
    beforeNodeMorphed: old => !old.dataset?.keep,
    beforeNodeRemoved: old => !hasTypedText(old),
    beforeAttributeUpdated: name => name !== "open",
  },
};

async function refresh() {
  isStale = true;
  if (isRefreshing) return;
  isRefreshing = true;
  let hasFailed = false;
  while (isStale) {
    isStale = false;
    hasFailed = !(await merge().catch(() => false));
    document.querySelector("#offline").hidden = !hasFailed;
    await new Promise(resolve => setTimeout(resolve, LEAST_GAP_MS));
  }
  isRefreshing = false;
  follow(hasFailed);
}

async function merge() {
  const response = await fetch(location.href, { redirect: "error" });
  if (!response.ok) return false;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  Idiomorph.morph(main, [...fresh.querySelector("main").childNodes], MERGING);
  htmx.process(main);
  return true;
}

function follow(hasFailed = false) {
  // A browser has only a few connections to one server, so a tab that is out of sight gives its own up.
  const address = document.hidden ? null : main.querySelector("[data-events]")?.dataset.events;
  const isSameRun = address && stream?.url.split("?")[0].endsWith(address.split("?")[0]);
  if (!isSameRun || stream.readyState === EventSource.CLOSED) {
    stream?.close();
    stream = address && !hasFailed ? listen(address) : null;
  }
  const seconds = hasFailed ? RETRY_SECONDS : main.querySelector("[data-refresh]")?.dataset.refresh;
  clearTimeout(timer);
  if (seconds && !document.hidden) timer = setTimeout(refresh, seconds * 1000);
}

function listen(address) {
  const source = new EventSource(address);
  for (const name of EVENTS) source.addEventListener(name, refresh);
  source.addEventListener("result", () => source.close());
  source.addEventListener("error", () => {
    source.close();
    setTimeout(refresh, RETRY_SECONDS * 1000);
  });
  return source;
}

document.addEventListener("visibilitychange", () => {
  if (main.querySelector("[data-events], [data-refresh]")) (document.hidden ? follow : refresh)();
});

// The second click of a double click would abandon the answer to the first.
document.addEventListener("click", event => {
  if (event.detail > 1 && event.target.closest("form button")) event.preventDefault();
});

// A filter that has been chosen but not yet searched with goes along to the other tabs.
document.addEventListener("change", event => {
  if (!event.target.matches("form.search select")) return;
  for (const tab of main.querySelectorAll(".tabs a")) {
    const address = new URL(tab.href);
    address.searchParams.set(event.target.name, event.target.value);
    tab.href = address;
  }
});

document.addEventListener("keydown", event => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.closest("form.compose")?.requestSubmit();
});

follow();
