// The waterfall: a lane for each connection. Only what is in view is drawn, on one canvas.

const AXIS = 24;
const TRACK = 18;
const MARGIN = 14;
const SHORTEST_VIEW = 0.05; // Milliseconds.

/** A pipelined request is sent before the last has ended, so it gets a track below that one. */
function layOut(exchanges) {
  const lanes = [];
  let top = 0;
  const groups = [...Map.groupBy(exchanges, (exchange) => exchange.connection)];
  for (const [connection, members] of groups.sort((a, b) => a[0] - b[0])) {
    const lane = { connection, members, top, close: crawl.closes.get(connection) };
    const ends = [];
    for (const exchange of members) {
      exchange.from = exchange.start + exchange.phases[0]; // While it is queued it has no lane.
      exchange.to = exchange.start + exchange.total;
    }
    for (const exchange of members.sort((a, b) => a.to - b.to)) { // Replies keep their order.
      const free = ends.findIndex((end) => end <= exchange.from + 0.01); // Times are rounded.
      exchange.track = free < 0 ? ends.length : free;
      exchange.lane = lane;
      ends[exchange.track] = exchange.to;
    }
    lane.end = Math.max(...ends, lane.close ? lane.close.time - crawl.began : 0);
    lane.height = ends.length * TRACK + 4;
    top += lane.height;
    lanes.push(lane);
  }
  return lanes;
}

class Waterfall {
  lanes = layOut(crawl.exchanges);
  whole = Math.max(crawl.elapsed * 1.01, SHORTEST_VIEW);
  left = 0; // The time at the left edge, and how much of it is in view.
  span = this.whole;
  chosen = null;
  #canvas = byId("waterfall");
  #scroller = byId("lanes");
  #hint = byId("hint").textContent;

  constructor(choose) {
    this.choose = choose;
    const last = this.lanes.at(-1);
    byId("lanes-room").style.height = `${AXIS + (last ? last.top + last.height : 0) + 6}px`;
    byId("zoom-in").addEventListener("click", () => this.zoom(2));
    byId("zoom-out").addEventListener("click", () => this.zoom(1 / 2));
    byId("zoom-fit").addEventListener("click", () => this.#view(0, this.whole));
    this.#scroller.addEventListener("scroll", () => this.draw());
    this.#scroller.addEventListener("keydown", (event) => this.#press(event));
    this.#canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    this.#followPointer();
    new ResizeObserver(() => this.draw()).observe(this.#scroller);
  }

  get #gutter() { return this.#canvas.clientWidth < 500 ? 52 : 112; }
  get #scale() { return (this.#canvas.clientWidth - this.#gutter - MARGIN) / this.span; }
  #timeAt(x) { return this.left + (x - this.#gutter) / this.#scale; }

  #view(left, span) {
    this.span = span;
    this.left = Math.max(0, Math.min(left, this.whole - span));
    this.draw();
  }

  /** Keeps a moment where it is: the one given, else the chosen request if in view, else the middle. */
  zoom(factor, fixed) {
    const from = this.chosen?.from;
    fixed ??= from >= this.left && from <= this.left + this.span ? from : this.left + this.span / 2;
    const span = Math.max(SHORTEST_VIEW, Math.min(this.span / factor, this.whole));
    this.#view(fixed - ((fixed - this.left) * span) / this.span, span);
  }

  show(exchange) {
    this.chosen = exchange;
    const top = exchange.lane.top + exchange.track * TRACK;
    const lowest = top + TRACK + AXIS + 6 - this.#scroller.clientHeight;
    this.#scroller.scrollTop = Math.max(lowest, Math.min(this.#scroller.scrollTop, top));
    const hidden = exchange.to < this.left || exchange.from > this.left + this.span;
    this.#view(hidden ? exchange.from - this.span / 2 : this.left, this.span);
  }

  #wheel(event) {
    if (event.ctrlKey || event.metaKey) {
      this.zoom(2 ** (-event.deltaY / 150), this.#timeAt(event.offsetX));
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      this.#view(this.left + event.deltaX / this.#scale, this.span);
    } else {
      return;
    }
    event.preventDefault();
  }

  #press(event) {
    const action = {
      "+": () => this.zoom(2),
      "=": () => this.zoom(2),
      "-": () => this.zoom(1 / 2),
      0: () => this.#view(0, this.whole),
      ArrowLeft: () => this.#along(-1),
      ArrowRight: () => this.#along(1),
      ArrowUp: () => this.#across(-1),
      ArrowDown: () => this.#across(1),
    }[event.key];
    if (!action || !this.chosen || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  #along(step) {
    const members = this.chosen.lane.members.filter((one) => one.shown || one === this.chosen);
    this.choose(members[members.indexOf(this.chosen) + step]);
  }

  #across(step) {
    for (let at = this.lanes.indexOf(this.chosen.lane) + step; this.lanes[at]; at += step) {
      const [exchange] = this.#nearest(this.lanes[at].members, this.chosen.from);
      if (exchange) return this.choose(exchange);
    }
  }

  #nearest(members, time) {
    let best = [undefined, Infinity];
    for (const exchange of members) {
      const distance = Math.max(exchange.from - time, time - exchange.to, 0);
      if (exchange.shown && distance < best[1]) best = [exchange, distance];
    }
    return best;
  }

  #under({ offsetX, offsetY }) {
    const y = offsetY - AXIS + this.#scroller.scrollTop;
    const lane = offsetY > AXIS && this.lanes.find((one) => y < one.top + one.height);
    if (!lane || offsetX < this.#gutter - 4) return undefined;
    const track = Math.floor(Math.max(0, Math.min(y - lane.top - 2, lane.height - 5)) / TRACK);
    const members = lane.members.filter((exchange) => exchange.track === track);
    const [exchange, distance] = this.#nearest(members, this.#timeAt(offsetX));
    return distance * this.#scale < 6 ? exchange : undefined;
  }

  #followPointer() {
    const canvas = this.#canvas;
    let grip = null;
    canvas.addEventListener("pointerdown", (event) => {
      grip = { x: event.clientX, left: this.left, dragged: false };
    });
    canvas.addEventListener("pointermove", (event) => {
      if (grip && event.buttons && (grip.dragged ||= Math.abs(event.clientX - grip.x) > 4)) {
        canvas.setPointerCapture(event.pointerId);
        return this.#view(grip.left - (event.clientX - grip.x) / this.#scale, this.span);
      }
      const over = this.#under(event);
      canvas.style.cursor = over ? "pointer" : this.span < this.whole ? "grab" : "";
      const words = over && [over.status ?? over.error?.[0], over.method, short(over.url), "in", duration(over.total)];
      byId("hint").textContent = words ? printable(words.join(" ")) : this.#hint;
    });
    canvas.addEventListener("pointerleave", () => (byId("hint").textContent = this.#hint));
    canvas.addEventListener("click", (event) => {
      if (!grip?.dragged) this.choose(this.#under(event), true);
      grip = null;
    });
  }

  /** A canvas does not know `light-dark()`, so an element works each colour out. */
  #palette() {
    const names = ["card", "well", "line", "text", "muted", "bad", ...PHASES.map(([, name]) => name)];
    return Object.fromEntries(names.map((name) => {
      this.#canvas.style.color = `var(--${name})`;
      return [name, getComputedStyle(this.#canvas).color];
    }));
  }

  draw() {
    const canvas = this.#canvas;
    const { clientWidth: width, clientHeight: height, scrollTop } = this.#scroller;
    canvas.style.height = `${height}px`;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
    pen.textBaseline = "middle";

    const [colours, gutter, scale] = [this.#palette(), this.#gutter, this.#scale];
    const paint = {
      pen, width, gutter, colours,
      x: (time) => gutter + (time - this.left) * scale,
      box(colour, left, top, right, tall) {
        [left, right] = [Math.max(left, gutter - 4), Math.min(right, width)].map(Math.round);
        pen.fillStyle = colours[colour];
        if (right > left) pen.fillRect(left, top, right - left, tall);
      },
      text(colour, words, x, y, align = "left") {
        [pen.fillStyle, pen.textAlign] = [colours[colour], align];
        pen.fillText(words, x, y);
      },
    };
    const ticks = this.#ticks((width - gutter) / 90);
    for (const [time] of ticks) paint.box("line", paint.x(time), 0, paint.x(time) + 1, height);
    for (const lane of this.lanes) {
      const top = AXIS + lane.top - scrollTop;
      if (top < height && top + lane.height > AXIS) this.#drawLane(paint, lane, top);
    }
    pen.fillStyle = colours.well;
    pen.fillRect(0, 0, width, AXIS - 2);
    for (const [time, label] of ticks) {
      if (paint.x(time) < width - 24) paint.text("muted", label, paint.x(time), AXIS / 2, "center");
    }
  }

  #ticks(most) {
    const power = 10 ** Math.floor(Math.log10(this.span / most));
    const step = power * ([1, 2, 5].find((times) => this.span / (times * power) <= most) ?? 10);
    const [unit, name] = this.left + this.span >= 2000 && step >= 1 ? [1000, "s"] : [1, "ms"];
    const ticks = [];
    for (let nth = Math.ceil(this.left / step); nth * step <= this.left + this.span; nth++) {
      ticks.push([nth * step, `${number((nth * step) / unit || 0)} ${name}`]);
    }
    return ticks;
  }

  #drawLane(paint, lane, top) {
    const { pen, x, box, text, gutter } = paint;
    const middle = top + 2 + TRACK / 2;
    text("text", `#${lane.connection}`, MARGIN, middle);
    if (gutter > 100) text("muted", `${number(lane.members.length)} req`, gutter - 12, middle, "right");
    box("blocked", x(lane.members[0].from), middle - 1, x(lane.end), 2);
    if (lane.close?.by === "server") box("text", x(lane.end) + 1, middle - 5, x(lane.end) + 3, 10);

    const frames = [];
    for (const exchange of lane.members) {
      const [left, y] = [x(exchange.from), top + 5 + exchange.track * TRACK];
      const right = Math.max(x(exchange.to), left + 1.5);
      if (right < 0 || left > paint.width) continue;
      pen.globalAlpha = exchange.shown ? 1 : 0.12;
      let time = exchange.from;
      box("transfer", left, y, right, TRACK - 6);
      for (let phase = 1; phase < PHASES.length; phase++) {
        box(PHASES[phase][1], x(time), y, x((time += exchange.phases[phase])), TRACK - 6);
      }
      if (right - left > 4) box("card", right - 1, y, right, TRACK - 6); // It parts it from the next.
      if (exchange.shown && tone(exchange) === "bad") frames.push(["bad", left, y, right]);
      if (exchange === this.chosen) frames.push(["text", left, y, right]);
    }
    pen.globalAlpha = 1;
    for (const [colour, left, y, right] of frames) {
      for (const edge of [y - 2, y + TRACK - 6]) box(colour, left - 2, edge, right + 1, 2);
      for (const edge of [left - 2, right - 1]) box(colour, edge, y, edge + 2, TRACK - 6);
    }
  }
}
