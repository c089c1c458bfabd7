// Keep the page up to date, and never let it look healthier than what it has last heard.

import { showControls } from "./controls.js";
import {
  $, BLOCKED, bars, count, counted, duration, element, liveTable, nextTry, ranked, rate, size, sum, write,
} from "./draw.js";
import { Refusal, ask, token } from "./server.js";

const SILENCE = 3; // seconds; the server has news every second
const SPANS = { second: "2 minutes ago", minute: "2 hours ago", hour: "5 days ago" };
const SECONDS = { second: 1, minute: 60, hour: 3600 };
const TONES = { running: "good", stalled: "bad", failing: "bad", lost: "bad" };
let latest, heardAt, refusal;

const queued = ({ queues }) => sum(queues) - (queues.failed ?? 0) - (queues.held ?? 0);
const isFailing = (s) => sum(s.failures) > s.pages + s.duplicates + s.unchanged;
const word = (state) => (state === "failing" ? "mostly failing" : state);

// The state's tone, its word, and what there is to add.
function judge(silence) {
  if (refusal) return ["bad", refusal.status === 401 ? "a token is needed" : refusal.message, ""];
  if (!latest) return ["", "connecting", ""];
  if (latest.state === "ended") {
    if (latest.is_at_limit) return ["", "stopped at its limit", latest.verdict];
    if (!latest.is_complete) return ["bad", "ended, not complete", latest.verdict];
    return isFailing(latest) ? ["bad", "finished, mostly failing", ""] : ["good", "finished", latest.verdict];
  }
  if (silence > SILENCE) {
    return ["bad", "stalled: no answer", "The crawl has frozen, was killed or is out of reach. These figures are old."];
  }
  if (latest.state === "running" && latest.detail) return ["", "running, with errors", latest.detail];
  return [TONES[latest.state] ?? "", word(latest.state), latest.detail];
}

function showState() {
  const silence = (Date.now() - heardAt) / 1000;
  const [tone, text, detail] = judge(silence);
  const isOver = latest?.state === "ended";
  $("state").className = tone;
  write($("state"), text);
  write($("detail"), detail);
  $("detail").hidden = !detail;
  $("pause").hidden = !latest || isOver || Boolean(refusal);
  $("controls").hidden = $("find").hidden = isOver;
  document.querySelector("main").classList.toggle("stale", silence > SILENCE && !isOver);
  if (latest) {
    write($("heard"), `last heard ${duration(Math.floor(silence))} ago`);
    document.title = `${text} · ${count(latest.pages)} pages · larbinpack`;
  }
}

function chart(name, format) {
  const step = $("step").value;
  const values = latest.series[step][name];
  const peak = Math.max(...values);
  const columns = values.map((value, x) => `M${x},100v${(-100 * value) / (peak || 1)}h0.8V100z`);
  $(`${name}-chart`).setAttribute("viewBox", `0 0 ${values.length} 100`);
  $(`${name}-chart`).firstElementChild.setAttribute("d", columns.join(""));
  write($(`${name}-peak`), `peak ${format(peak)} per ${step}`);
  const age = latest.now - latest.run_started;
  const isRestarted = latest.run_started > latest.started && age < values.length * SECONDS[step];
  const start = isRestarted ? `${SPANS[step]}; only this run is shown, which began ${duration(age)} ago` : SPANS[step];
  for (const label of document.querySelectorAll(".span")) write(label, start);
}

function showTiles(s) {
  const tiles = [
    ["Pages", count(s.pages), s.items === s.pages ? `${size(s.bytes)} in all runs` : `${count(s.items)} items`],
    ["Failures", count(sum(s.failures)), `and ${counted(s.duplicates, "duplicate")}`, isFailing(s) ? "bad" : ""],
    ["Queued", count(queued(s)), `${count(s.queues.failed ?? 0)} to retry, ${count(s.queues.held ?? 0)} held`],
    ["Pages per second", s.state === "ended" ? "0" : rate(s.rate), "over 10 seconds"],
    ["Hosts", count(s.hosts), `${count(s.blocked_hosts)} blocked`],
    ["Age of the job", duration(s.now - s.started), `since ${new Date(1000 * s.started).toLocaleDateString()}`],
  ];
  if (s.done !== null) {
    const left = s.seconds_left === null ? "?" : duration(s.seconds_left);
    tiles.push(["Time left", left, `${Math.floor(100 * s.done)}% of the limit`]);
  }
  $("tiles").replaceChildren(...tiles.map(([label, value, note, tone]) =>
    element("div", "card", label, element("b", tone ?? "", value), element("span", "quiet", note))));
}

function showFigures(s) {
  const explained = ([name, n]) => [element("span", "", name, element("span", "quiet", ` ${s.meanings[name]}`)), n];
  const { bounds, counts } = s.sizes;
  const moreBlocked = s.blocked_hosts - s.blocked.length;

  write($("spider"), s.spider);
  showTiles(s);
  chart("pages", count);
  chart("bytes", size);
  bars("queues", Object.entries(s.queues).map(explained));
  bars("skipped", ranked(s.skipped).map(([name, n]) => {
    const [label] = explained([name, n]);
    label.title = `To have them fetched, ${s.undoing[name]}`;
    return [label, n];
  }));
  const checks = ["new", "changed", "gone", "unchanged", "not_checked"];
  bars("refresh", checks.map((name) => [name.replace("_", " "), s.refresh[name] ?? 0]));
  const oldest = s.refresh.oldest_check;
  write($("oldest"), oldest ? `The oldest check is from ${new Date(1000 * oldest).toLocaleString()}.` : "");
  $("refresh").parentElement.hidden = !s.refresh.round;
  const held = Object.entries(s.held).slice(0, 10);
  liveTable("held", { Pattern: "long", Links: "number named", Example: "long" },
    held.map(([pattern, [n, example]]) => [pattern, count(n), example]));
  $("held").parentElement.hidden = !held.length;
  bars("tries", ranked(s.failed_tries));
  $("tries").parentElement.hidden = !sum(s.failed_tries);
  bars("tables", Object.entries(s.tables).map(([name, { keys, fill }]) =>
    [name, fill, `${count(keys)} · ${(100 * fill).toFixed(1)}% full`]), 1);
  bars("sizes", counts.map((n, i) => [i < bounds.length ? `to ${size(bounds[i])}` : "larger", n]));
  liveTable("busiest", { Host: "long", Requests: "number named", Delay: "number named", "Next due": "number named" },
    s.busiest.map((host) => [host.host, count(host.requests), `${+host.delay.toFixed(2)} s`, nextTry(host, s)]));
  liveTable("blocked", BLOCKED, s.blocked.map((host) => [host.host, host.reason, nextTry(host, s)]));
  write($("more-blocked"), moreBlocked > 0 ? `and ${count(moreBlocked)} more: use Find` : "");
  liveTable("workers",
    { Worker: "", State: "long", Pages: "number named", "Per second": "number named", Queued: "number named", Failures: "number named" },
    s.workers.map((w) => [w.worker, [word(w.state), w.detail].filter(Boolean).join(": "),
      count(w.pages), rate(w.rate), count(queued(w)), count(sum(w.failures))]));
  liveTable("own", { Name: "", Value: "long" }, Object.entries(s.output_stats));
  liveTable("recent", { URL: "long", "Title or detail": "long", Outcome: "", Size: "number", Age: "number" },
    s.recent.map((r) => [
      r.url, r.text, element("span", r.bytes === null && r.outcome !== "duplicate" ? "bad" : "quiet", r.outcome),
      r.bytes === null ? "" : size(r.bytes), duration(s.now - r.at),
    ]));
  $("workers").parentElement.hidden = !s.workers.length;
  $("own").parentElement.hidden = !Object.keys(s.output_stats).length;
}

// The server answers when it has news, so this needs no timer, which a hidden tab would slow down.
async function listen() {
  try {
    latest = await ask(`status.json?after=${latest?.sample ?? ""}`, { seconds: 10 });
    [heardAt, refusal] = [Date.now(), undefined];
    showFigures(latest);
    showControls(latest);
  } catch (error) {
    refusal = error instanceof Refusal ? error : undefined;
    return false;
  } finally {
    const asksForToken = refusal?.status === 401;
    if (asksForToken && token()) {
      sessionStorage.removeItem("token");
      $("login").querySelector("output").value = "That is not the token.";
    }
    if (asksForToken && $("login").hidden) setTimeout(() => $("token").focus());
    $("login").hidden = !asksForToken;
    $("links").style.visibility = token() || asksForToken ? "hidden" : ""; // a link cannot send it
    document.querySelector("main").hidden = !latest;
    showState();
  }
  return latest.state !== "ended";
}

$("step").onchange = () => showFigures(latest);

const tokenGiven = () => new Promise((resolve) => {
  $("login").onsubmit = (event) => {
    event.preventDefault();
    const given = $("token").value.trim();
    const isPlain = /^[!-~]+$/.test(given);
    $("login").querySelector("output").value = isPlain ? "" : "A token has only ASCII: no curly quotes or spaces.";
    if (isPlain) resolve(sessionStorage.setItem("token", given));
  };
});

setInterval(showState, 500);
for (;;) {
  // After the end it goes on asking, since the job may be run again.
  if (await listen()) continue;
  await (refusal?.status === 401 ? tokenGiven() : new Promise((resolve) => setTimeout(resolve, 1000)));
}
