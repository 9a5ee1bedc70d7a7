// Buttons call the routes that the command line calls, so the same permissions hold.
"use strict";

const PAST = {
  cancel: "Cancelled", hold: "Held", release: "Released", retry: "Retrying",
  drain: "Draining", resume: "Resumed",
};
let fading;

addEventListener("click", async (event) => {
  const button = event.target.closest("[data-post]");
  if (!button) return;
  const { post, ...asked } = button.dataset;
  const body = JSON.parse(asked.body);
  const verb = post.split("/").at(-1);
  if (asked.question && !(await confirmed(asked, verb === "drain"))) return;
  if (verb === "drain") body.within_s = Number(document.querySelector("#deadline select").value);
  try {
    const headers = { "Content-Type": "application/json" };
    const reply = await fetch(post, { method: "POST", headers, body: JSON.stringify(body) });
    const answer = await reply.json();
    toast(reply.ok ? outcome(verb, answer) : `Not done: ${answer.cause} ${answer.mend}`);
  } catch {
    toast("The server did not answer, so that may not have been done.");
  }
  refresh();
});

function confirmed({ question, consequence, yes }, withDeadline) {
  const dialog = document.getElementById("confirm");
  for (const [id, text] of Object.entries({ question, consequence, yes })) {
    document.getElementById(id).textContent = text;
  }
  document.getElementById("deadline").hidden = !withDeadline;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

function outcome(verb, answer) {
  if (!Array.isArray(answer)) return `${PAST[verb]} ${answer.name}.`;
  const tasks = answer.reduce((sum, job) => sum + job.tasks, 0);
  const count = `${tasks.toLocaleString()} ${tasks === 1 ? "task" : "tasks"}`;
  const said = tasks ? `${PAST[verb]} ${count}.` : `There was nothing to ${verb}.`;
  return [said, ...answer.flatMap((job) => job.warnings)].join(" ");
}

function toast(text) {
  const place = document.getElementById("toast");
  place.textContent = text;
  clearTimeout(fading);
  fading = setTimeout(() => place.replaceChildren(), 4000 + 50 * text.length);
}
