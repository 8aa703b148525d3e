// Draws the lanes and lists the events of timeline.py. Names only ever become text, never markup.
(async () => {
  const ROW = 17, GAP = 5, AXIS = 22, GUTTER = 150, LETTER = 6.7, LISTED = 200, SHORTEST_VIEW = 100;
  const canvas = byId("lanes"), pen = canvas.getContext("2d");
  const packed = Uint8Array.from(atob(byId("timeline-data").textContent), (letter) => letter.charCodeAt(0));
  const {length, lanes, events, texts} = await new Response(
    new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();

  // A row holds the bars of one lane at one depth. They do not overlap, so their ends are in order too.
  const rows = [];
  let height = AXIS;
  for (const lane of lanes) {
    const own = [[]];
    for (let at = 0; at < lane.bars.length; at += 5) {
      const [start, duration, depth, name, kind] = lane.bars.slice(at, at + 5);
      (own[depth] ??= []).push({start, end: start + duration, name: texts[name], kind: texts[kind]});
    }
    lane.top = height;
    own.forEach((bars, depth) => rows.push({lane, bars, top: height + depth * ROW}));
    height += own.length * ROW + GAP;
  }

  let from = 0, to = length, dragged = null;
  const pixels = () => canvas.clientWidth - GUTTER;
  const xOf = (time) => GUTTER + (time - from) / (to - from) * pixels();
  const timeAt = (x) => from + Math.min(Math.max((x - GUTTER) / pixels(), 0), 1) * (to - from);
  const span = (time) => time < 1e6 ? `${+(time / 1e3).toFixed(3)} µs` : `${+(time / 1e6).toFixed(3)} ms`;

  function firstIndex(count, isPast) {
    let low = 0;
    for (let high = count; low < high;) {
      const middle = (low + high) >> 1;
      if (isPast(middle)) high = middle; else low = middle + 1;
    }
    return low;
  }

  const COLOURS = {
    running: "#6cc070", runnable: "#f2c14e", sleeping: "#d9dde3", "I/O wait": "#f08a5d",
    interrupt: "#e06c75", "soft interrupt": "#eaa0a6", "page fault": "#9b59b6",
  };
  const colourOf = (bar) => bar.colour ??= COLOURS[bar.kind] ??
    (bar.kind === "thread" ? `hsl(${360 * shadeOf(bar.name)} 55% 72%)` : `hsl(${195 + 45 * shadeOf(bar.name)} 70% 76%)`);

  function drawAxis(ink) {
    const rough = (to - from) / (pixels() / 130), unit = 10 ** Math.floor(Math.log10(rough));
    const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
    for (let tick = Math.ceil(from / step); tick * step <= to; tick++) {
      pen.fillStyle = "#8884";
      pen.fillRect(xOf(tick * step), 0, 1, height);
      pen.fillStyle = ink;
      pen.fillText(`${+(tick * step / 1e6).toFixed(6)} ms`, xOf(tick * step) + 3, 13);
    }
  }

  function drawRow({bars, top}) {
    let covered = -1;
    for (let at = firstIndex(bars.length, (n) => bars[n].end >= from); bars[at]?.start <= to; at++) {
      const left = Math.max(GUTTER, xOf(bars[at].start)), width = Math.min(xOf(bars[at].end), xOf(to)) - left;
      if (left + width <= covered) continue;
      covered = left + Math.max(1, width);
      pen.fillStyle = colourOf(bars[at]);
      pen.fillRect(left, top, width > 3 ? width - 0.5 : Math.max(1, width), ROW - 1);
      pen.fillStyle = "#111";
      const {name} = bars[at], room = Math.floor((width - 6) / LETTER);
      if (room >= Math.min(name.length, 6)) pen.fillText(room < name.length ? `${name.slice(0, room - 1)}…` : name, left + 3, top + 12);
    }
  }

  function draw() {
    const scale = devicePixelRatio, ink = getComputedStyle(canvas).color;
    canvas.style.height = `${height}px`;
    Object.assign(canvas, {width: canvas.clientWidth * scale, height: height * scale});
    pen.scale(scale, scale);
    pen.font = "11px monospace";
    drawAxis(ink);
    for (const lane of lanes) pen.fillText(lane.name.slice(0, 22), 0, lane.top + 12);
    rows.forEach(drawRow);
    pen.fillStyle = "#48f4";
    if (dragged) pen.fillRect(dragged.start, 0, dragged.end - dragged.start, height);
    byId("range").textContent = `${span(to - from)} of ${span(length)}`;
  }

  function list() {
    if (!byId("events")) return;
    const words = byId("filter").value.split(/\s+/).filter(Boolean), count = events.length / 5;
    // Each text is tested once, however many events have it.
    const hits = words.map((word) => texts.map(textMatcher(word)));
    const body = document.createElement("tbody");
    let matching = 0;
    for (let at = 5 * firstIndex(count, (n) => events[5 * n] >= from); events[at] <= to; at += 5) {
      if (!hits.every((hit) => hit[events[at + 2]] || hit[events[at + 3]] || hit[events[at + 4]])) continue;
      if (++matching > LISTED) continue;
      const row = body.insertRow(), [time, cpu, ...rest] = events.slice(at, at + 5);
      for (const cell of [(time / 1e6).toFixed(3), cpu]) Object.assign(row.insertCell(), {textContent: cell, className: "number"});
      for (const text of rest) row.insertCell().textContent = texts[text];
    }
    byId("events").tBodies[0].replaceWith(body);
    byId("listed").textContent = `${matching.toLocaleString("en")} of ${count.toLocaleString("en")} events` +
      (matching > LISTED ? `, of which these are the first ${LISTED}` : "");
  }

  function show(start, end) {
    const width = Math.min(length, Math.max(SHORTEST_VIEW, end - start));
    from = Math.min(Math.max(0, start), length - width);
    to = from + width;
    draw();
    list();
  }
  const zoomBy = (factor, at = (from + to) / 2) => show(at - (at - from) * factor, at + (to - at) * factor);
  const panBy = (part) => show(from + part * (to - from), to + part * (to - from));

  function describeAt(x, y) {
    const row = rows.find(({top}) => y >= top && y < top + ROW), slack = (to - from) / pixels(), time = timeAt(x);
    const near = (margin) => row.bars[firstIndex(row.bars.length, (n) => row.bars[n].end >= time - margin)];
    const bar = row && x >= GUTTER && [0, slack].map(near).find((found, wide) => found?.start <= time + wide * slack);
    if (bar) byId("bar").textContent = `${row.lane.name}: ${bar.name}, ${span(bar.end - bar.start)} from ${span(bar.start)}`;
  }

  canvas.addEventListener("pointerdown", ({offsetX, pointerId}) => {
    dragged = {start: offsetX, end: offsetX};
    canvas.setPointerCapture(pointerId);
  });
  canvas.addEventListener("pointermove", ({offsetX, offsetY}) => {
    if (!dragged) return describeAt(offsetX, offsetY);
    dragged.end = offsetX;
    draw();
  });
  canvas.addEventListener("pointerup", () => {
    const ends = dragged ? [dragged.start, dragged.end].sort((a, b) => a - b) : [0, 0];
    dragged = null;
    if (ends[1] - ends[0] > 3) show(...ends.map(timeAt)); else draw();
  });
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoomBy(Math.exp(event.deltaY / 300), timeAt(event.offsetX));
  }, {passive: false});
  const actions = {
    "zoom-in": () => zoomBy(0.5), "zoom-out": () => zoomBy(2), earlier: () => panBy(-0.25), later: () => panBy(0.25),
    whole: () => show(0, length),
  };
  for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
  const keys = {w: "zoom-in", s: "zoom-out", a: "earlier", d: "later", Escape: "whole"};
  canvas.addEventListener("keydown", ({key}) => actions[keys[key]]?.());
  byId("filter")?.addEventListener("input", list);
  addEventListener("resize", draw);
  show(0, length);
})();
