// Runs in each page before the page's own scripts. It tells when the content has settled, scrolls,
// and writes the page out.
(() => {
  const TICK_MS = 50; // no change for two of these, and no timer due: the page has settled
  const RESTLESS_MS = 3000; // clocks and carousels never settle: stop waiting for them
  const LONG_TIMER_MS = 1000;
  const MAX_STEPS = 100; // of scrolling, through content that is already there
  const LEAST_ROWS = 4;

  const { setTimeout, clearTimeout, requestAnimationFrame, requestIdleCallback, fetch } = window;
  const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  const idle = () => new Promise((resolve) => requestIdleCallback(resolve, { timeout: 10 * TICK_MS }));
  const nextFrame = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));

  for (const name of ["RTCPeerConnection", "webkitRTCPeerConnection", "WebTransport", "SharedWorker"]) {
    delete window[name];
  }
  // A request that is to outlive its page is mostly a report, so it is sent only once its answer is asked for.
  class Unsent extends Promise {
    static [Symbol.species] = Promise;
    then(onAnswer, onError) {
      if (onAnswer) this.sent ??= this.send();
      return (this.sent ?? new Promise(() => {})).then(onAnswer, onError);
    }
  }
  window.fetch = (resource, options) => {
    if (options?.mode === "no-cors" && new URL(resource.url ?? resource, location).origin !== origin) {
      return Promise.resolve(new Response()); // its answer could not be read
    }
    if (!(options?.keepalive ?? resource?.keepalive)) return fetch(resource, options);
    return Object.assign(new Unsent(() => {}), { send: () => fetch(resource, { ...options, keepalive: false }) });
  };

  // While a request waits for its host's turn, the page is held: none of its own timeouts may expire.
  let isHeld = true;
  const timers = new Map(); // the id that the page knows -> the id now in use
  const awaited = new Set(); // timers and workers that may yet bring content
  let nesting = 0;

  window.setTimeout = (callback, delay = 0, ...values) => {
    if (typeof callback !== "function") return setTimeout(callback, delay);
    const depth = nesting + 1;
    const fire = () => {
      if (isHeld && delay >= LONG_TIMER_MS) {
        timers.set(id, setTimeout(fire, delay));
        return;
      }
      timers.delete(id);
      if (awaited.delete(id)) changed();
      nesting = depth;
      try {
        callback.apply(window, values);
      } finally {
        nesting = 0;
      }
    };
    const id = setTimeout(fire, delay);
    timers.set(id, id);
    if (delay <= RESTLESS_MS && depth <= 3) awaited.add(id); // deeper, it is a loop
    return id;
  };
  window.clearTimeout = window.clearInterval = (id) => {
    clearTimeout(timers.get(id) ?? id);
    timers.delete(id);
    awaited.delete(id);
  };
  AbortSignal.timeout = (delay) => {
    const controller = new AbortController();
    const abort = () => controller.abort(new DOMException("signal timed out", "TimeoutError"));
    awaited.delete(window.setTimeout(abort, delay));
    return controller.signal;
  };
  Object.defineProperty(XMLHttpRequest.prototype, "timeout", { get: () => 0, set() {} });

  // A worker runs beside the page, which is idle meanwhile. Its answer is due once it is started or asked.
  window.Worker = class extends Worker {
    constructor(...values) {
      super(...values);
      awaited.add(this);
      for (const type of ["message", "error"]) {
        this.addEventListener(type, () => {
          awaited.delete(this);
          changed();
        });
      }
    }
    postMessage(...values) {
      super.postMessage(...values);
      awaited.add(this);
    }
    terminate() {
      super.terminate();
      awaited.delete(this);
    }
  };

  let quietTicks = 0;
  const changed = () => (quietTicks = -1);
  let isScrolled = false;
  const changes = new MutationObserver((records) => {
    changed();
    if (isScrolled) keepRecycled(records);
  });
  const WATCHED = { childList: true, characterData: true, characterDataOldValue: true, subtree: true };
  const watch = (root) => changes.observe(root, WATCHED);
  watch(document);

  // A long list may hold only the rows that are in view. It removes the others, or gives them new text.
  const recycled = new Map(); // list -> text -> row, in the order in which they went
  const wordsOf = (node) => node.textContent.replace(/\s+/g, "");
  function keepRecycled(records) {
    const keep = (list, row) => {
      if (!recycled.has(list)) recycled.set(list, new Map());
      if (wordsOf(row) && !recycled.get(list).has(wordsOf(row))) recycled.get(list).set(wordsOf(row), row);
    };
    const rewritten = new Map(); // row -> what it said
    for (const { target, removedNodes, oldValue } of records) {
      const texts = oldValue ? [oldValue] : [];
      for (const node of removedNodes) {
        if (node instanceof Element) keep(target, node.cloneNode(true));
        else if (node instanceof Text) texts.push(node.data);
      }
      let row = target;
      while (row.parentElement && row.parentElement.childElementCount < 2 * LEAST_ROWS) row = row.parentElement;
      if (texts.length && row.parentElement) rewritten.set(row, [...(rewritten.get(row) ?? []), ...texts]);
    }
    for (const [row, texts] of rewritten) {
      const copy = Object.assign(row.cloneNode(false), { textContent: texts.join(" ") });
      if (wordsOf(copy) !== wordsOf(row)) keep(row.parentElement, copy);
    }
  }

  // Fewer are a placeholder or a carousel.
  function rowsGoneFrom(list) {
    const present = recycled.has(list) ? new Set([...list.children].map(wordsOf)) : null;
    const rows = [...(recycled.get(list) ?? [])].filter(([words]) => !present.has(words));
    return rows.length < LEAST_ROWS ? [] : rows.map(([, row]) => row);
  }

  const shadows = new WeakMap();
  let hasShadows = false;
  const { attachShadow } = Element.prototype;
  Element.prototype.attachShadow = function (options) {
    const root = attachShadow.call(this, options);
    shadows.set(this, root);
    hasShadows = true;
    watch(root);
    return root;
  };

  // Scrolling costs frames, so it is done only for a page that would notice.
  let noticesScrolling = false;
  const { addEventListener } = EventTarget.prototype;
  EventTarget.prototype.addEventListener = function (type, ...rest) {
    noticesScrolling ||= type === "scroll" || type === "scrollend";
    return addEventListener.call(this ?? window, type, ...rest);
  };
  const { observe } = IntersectionObserver.prototype;
  IntersectionObserver.prototype.observe = function (element) {
    noticesScrolling = true;
    return observe.call(this, element);
  };

  const hasNoAddress = (frame) => frame.hasAttribute("srcdoc") || !/^https?:/.test(frame.src);
  const hasMoreTrees = () =>
    hasShadows ||
    [...document.querySelectorAll("*")].some((each) => each.shadowRoot || (each.localName === "iframe" && hasNoAddress(each)));

  function looksUnfinished() {
    const text = hasMoreTrees() ? "unknown" : (document.body?.innerText.trim() ?? "");
    return !text || (text.length < 200 && /^(loading|please wait)\W*$/im.test(text));
  }

  // True once settled; false if a request began meanwhile. Quiet is counted in idle moments and not
  // in milliseconds, which also pass while a busy machine keeps the page from running.
  async function settle() {
    isHeld = false;
    let began = performance.now();
    for (quietTicks = 0; !isHeld; ) {
      await sleep(TICK_MS);
      await idle();
      quietTicks += 1;
      if (document.readyState === "loading") began = performance.now();
      if (performance.now() - began > RESTLESS_MS + 2 * TICK_MS) break;
      if (quietTicks >= 2 && document.readyState === "complete" && !awaited.size && !looksUnfinished()) break;
    }
    return !isHeld;
  }

  const scrolls = (box) =>
    box.scrollHeight > box.scrollTop + box.clientHeight + 1 &&
    box.clientHeight >= innerHeight / 4 &&
    (box === document.scrollingElement || box.onscroll || /auto|scroll/.test(getComputedStyle(box).overflowY));

  function boxesToScroll() {
    const boxes = [...document.querySelectorAll("*")].filter(scrolls);
    const isNoticed = noticesScrolling || [window, document, ...boxes].some((target) => target.onscroll);
    return isNoticed ? boxes : [];
  }

  // Goes to the end, a screen at a time, or until a request begins. False if there was nowhere to go.
  async function scroll() {
    const boxes = boxesToScroll();
    const before = boxes.map((box) => box.scrollTop);
    isScrolled = true;
    isHeld = false;
    for (const box of boxes) {
      const end = box.scrollHeight - box.clientHeight;
      const longStep = Math.max(box.clientHeight, (end - box.scrollTop) / MAX_STEPS);
      let top = box.scrollTop;
      for (let steps = 0; top < end && steps < MAX_STEPS && !(isHeld && recycled.size); steps += 1) {
        top = Math.min(top + (steps && !recycled.size ? longStep : box.clientHeight * 0.9), end);
        box.scrollTo({ top, behavior: "instant" });
        await nextFrame();
        if (recycled.size) await nextFrame(); // a framework may draw one frame late
      }
    }
    return boxes.some((box, n) => box.scrollTop > before[n]);
  }

  // A measure of all that the page has shown, to tell whether scrolling still brings more.
  const amount = () =>
    [...recycled.values()].reduce((sum, rows) => sum + rows.size, document.body?.textContent.length ?? 0) +
    [...document.querySelectorAll("*")].reduce((sum, each) => sum + (shadows.get(each)?.textContent.length ?? 0), 0);

  // A copy as the reader has seen it: with shadow trees, frames that have no address, and recycled rows.
  function flatten(node, inert) {
    if (node.localName === "iframe" && hasNoAddress(node)) {
      const inner = node.contentDocument ?? new DOMParser().parseFromString(node.srcdoc, "text/html");
      const box = inert.createElement("div");
      if (node.checkVisibility()) for (const child of inner.body?.childNodes ?? []) box.append(flatten(child, inert));
      return box;
    }
    const copy = inert.importNode(node, false);
    const assigned = node.assignedNodes?.() ?? [];
    const children = assigned.length ? assigned : (shadows.get(node) ?? node.shadowRoot ?? node).childNodes;
    for (const child of [...rowsGoneFrom(node), ...children]) copy.appendChild(flatten(child, inert));
    return copy;
  }

  function html(url) {
    const inert = document.implementation.createHTMLDocument();
    const page = document.documentElement;
    const root = hasMoreTrees() || recycled.size ? flatten(page, inert) : inert.importNode(page, true);
    for (const element of root.querySelectorAll("noscript")) element.remove();
    if (window.$docsify) {
      // Docsify spells a heading's anchor as a query.
      for (const link of root.querySelectorAll('a[href*="?id="]')) {
        link.setAttribute("href", link.getAttribute("href").replace(/(#\/[^?]*)\?id=.*/, "$1"));
      }
    }
    if (location.href.split("#")[0] !== url.split("#")[0] && !root.querySelector("base[href]")) {
      // A router has changed the address, and relative links follow it.
      root.querySelector("head")?.prepend(Object.assign(inert.createElement("base"), { href: location.href }));
    }
    return ("<!DOCTYPE html>" + root.outerHTML).toWellFormed();
  }

  function isSelector(text) {
    try {
      document.querySelector(text);
      return true;
    } catch {
      return false;
    }
  }

  async function matches(selector, isWaiting) {
    isHeld = isWaiting;
    if (!isWaiting) await sleep(TICK_MS);
    return document.querySelector(selector) !== null;
  }

  const hold = () => void (isHeld = true);
  const canScroll = () => boxesToScroll().length > 0;
  const functions = { settle, isSelector, matches, canScroll, scroll, amount, html, hold };
  Object.defineProperty(window, "__larbin", { value: Object.freeze(functions) });
})();
