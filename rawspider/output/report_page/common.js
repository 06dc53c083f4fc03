// The crawl's data, and the means of showing it. Text reaches the page only as text nodes.

const byId = (id) => document.getElementById(id);

// Controls, and the marks that reorder or break a line.
const UNSAFE = /[\0-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;
const ESCAPES = { "\r": "\\r", "\n": "\\n", "\t": "\\t" };

function escaped(character) {
  const code = character.charCodeAt(0).toString(16);
  return ESCAPES[character] ?? (code.length > 2 ? `\\u${code.padStart(4, 0)}` : `\\x${code.padStart(2, 0)}`);
}

const printable = (text) => text.replace(UNSAFE, escaped);

/** An element such as "span.muted". Its strings are made printable; empty children are dropped. */
function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  for (const child of children.flat()) {
    if (child) made.append(typeof child === "string" ? printable(child) : child);
  }
  return made;
}

function button(name, onClick, ...children) {
  const made = element(name, ...children);
  made.type = "button";
  made.addEventListener("click", onClick);
  return made;
}

const number = (value) => value.toLocaleString("en");
const figures = (value) => number(Number(value.toPrecision(3)));
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const sum = (values) => values.reduce((a, b) => a + b, 0);
const counter = (count) => element("span.count", number(count));

function duration(ms) {
  if (ms >= 120_000) return `${figures(ms / 60_000)} min`;
  if (ms >= 1000) return `${figures(ms / 1000)} s`;
  return ms >= 1 ? `${figures(ms)} ms` : `${Math.round(ms * 1000)} µs`;
}

function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log10(bytes + 0.5 || 1) / 3));
  return power > 0 ? `${figures(bytes / 1000 ** power)} ${"kMG"[power - 1]}B` : `${bytes} B`;
}

// In the order of an exchange's `phases`, each with the name of its colour.
const PHASES = [
  ["Queued", "blocked"], ["DNS", "dns"], ["Connect", "connect"], ["TLS", "tls"],
  ["Send", "wait"], ["Wait", "wait"], ["Transfer", "transfer"],
];

function swatch(colour, name = "span.swatch") {
  const made = element(name);
  made.style.background = `var(--${colour})`;
  return made;
}

function load() {
  const crawl = { exchanges: [], pages: [], invalid: [], closes: new Map(), notes: new Map() };
  const latest = new Map(); // A page is the outcome of the last attempt at its request.
  for (const row of JSON.parse(byId("rows").textContent)) {
    const key = `${row.method} ${row.url}`;
    if (row.row === "about") crawl.about = row;
    if (row.row === "note") crawl.notes.set(row.name, row);
    if (row.row === "close") crawl.closes.set(row.connection, row);
    if (row.row === "invalid") crawl.invalid.push({ ...row, error: ["invalid_url", "the URL is not valid"] });
    if (row.row === "exchange") {
      crawl.exchanges.push(row);
      latest.set(key, row);
    }
    if (row.row === "page") {
      crawl.pages.push(row);
      row.exchange = latest.get(key);
      latest.delete(key);
      if (row.exchange) Object.assign(row.exchange, { page: row, error: row.error, notes: row.notes });
    }
  }
  crawl.exchanges.sort((a, b) => a.began - b.began);
  crawl.began = crawl.exchanges[0]?.began ?? 0;
  crawl.elapsed = 0;
  for (const exchange of crawl.exchanges) {
    exchange.notes ??= [];
    exchange.start = exchange.began - crawl.began;
    exchange.total = sum(exchange.phases);
    exchange.received = (exchange.head?.[1] ?? 0) + (exchange.body?.[1] ?? 0);
    crawl.elapsed = Math.max(crawl.elapsed, exchange.start + exchange.total);
  }
  crawl.origin = crawl.exchanges[0]?.url.split("/", 3).join("/") ?? "";
  return crawl;
}

const crawl = load();

/** A URL on the first origin is shown by its path alone. */
const short = (url) => (url.startsWith(`${crawl.origin}/`) ? url.slice(crawl.origin.length) : url);

/** Whether it went wrong. That we chose to stop reading is no failure. */
const failed = ({ error }) => Boolean(error) && !["cancelled", "skipped"].includes(error[0]);

function tone(item) {
  if (failed(item) || item.status >= 400) return "bad";
  return item.status >= 300 ? "moved" : item.status ? "ok" : "muted";
}

const badge = (item) => element(`span.badge.${tone(item)}`, String(item.status ?? (failed(item) ? "fail" : "none")));

/** A note or an error: its name, the rule that it concerns, and what it means. */
function explain(name, meaning) {
  const note = meaning ? undefined : crawl.notes.get(name);
  return [
    element("code", name),
    note?.section && element("span.count", note.section),
    element("p", meaning ?? note?.explanation),
  ];
}
