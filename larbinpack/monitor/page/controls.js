// What the operator can open, ask and do. None of it is redrawn under the keyboard's focus.

import { $, BLOCKED, count, counted, element, nextTry, ranked, table, write } from "./draw.js";
import { explain, get, post } from "./server.js";

const [FIRST_LISTED, MOST_LISTED] = [20, 5000];
const command = (words) => `larbinpack ${words} ${latest.job_arguments}`;
const forAll = (reason) => (latest.job_arguments ? ` For all, use: ${command(`export --state failed --reason ${reason}`)}` : "");
const afterTheEnd = () => `The crawl has ended.${latest.job_arguments ? ` To queue its failures again, use: ${command("retry")}` : ""}`;
const reasons = new Map();
let latest;

// The second click of a double click must not do it again, or undo it.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) {
    event.preventDefault();
    event.stopPropagation();
  }
}, true);

// One request at a time. A button that was really disabled would lose the focus.
async function busy(button, work) {
  if (button.ariaDisabled === "true") return;
  button.ariaDisabled = "true";
  await work().finally(() => { button.ariaDisabled = "false"; });
}

async function tell(output, work) {
  Object.assign(output, { className: "quiet", value: "Working…" });
  try {
    Object.assign(output, { value: await work(), className: "" });
  } catch (error) {
    const isOver = latest.state === "ended";
    Object.assign(output, { className: "bad", value: isOver ? afterTheEnd() : explain(error) });
  }
}

function onSubmit(form, work) {
  form.onsubmit = (event) => {
    event.preventDefault();
    busy(form.querySelector("button"), () => tell(form.querySelector("output"), () => work(form.elements)));
  };
}

function addReason(reason) {
  const details = $("failure").content.firstElementChild.cloneNode(true);
  const [form, output, more] = ["form", "output", ".more"].map((part) => details.querySelector(part));
  let limit;
  const load = async () => {
    const isOver = latest.state === "ended";
    const { urls, has_more } = isOver ? { urls: latest.latest_failures[reason] ?? [] } : await get("failures", { reason, limit });
    table(details.querySelector("table"),
      { URL: "long", Status: "named", "Linked from": "long named", Detail: "long detail" },
      urls.map((row) => [row.url, row.status, row.referrer ?? (row.seed && "a seed"),
        row.detail === `status ${row.status}` ? "" : row.detail]));
    more.hidden = !has_more || limit === MOST_LISTED;
    if (more.hidden && document.activeElement === more) details.querySelector("summary").focus();
    if (isOver && urls.length < latest.failures[reason]) return `The crawl has ended, and these are its latest.${forAll(reason)}`;
    return has_more ? `The first ${count(limit)}.${forAll(reason)}` : "";
  };
  const list = () => tell(output, load);
  details.ontoggle = () => {
    limit = FIRST_LISTED;
    if (details.open) list();
  };
  more.onclick = () => {
    limit = Math.min(10 * limit, MOST_LISTED);
    busy(more, list);
  };
  onSubmit(form, async () => {
    const { queued } = await post("retry", { reason });
    await load();
    return queued ? `Queued ${counted(queued, "URL")} again.` : "There is none to queue.";
  });
  form.querySelector("button").hidden = !latest.takes_urls;
  details.dataset.reason = details.querySelector(".reason").textContent = reason;
  details.querySelector(".meaning").textContent = latest.meanings[reason] ?? "";
  reasons.set(reason, details);
  $("failures").append(details);
}

let deniedShown = "[]";

function showDenials(patterns) {
  if (JSON.stringify(patterns) === deniedShown) return;
  deniedShown = JSON.stringify(patterns);
  $("denied").hidden = !patterns.length;
  table($("denied"), { Denied: "long", "": "" }, patterns.map((pattern) => {
    const button = element("button", "", "Undo");
    button.onclick = () => busy(button, () => tell($("deny").querySelector("output"), async () => {
      await post("deny", { pattern, undo: true });
      $("deny-pattern").focus();
      return `${pattern} is no longer denied, and what it dropped is queued again.`;
    }));
    return [pattern, button];
  }));
}

export function showControls(status) {
  latest = status;
  showDenials(status.denied);
  for (const [reason] of ranked(status.failures)) if (!reasons.has(reason)) addReason(reason);
  for (const [reason, details] of reasons) {
    write(details.querySelector(".count"), count(status.failures[reason] ?? 0));
    details.hidden = !(status.failures[reason] || details.open || details.contains(document.activeElement));
  }
  $("no-failures").hidden = [...reasons.values()].some((details) => !details.hidden);
  $("add").hidden = $("deny").hidden = !status.takes_urls;
  write($("pause"), status.is_paused ? "Resume" : "Pause");
}

$("pause").onclick = () => busy($("pause"), () => post(latest.is_paused ? "resume" : "pause").catch((error) => {
  Object.assign($("detail"), { hidden: false, textContent: explain(error) });
}));

onSubmit($("why"), async ({ url }) => {
  const answer = await get("why", { url: url.value });
  return [answer.url, ...answer.lines].join("\n");
});

onSubmit($("add"), async ({ url, tag, first, force }) => {
  const input = { url: url.value.trim(), tag: tag.value || null, priority: +first.checked, force: force.checked };
  const { queued, why } = await post("urls", input);
  return why ? `It will not be fetched: ${why}` : queued ? "Queued." : "It has been seen already.";
});

let doubted; // the pattern that a second press confirms

onSubmit($("deny"), async (fields) => {
  const pattern = fields.pattern.value.trim();
  if (pattern !== doubted) {
    const { matching, queued, matches_seed } = await get("deny", { pattern });
    if (matches_seed || (matching && matching >= 0.9 * queued)) {
      doubted = pattern;
      const what = `${count(matching)} of ${counted(queued, "queued URL")}${matches_seed ? ", and a seed" : ""}`;
      return `This matches ${what}, so the crawl may end. Press Deny again to go ahead.`;
    }
  }
  doubted = undefined;
  return `Dropped ${counted((await post("deny", { pattern })).dropped, "queued URL")}.`;
});

function showFound(isShown) {
  $("found").hidden = !isShown;
  $("longest").hidden = isShown;
}

onSubmit($("find"), async ({ host }) => {
  const found = await get("blocked", { host: host.value, limit: 200 });
  table($("found"), BLOCKED, found.hosts.map((each) => [each.host, each.reason, nextTry(each, latest)]));
  showFound(true);
  const cut = found.count > found.hosts.length ? `; these are the first ${found.hosts.length}` : "";
  return `${counted(found.count, "host")} at ${new Date().toLocaleTimeString()}${cut}.`;
});

$("find").oninput = () => {
  showFound(false);
  $("find").querySelector("output").value = "";
};
