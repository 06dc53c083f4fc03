// One exchange in full: its timing, what went wrong, and its bytes.

const FRAMINGS = {
  length: "by Content-Length",
  chunked: "in chunks",
  close: "by closing the connection",
  none: "no body",
};
const HEX_BYTES = 128; // More of a binary body tells a reader nothing.

const bytesOf = (text) => Uint8Array.from(text, (character) => character.charCodeAt(0));

/** Text with its controls spelled out. In a head, any but a line's CRLF is a fault, and stands out. */
function spelledOut(line, strict) {
  return line.split(/(\r\n|[\0-\x1f\x7f])/).map((piece, at) => {
    if (at % 2 === 0) return piece;
    if (!strict && "\n\t".includes(piece)) return new Text(piece);
    const odd = strict && piece !== "\r\n" && piece !== "\t";
    return [element(odd ? "span.escape.warn" : "span.escape", piece), piece.endsWith("\n") && new Text("\n")];
  }).flat();
}

function headView(text) {
  return element("pre", text.split(/(?<=\n)/).flatMap((line, at) => {
    if (at === 0 || line.startsWith("HTTP/")) return element("b", spelledOut(line, true));
    const [name] = line.match(/^[!-9;-~]+(?=\s*:)/) ?? [""];
    return [element("span.name", name), ...spelledOut(line.slice(name.length), true)];
  }));
}

/** Text as text, and anything else in hexadecimal. Returns the view and how many bytes it shows. */
function bodyView(text) {
  const bytes = bytesOf(text);
  if (!/[\0-\x08\x0e-\x1a\x1c-\x1f]/.test(text)) {
    const words = new TextDecoder().decode(bytes, { stream: true });
    return [element("pre", spelledOut(words, false)), bytes.length];
  }
  const shown = [...bytes.subarray(0, HEX_BYTES)];
  return [element("pre", shown.map((byte) => byte.toString(16).padStart(2, 0)).join(" ")), shown.length];
}

function bytesSection(title, excerpt, isHead) {
  if (!excerpt) return [];
  const [text, whole] = excerpt;
  const [view, shown] = isHead ? [headView(text), text.length] : bodyView(text);
  const extent = shown < whole ? `first ${size(shown)} of ${size(whole)}` : whole ? size(whole) : `first ${size(shown)}`;
  return [element("h3", title, element("span.count", extent)), view];
}

function timing({ phases }) {
  const spent = PHASES.map(([name, colour], at) => ({ name, colour, ms: phases[at] })).filter(({ ms }) => ms);
  const strip = spent.map(({ colour, ms }) => {
    const part = swatch(colour, "span");
    part.style.flexGrow = (100 * ms) / sum(phases);
    return part;
  });
  const labels = spent.map(({ name, colour, ms }) => element("li", swatch(colour), `${name} ${duration(ms)}`));
  return [element("div.phases", strip), element("ul.times", labels)];
}

function facts(exchange) {
  const { page, lane, connection, address } = exchange;
  const use = exchange.dialled ? "new" : `request ${number(lane.members.indexOf(exchange) + 1)} on it`;
  const close = lane.members.at(-1) === exchange && lane.close;
  const rows = {
    Time: `${duration(exchange.total)}, from ${duration(exchange.start)} into the crawl`,
    Connection: `#${connection}${address ? ` to ${address}` : ""}, ${use}`,
    TLS: exchange.tls,
    Framing: FRAMINGS[exchange.framing],
    Closed: close && `by the ${close.by}: ${close.reason}`,
    Referrer: page?.referrer && short(page.referrer),
    Depth: page?.referrer && String(page.depth ?? 0),
    Location: page?.location && short(page.location),
  };
  const present = Object.entries(rows).filter(([, value]) => value);
  return element("dl", present.flatMap(([name, value]) => [element("dt", name), element("dd", value)]));
}

function showDetail(exchange) {
  const { error, notes, decoded, page } = exchange;
  const outcome = error && explain(error[0], error[1] + (exchange.again ? "; it was sent again" : ""));
  byId("detail").replaceChildren(
    element("h2", badge(exchange), ` ${exchange.method} ${exchange.url}`),
    ...timing(exchange),
    ...(error ? [element(failed(exchange) ? "div.note.bad" : "div.note.muted", outcome)] : []),
    ...notes.map((name) => element("div.note.warn", explain(name))),
    ...bytesSection("Request", exchange.sentHead, true),
    ...bytesSection("Request body", exchange.sentBody),
    ...bytesSection("Response", exchange.head, true),
    ...bytesSection("Body on the wire", exchange.body),
    ...bytesSection("Body, decompressed", decoded && [decoded, page?.size]),
    element("h3", "Context"),
    facts(exchange),
  );
  byId("detail").scrollTop = 0;
}
