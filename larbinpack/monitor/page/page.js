// Crawled text enters the page only as text nodes, and never as markup or as a link.

const POLL_MS = 1000;
const SPANS = { second: "2 minutes ago", minute: "2 hours ago", hour: "5 days ago" };
const $ = (id) => document.getElementById(id);
let latest;

const count = (n) => Math.round(n).toLocaleString("en");
const sum = (counts) => Object.values(counts).reduce((a, b) => a + b, 0);
const rate = (n) => (n < 10 ? n.toFixed(1) : count(n));

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${+(bytes / 1000 ** power).toFixed(1)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

function duration(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  const parts = [[whole / 86400, "d"], [(whole / 3600) % 24, "h"], [(whole / 60) % 60, "m"], [whole % 60, "s"]];
  const first = parts.findIndex(([n]) => n >= 1);
  return parts.slice(first, first < 0 ? undefined : first + 2).map(([n, unit]) => Math.floor(n) + unit).join(" ");
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  if (className.includes("long")) made.title = made.textContent;
  return made;
}

// `columns` maps each heading to its cells' class.
function table(id, columns, rows) {
  const classes = Object.values(columns);
  const line = (tag, cells) => element("tr", "", ...cells.map((cell, i) => element(tag, classes[i], cell)));
  const head = $(id).classList.contains("bars") ? [] : [line("th", Object.keys(columns))];
  const none = element("tr", "", element("td", "quiet", "None"));
  $(id).replaceChildren(...(rows.length ? [...head, ...rows.map((row) => line("td", row))] : [none]));
}

// Each row is a label, a value, and the text to show if not the value.
function bars(id, rows, most = Math.max(1, ...rows.map((row) => row[1]))) {
  table(id, { label: "", bar: "", value: "number" }, rows.map(([label, value, text]) => {
    const bar = element("div", "bar");
    bar.style.width = `${(100 * value) / most}%`;
    return [label, bar, text ?? count(value)];
  }));
}

function chart(name, format) {
  const step = $("step").value;
  const values = latest.series[step][name];
  const peak = Math.max(...values);
  const columns = values.map((value, x) => `M${x},100v${(-100 * value) / (peak || 1)}h0.8V100z`);
  $(`${name}-chart`).setAttribute("viewBox", `0 0 ${values.length} 100`);
  $(`${name}-chart`).firstElementChild.setAttribute("d", columns.join(""));
  $(`${name}-peak`).textContent = `peak ${format(peak)} per ${step}`;
  for (const label of document.querySelectorAll(".span")) label.textContent = SPANS[step];
}

function showState(className, text) {
  Object.assign($("state"), { className, textContent: text });
  document.querySelector("main").classList.toggle("stale", className === "gone");
  $("pause").hidden = className === "gone";
}

function showTiles(s) {
  const tiles = [
    ["Pages", count(s.pages), s.items === s.pages ? size(s.bytes) : `${count(s.items)} items`],
    ["Pages per second", rate(s.rate), "over 10 seconds"],
    ["Queued", count(sum(s.queues)), "in four queues"],
    ["Hosts", count(s.hosts), `${count(s.blocked_hosts)} blocked`],
    ["Failures", count(sum(s.failures)), `and ${count(s.duplicates)} duplicates`],
  ];
  if (s.done !== null) {
    const left = s.seconds_left === null ? "?" : duration(s.seconds_left);
    tiles.push(["Time left", left, `${Math.floor(100 * s.done)}% of the limit`]);
  }
  $("tiles").replaceChildren(...tiles.map(([label, value, note]) =>
    element("div", "card", label, element("b", "", value), element("span", "quiet", note))));
}

function show(s) {
  const state = (run) => (run.detail ? `${run.state}: ${run.detail}` : run.state);
  const due = (host) => (host.due > s.now + 0.5 ? `in ${duration(host.due - s.now)}` : "now");
  const ranked = (counts) => Object.entries(counts).sort((a, b) => b[1] - a[1]);
  const { bounds, counts } = s.sizes;

  document.title = `${count(s.pages)} pages · ${s.state} · larbinpack`;
  $("spider").textContent = s.spider;
  $("age").textContent = `started ${duration(s.now - s.started)} ago`;
  $("pause").textContent = s.state === "paused" ? "Resume" : "Pause";
  $("add").hidden = !s.takes_urls;
  showState(s.state, state(s));
  showTiles(s);
  chart("pages", count);
  chart("bytes", size);
  bars("queues", Object.entries(s.queues));
  bars("tables", Object.entries(s.tables).map(([name, { keys, fill }]) =>
    [name, fill, `${count(keys)} · ${(100 * fill).toFixed(1)}% full`]), 1);
  bars("failures", ranked(s.failures));
  bars("skipped", ranked(s.skipped));
  bars("sizes", counts.map((n, i) => [i < bounds.length ? `to ${size(bounds[i])}` : "larger", n]));
  table("busiest", { Host: "long", Requests: "number", Delay: "number", "Next due": "number" },
    s.busiest.map((host) => [host.host, count(host.requests), `${+host.delay.toFixed(2)} s`, due(host)]));
  table("blocked", { Host: "", Reason: "long", "Next due": "number" },
    s.blocked.map((host) => [host.host, host.reason, due(host)]));
  table("workers",
    { Worker: "", State: "long", Pages: "number", "Per second": "number", Queued: "number", Failures: "number" },
    s.workers.map((w) => [w.worker, state(w), count(w.pages), rate(w.rate), count(sum(w.queues)), count(sum(w.failures))]));
  table("own", { Name: "", Value: "long" }, Object.entries(s.output_stats));
  table("recent", { Outcome: "", URL: "long", "Title or detail": "long", Size: "number", Age: "number" },
    s.recent.map((r) => [
      element("span", r.bytes === null && r.outcome !== "duplicate" ? "bad" : "quiet", r.outcome),
      r.url, r.text, r.bytes === null ? "" : size(r.bytes), duration(s.now - r.at),
    ]));
  $("workers").parentElement.hidden = !s.workers.length;
  $("own").parentElement.hidden = !Object.keys(s.output_stats).length;
}

async function ask(path, options = {}) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { headers, signal: AbortSignal.timeout(40000), ...options });
  const answer = await response.json();
  $("login").hidden = response.status !== 401;
  $("links").style.visibility = token ? "hidden" : ""; // a link cannot send it
  if (!response.ok) throw new Error(response.status === 401 ? "a token is needed" : answer.error);
  return answer;
}

async function refresh() {
  try {
    latest = await ask("status.json");
  } catch (error) {
    showState("gone", error.name === "Error" ? error.message : "no answer: the crawl may have ended");
    return;
  }
  document.querySelector("main").hidden = false;
  show(latest);
}

$("step").onchange = () => show(latest);

$("pause").onclick = () => ask(latest.state === "paused" ? "resume" : "pause", { method: "POST" }).finally(refresh);

$("login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("token").value.trim());
  refresh();
};

$("add").onsubmit = async (event) => {
  event.preventDefault();
  const { url, tag, first, force } = event.target.elements;
  const input = { url: url.value.trim(), tag: tag.value || null, priority: +first.checked, force: force.checked };
  try {
    const { queued } = await ask("urls", { method: "POST", body: JSON.stringify(input) });
    $("added").value = queued ? "Queued." : "It has been seen already.";
    if (queued) url.value = "";
  } catch (error) {
    $("added").value = error.message;
  }
};

for (;;) {
  // Redrawing would take away text that is being selected, and nobody looks at a hidden tab.
  if (!latest || !(document.hidden || String(getSelection()))) await refresh();
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}
