// Figures as text, tables and bars. Crawled text enters the page only as text nodes, never as markup or a link.

export const $ = (id) => document.getElementById(id);
export const count = (n) => Math.round(n).toLocaleString("en");
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sum = (counts) => Object.values(counts).reduce((a, b) => a + b, 0);
export const rate = (n) => (n < 10 ? n.toFixed(1) : count(n));
export const ranked = (counts) => Object.entries(counts).sort((a, b) => b[1] - a[1]);

export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${+(bytes / 1000 ** power).toFixed(1)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function duration(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  const parts = [[whole / 86400, "d"], [(whole / 3600) % 24, "h"], [(whole / 60) % 60, "m"], [whole % 60, "s"]];
  const first = parts.findIndex(([n]) => n >= 1);
  return parts.slice(first, first < 0 ? undefined : first + 2).map(([n, unit]) => Math.floor(n) + unit).join(" ");
}

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// Writing the same text again would end a selection, and have a screen reader repeat it.
export function write(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

// `columns` maps each heading to its cells' class.
export function table(target, columns, rows) {
  const [headings, classes] = [Object.keys(columns), Object.values(columns)];
  const isBars = target.classList.contains("bars");
  const cell = (value, i) => {
    const made = element("td", classes[i], value ?? "");
    if (!isBars && classes[i].includes("named")) made.dataset.label = headings[i];
    return made;
  };
  const head = isBars ? [] : [element("tr", "", ...headings.map((text, i) => element("th", classes[i], text)))];
  const none = element("tr", "", element("td", "quiet", "None"));
  target.replaceChildren(...(rows.length ? [...head, ...rows.map((row) => element("tr", "", ...row.map(cell)))] : [none]));
}

// A table that is redrawn each second stands still while text in it is selected.
export function liveTable(id, columns, rows) {
  const selection = getSelection();
  if (selection.isCollapsed || !selection.containsNode($(id), true)) table($(id), columns, rows);
}

// Each row is a label, a value, and the text to show if not the value.
export function bars(id, rows, most = Math.max(1, ...rows.map((row) => row[1]))) {
  liveTable(id, { label: "", bar: "", value: "number" }, rows.map(([label, value, text]) => {
    const bar = element("div", "bar");
    bar.style.width = `${(100 * value) / most}%`;
    return [label, bar, text ?? count(value)];
  }));
}

export const BLOCKED = { Host: "long", Reason: "long", "Next try": "number named" };

export function nextTry(host, status) {
  if (status.state === "ended") return "next run";
  const wait = host.due > status.now + 0.5 && host.due < 1e100 ? `in ${duration(host.due - status.now)}` : "";
  if (host.is_aside) return wait ? `${wait} or later` : "maybe next run";
  return wait || (status.is_paused ? "when resumed" : "now");
}
