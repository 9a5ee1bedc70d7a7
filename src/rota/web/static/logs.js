// Follows a log by adding to it, so that what is being read or copied stays where it is.
"use strict";

const KEPT_CHARACTERS = 500_000;

async function extend() {
  const log = document.querySelector(".log");
  if (!log || log.dataset.rest) return;
  const following = "follow" in log.dataset;
  if (!following && log.firstChild) return;
  log.dataset.rest = "until the answer";
  try {
    const address = `${log.dataset.source}&offset=${log.dataset.next}${following ? "&follow=1" : ""}`;
    const { text, skipped, next, done } = await (await fetch(address, BY_ITSELF)).json();
    const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    if (skipped) {
      const note = `\n[${skipped.toLocaleString()} bytes skipped]\n`;
      log.append(Object.assign(document.createElement("i"), { textContent: note }));
    }
    if (text) log.append(text);
    while (log.textContent.length > KEPT_CHARACTERS && log.childNodes.length > 1) {
      log.firstChild.remove();
    }
    if (atEnd && following) log.scrollTop = log.scrollHeight;
    log.dataset.next = next;
    log.dataset.rest = done ? "for good" : "";
  } catch {
    log.dataset.rest = "";
  }
}

addEventListener("refreshed", extend);
for (const log of document.querySelectorAll(".log[data-follow]")) log.scrollTop = log.scrollHeight;
