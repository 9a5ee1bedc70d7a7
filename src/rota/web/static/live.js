// Keeps a page up to date: asks for it again, and changes only what differs.
"use strict";

const RETRY_S = 2;
const HIDDEN_S = 20;
const BY_ITSELF = { headers: { "Rota-Refresh": "1" } };
let timer;
let latest = 0;

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  let rest_s = RETRY_S;
  try {
    const reply = await fetch(location.href, BY_ITSELF);
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (turn !== latest) return;
    if (reply.status === 401) return location.reload();
    if (edition(page) !== edition(document)) return location.reload(); // rota was upgraded.
    localise(page);
    const focused = document.activeElement;
    morph(document.getElementById("main"), page.getElementById("main"));
    if (focused !== document.activeElement) focused.focus({ preventScroll: true }); // It was moved.
    document.title = page.title;
    rest_s = Number(reply.headers.get("Rota-Refresh"));
    tell("Live", "");
    dispatchEvent(new Event("refreshed"));
  } catch {
    if (turn !== latest) return;
    tell("Reconnecting…", "bad");
  }
  // A hidden tab still asks now and then, which keeps a personal server from leaving as idle.
  timer = setTimeout(refresh, 1000 * Math.max(rest_s, document.hidden ? HIDDEN_S : 0));
}

function edition(page) {
  return page.querySelector("meta[name=edition]").content;
}

function tell(text, tone) {
  const pulse = document.getElementById("pulse");
  if (pulse.textContent !== text) Object.assign(pulse, { textContent: text, className: tone });
}

function localise(page) {
  const today = new Date().toDateString();
  for (const time of page.querySelectorAll("time")) {
    const date = new Date(time.dateTime.replace(" ", "T"));
    time.title = date.toLocaleString();
    if (time.className !== "clock") continue;
    const day = date.toDateString() === today ? {} : { dateStyle: "short" };
    time.textContent = date.toLocaleString([], { ...day, timeStyle: "medium", hourCycle: "h23" });
  }
}

// Nodes are kept wherever they can be, and focus, scrolling and selections stay with them.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data && !isSelected(old)) old.data = fresh.data;
    return;
  }
  if (old.matches("[data-keep], input, select") || old.isEqualNode(fresh)) return;
  for (const { name } of [...old.attributes]) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const wanted = pair([...old.childNodes], [...fresh.childNodes]);
  const kept = new Set(wanted);
  for (const node of [...old.childNodes]) if (!kept.has(node)) node.remove();
  let next = old.firstChild;
  for (const node of wanted) {
    // An element that is moved loses its focus, so text makes way for it instead.
    while (node instanceof Element && node.parentNode === old && next instanceof Text) {
      next = next.nextSibling;
      next.previousSibling.remove();
    }
    if (node === next) next = next.nextSibling;
    else old.insertBefore(node, next);
  }
}

// Each fresh node, or in its place the first old one of its id or kind, brought up to date.
function pair(olds, freshes) {
  const key = (node) => `${node.nodeName}#${node.id || node.getAttribute?.("class") || ""}`;
  const spare = Map.groupBy(olds, key);
  return freshes.map((fresh) => {
    const old = spare.get(key(fresh))?.shift();
    if (old) morph(old, fresh);
    return old ?? fresh;
  });
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

function filter(event) {
  const form = event.target.closest(".filters");
  if (!form) return;
  event.preventDefault();
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  latest++;
  clearTimeout(timer);
  timer = setTimeout(refresh, 150);
}

addEventListener("input", filter);
addEventListener("submit", filter);
addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.closest("input, select, dialog")) return;
  event.preventDefault();
  search.focus();
});
localise(document);
timer = setTimeout(refresh, 1000);
