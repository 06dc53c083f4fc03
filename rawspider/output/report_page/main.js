// The summary, the filter and the tabs, and what joins the parts.

const CLASSES = {
  All: () => true,
  ...Object.fromEntries([2, 3, 4, 5].map((digit) => [`${digit}xx`, ({ status }) => Math.floor(status / 100) === digit])),
  Failed: failed,
  "With notes": ({ notes }) => notes?.length > 0,
};

const waterfall = new Waterfall(choose);
const requests = new RequestList(choose);
const broken = [...crawl.pages.filter((page) => page.broken), ...crawl.invalid];
const chains = redirectChains();
const state = { only: "All", tab: "Requests", words: [] };

const TABS = {
  Requests: { items: () => requests.items },
  "Broken links": { items: () => broken.filter(matches), view: brokenLink, none: "No broken link to show." },
  Redirects: { items: () => chains.filter((chain) => chain.some(matches)), view: redirectChain, none: "No redirect to show." },
  Faults: { items: () => faultKinds(requests.items), view: faultKind, none: "No fault to show." },
};

function choose(exchange, reveal = false) {
  if (!exchange) return;
  waterfall.show(exchange);
  requests.show(exchange);
  showDetail(exchange);
  // On a narrow screen the bytes are below the lists.
  if (reveal && byId("detail").offsetTop > byId("lists").offsetTop) byId("detail").scrollIntoView();
}

/** Every word must be there, but for one that starts with "-", which must not. */
function matches(item) {
  item.text ??= [item.method, item.url, item.redirects, item.status, item.type, item.error?.[0], item.notes].join(" ").toLowerCase();
  const agrees = (word) => (/^-./.test(word) ? !item.text.includes(word.slice(1)) : item.text.includes(word));
  return CLASSES[state.only](item) && state.words.every(agrees);
}

function applyFilter() {
  state.words = byId("filter").value.toLowerCase().split(/\s+/);
  for (const exchange of crawl.exchanges) exchange.shown = matches(exchange);
  for (const chip of byId("chips").children) chip.ariaPressed = chip.value === state.only;
  requests.refresh();
  waterfall.draw();
  openTab(state.tab);
}

function openTab(name) {
  state.tab = name;
  for (const tab of byId("tabs").children) {
    tab.ariaSelected = tab.value === name;
    tab.tabIndex = tab.value === name ? 0 : -1;
    tab.lastChild.replaceWith(counter(TABS[tab.value].items().length));
  }
  const { items, view, none } = TABS[name];
  byId("panel").ariaLabel = name;
  byId("requests-view").hidden = Boolean(view);
  byId("findings").hidden = !view;
  if (!view) return;
  const found = items();
  byId("findings").replaceChildren(found.length ? batched(found, (item) => view(item, choose), BATCH) : element("p.empty", none));
}

function showSummary() {
  const { exchanges, elapsed, about } = crawl;
  const [first] = crawl.pages;
  const start = first?.depth ? new URL(first.url).origin : first?.url; // A resumed run has no seed.
  const title = about.name ?? start ?? exchanges[0]?.url ?? "No request was made";
  document.title = `${printable(title)} · rawspider`;
  byId("title").textContent = printable(title);
  const when = exchanges.length ? ` · ${new Date(crawl.began).toISOString().slice(0, 19).replace("T", " ")} UTC` : "";
  byId("about").textContent = about.version + when;

  const waits = exchanges.filter(({ head }) => head).map(({ phases }) => phases[5]).sort((a, b) => a - b);
  const carried = exchanges.filter(({ sentHead }) => sentHead);
  const opened = new Set(carried.map(({ connection }) => connection)).size;
  const faulty = exchanges.filter((exchange) => faultsOf(exchange).length);
  const tiles = [
    ["Requests", number(exchanges.length), `for ${plural(crawl.pages.length, "page")}`],
    ["Connections", number(opened), `${plural(carried.length - opened, "request")} reused one`],
    ["Received", size(sum(exchanges.map(({ received }) => received))), `${size(sum(crawl.pages.map((page) => page.size ?? 0)))} of bodies, decoded`],
    ["Elapsed", duration(elapsed), waits.length && `median wait ${duration(waits[waits.length >> 1])}`],
    ["Broken links", number(broken.length), `on ${plural(new Set(broken.map((page) => page.referrer).filter(Boolean)).size, "page")}`, broken.length && "bad"],
    ["With faults", number(faulty.length), `${plural(faultKinds(faulty).length, "kind")} of fault`, faulty.length && "warn"],
  ];
  byId("summary").append(...tiles.map(([name, value, remark, colour]) =>
    element("div", element("dt", name), element("dd", element(colour ? `strong.${colour}` : "strong", value), element("span.muted", remark)))));
}

function addControls() {
  for (const [name, test] of Object.entries(CLASSES)) {
    const count = crawl.exchanges.filter(test).length;
    const chip = button("button", () => { state.only = name; applyFilter(); }, name, counter(count));
    if (count) byId("chips").append(Object.assign(chip, { value: name }));
  }
  for (const name of Object.keys(TABS)) {
    byId("tabs").append(Object.assign(button("button", () => openTab(name), name, counter(0)), { value: name, role: "tab" }));
  }
  byId("tabs").addEventListener("keydown", ({ key, target }) => {
    const next = { ArrowLeft: target.previousSibling, ArrowRight: target.nextSibling }[key];
    next?.focus();
    next?.click();
  });
  const phases = PHASES.filter(([name]) => !["Queued", "Send"].includes(name));
  const keys = [...phases, ["Kept open", "blocked", "line"], ["Closed by server", "text", "tick"], ["Broken", "bad", "frame"]];
  byId("legend").append(...keys.map(([name, colour, shape]) => element("li", swatch(colour, shape && `span.swatch.${shape}`), name)));

  byId("filter").addEventListener("input", applyFilter);
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === byId("filter")) return;
    event.preventDefault();
    byId("filter").focus();
  });
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  prefersDark.addEventListener("change", () => waterfall.draw());
  byId("theme").addEventListener("click", () => {
    const { style } = document.documentElement;
    style.colorScheme = (style.colorScheme ? style.colorScheme === "dark" : prefersDark.matches) ? "light" : "dark";
    waterfall.draw();
  });
}

showSummary();
addControls();
applyFilter();
choose(crawl.pages[0]?.exchange ?? crawl.exchanges[0]);
