// The lists: every request, broken links, redirect chains and faults.

const ROW = 28; // Pixels, as in the style sheet.
const BATCH = 200; // Findings shown at a time.

const COLUMNS = {
  Status: (exchange) => -(exchange.status ?? 1000),
  URL: (exchange) => exchange.url,
  Type: (exchange) => exchange.type ?? "",
  Conn: (exchange) => exchange.connection,
  Size: (exchange) => -exchange.received,
  Time: (exchange) => -exchange.total,
};

/** Only the rows in view exist, so its length costs nothing. */
class RequestList {
  items = [];
  chosen = null;
  #order = null;
  #scroller = byId("requests");

  constructor(choose) {
    this.choose = choose;
    byId("columns").append(...Object.keys(COLUMNS).map((name) => button("button", () => this.#sortBy(name), name)));
    this.#scroller.addEventListener("scroll", () => this.#draw());
    this.#scroller.addEventListener("keydown", (event) => this.#press(event));
    new ResizeObserver(() => this.#draw()).observe(this.#scroller);
  }

  #sortBy(name) {
    this.#order = this.#order === name ? null : name;
    for (const column of byId("columns").children) column.ariaPressed = column.textContent === this.#order;
    this.refresh();
  }

  refresh() {
    const key = COLUMNS[this.#order];
    this.items = crawl.exchanges.filter((exchange) => exchange.shown);
    if (key) this.items.sort((a, b) => (key(a) > key(b)) - (key(a) < key(b)));
    this.#scroller.scrollTop = 0;
    this.#draw();
    if (!key) this.show(this.chosen);
  }

  show(exchange) {
    this.chosen = exchange;
    const [top, { scrollTop, clientHeight }] = [this.items.indexOf(exchange) * ROW, this.#scroller];
    if (top >= 0) this.#scroller.scrollTop = Math.max(top + ROW - clientHeight, Math.min(scrollTop, top));
    this.#draw();
  }

  #press(event) {
    const page = Math.floor(this.#scroller.clientHeight / ROW);
    const step = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, Home: -Infinity, End: Infinity }[event.key];
    if (!step) return;
    event.preventDefault();
    this.choose(this.items[Math.max(0, Math.min(this.items.indexOf(this.chosen) + step, this.items.length - 1))]);
  }

  #draw() {
    const [room, { scrollTop, clientHeight }] = [byId("requests-room"), this.#scroller];
    const first = Math.max(0, Math.floor(scrollTop / ROW) - 4);
    const inView = this.items.slice(first, first + clientHeight / ROW + 10);
    room.style.height = `${this.items.length * ROW}px`;
    room.replaceChildren(...inView.map((exchange, at) => this.#row(exchange, first + at)));
    if (!this.items.length) room.append(element("p.empty", "No request to show."));
    this.#scroller.ariaActiveDescendantElement = room.querySelector("[aria-selected=true]");
  }

  #row(exchange, place) {
    const { method, url, type, notes, error } = exchange;
    const row = element(
      "div.row",
      badge(exchange),
      element("span.url", method !== "GET" && `${method} `, short(url), notes.length && element("span.warn", plural(notes.length, "note"))),
      failed(exchange) ? element("span.bad", error[0]) : element("span.muted", type),
      element("span.muted", `#${exchange.connection}`),
      element("span", size(exchange.received)),
      element("span", duration(exchange.total)),
    );
    Object.assign(row, { role: "option", ariaSelected: exchange === this.chosen, ariaPosInSet: place + 1, ariaSetSize: this.items.length });
    row.style.top = `${place * ROW}px`;
    row.addEventListener("click", () => this.choose(exchange, true));
    return row;
  }
}

/** A list that shows a batch of its items, and a button for the next. */
function batched(items, view, batch) {
  const list = element("ul");
  let shown = 0;
  const more = element("li", button("button.more", () => {
    const last = more.previousSibling;
    extend();
    last.nextSibling.querySelector("button")?.focus();
  }, "Show more"));
  function extend() {
    more.remove();
    list.append(...items.slice(shown, (shown += batch)).map((item) => element("li", view(item))));
    if (shown < items.length) list.append(more);
  }
  extend();
  return list;
}

/** A page or an exchange on one line, which leads to its bytes if it was requested. */
function mention(item, choose, url = item.url) {
  const exchange = item.row === "exchange" ? item : item.exchange;
  const name = exchange ? button("button.url", () => choose(exchange, true), short(url)) : element("span.url", short(url));
  return element("div.line", badge(item), name);
}

function brokenLink(page, choose) {
  const cause = [page.error?.[1], page.redirects && `after a redirect to ${short(page.url)}`].filter(Boolean);
  return [
    mention(page, choose, page.redirects?.[0]),
    element("p.muted", page.referrer ? ["Linked from ", element("span.url", short(page.referrer))] : "A seed", cause.map((words) => ` · ${words}`)),
  ];
}

/** Each chain is its pages in order. One that leads to a URL already seen goes on from there. */
function redirectChains() {
  const path = (page) => [...(page.redirects ?? []), page.url].join(" ");
  const byPath = new Map(crawl.pages.map((page) => [path(page), page]));
  const byUrl = new Map(crawl.pages.map((page) => [page.url, page]));
  return crawl.pages.filter((page) => page.location && !page.redirects).map((first) => {
    const chain = [first];
    for (let last = first; last.location && !last.error; chain.push(last)) {
      last = byPath.get(`${path(last)} ${last.location}`) ?? byUrl.get(last.location);
      if (!last || chain.includes(last)) break;
    }
    return chain;
  });
}

function redirectChain(chain, choose) {
  const { location, error } = chain.at(-1);
  const ending = error?.[1] ?? (location && `leads to ${short(location)}, which was not followed`);
  return [...chain.map((page) => mention(page, choose)), ending && element(error ? "p.bad" : "p.muted", ending)];
}

/** The names of what went wrong in an exchange. A note that cites no rule is only a remark. */
const faultsOf = (exchange) => [
  ...(failed(exchange) ? [exchange.error[0]] : []),
  ...exchange.notes.filter((name) => crawl.notes.get(name)?.section),
];

function faultKinds(exchanges) {
  const faults = exchanges.flatMap((exchange) => faultsOf(exchange).map((name) => ({ name, exchange })));
  return [...Map.groupBy(faults, ({ name }) => name).values()].sort((a, b) => b.length - a.length);
}

function faultKind(faults, choose) {
  const [{ name, exchange }] = faults;
  const isError = exchange.error?.[0] === name;
  const [title, section, meaning] = explain(name, isError ? `For instance: ${exchange.error[1]}.` : undefined);
  return [
    element("div", element(isError ? "span.badge.bad" : "span.badge.warn", title.textContent), section, element("span.count", `· ${plural(faults.length, "request")}`)),
    meaning,
    batched(faults, (fault) => mention(fault.exchange, choose), 10),
  ];
}
