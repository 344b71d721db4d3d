"use strict";
// Draws a trace on a canvas, since a hundred thousand elements would stall the browser.

const spans = JSON.parse(document.getElementById("spans").textContent);
const canvas = document.getElementById("timeline");
const details = document.getElementById("details");
const lanesBy = document.getElementById("lanes");
const onlyCritical = document.getElementById("critical");

const LABELS = 170; // The width left of the lanes, in pixels.
const AXIS = 22;
const TALLEST_LANE = 18;
const TALLEST_CANVAS = 520;
const everySpan = [...spans.start.keys()].sort((a, b) => spans.start[a] - spans.start[b]);
const lastEnd = spans.end.reduce((a, b) => Math.max(a, b), spans.seconds) || 1;

let layout; // Each span's lane, and the first lane of each group.
let view; // The times and the lanes that are shown.
let litPlace = null;

const rankOf = (span) => spans.callers[spans.caller[span]][0];
const placeOf = (span) => spans.callers[spans.caller[span]][1];
const kindOf = (span) => spans.kinds[spans.kind[span]];
const nameOf = (span) => spans.names[spans.name[span]];
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

function scaled(value, units) {
  const [unit, scale] = units.find(([, least]) => value >= least) ?? units.at(-1);
  return `${Number((value / scale).toPrecision(3))} ${unit}`;
}
const seconds = (value) => scaled(value, [["s", 1], ["ms", 1e-3]]);
const bytes = (value) => scaled(value, [["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 1024], ["B", 1]]);

function labelOf(span) {
  const isWait = kindOf(span) === "sleep" || kindOf(span) === "compute";
  if (isWait) return kindOf(span);
  return lanesBy.value === "object" ? nameOf(span) : "requests";
}

// Spans of one group that overlap in time get a lane each.
function arrange() {
  const groups = new Map();
  for (const span of everySpan) {
    const key = `${rankOf(span)} ${labelOf(span)}`;
    if (!groups.has(key)) groups.set(key, { rank: rankOf(span), label: labelOf(span), members: [] });
    groups.get(key).members.push(span);
  }
  const ordered = [...groups.values()].sort((a, b) => a.rank - b.rank);
  const lane = new Int32Array(everySpan.length);
  let lanes = 0;
  for (const group of ordered) {
    const freeAt = [];
    for (const span of group.members) {
      let own = freeAt.findIndex((time) => time <= spans.start[span]);
      if (own < 0) own = freeAt.length;
      freeAt[own] = spans.end[span];
      lane[span] = lanes + own;
    }
    group.firstLane = lanes;
    group.lanes = freeAt.length;
    lanes += freeAt.length;
  }
  layout = { groups: ordered, lane, lanes: Math.max(lanes, 1) };
  canvas.style.height = `${AXIS + Math.min(layout.lanes * TALLEST_LANE, TALLEST_CANVAS)}px`;
  showAll();
}

function showAll() {
  view = { time: [0, lastEnd], lanes: [0, layout.lanes] };
  draw();
}

function geometry() {
  const width = canvas.clientWidth - LABELS;
  const perSecond = width / (view.time[1] - view.time[0]);
  const perLane = (canvas.clientHeight - AXIS) / (view.lanes[1] - view.lanes[0]);
  return {
    width, perSecond, perLane,
    x: (time) => LABELS + (time - view.time[0]) * perSecond,
    y: (lane) => AXIS + (lane - view.lanes[0]) * perLane,
  };
}

function isShown(span) {
  const lane = layout.lane[span];
  const isInTime = spans.end[span] >= view.time[0] && spans.start[span] <= view.time[1];
  return isInTime && lane + 1 > view.lanes[0] && lane < view.lanes[1];
}

function isLit(span) {
  if (onlyCritical.checked && !spans.critical[span]) return false;
  return litPlace === null || placeOf(span) === litPlace;
}

function draw() {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  const where = geometry();
  drawAxis(pen, where);
  drawLabels(pen, where);
  pen.beginPath();
  pen.rect(LABELS, AXIS, where.width, canvas.clientHeight);
  pen.clip();
  const shown = everySpan.filter(isShown);
  const lit = shown.filter(isLit);
  pen.globalAlpha = 0.15;
  drawSpans(pen, where, shown.filter((span) => !isLit(span)));
  pen.globalAlpha = 1;
  drawSpans(pen, where, lit);
  const counts = `${lit.length.toLocaleString("en")} of ${everySpan.length.toLocaleString("en")} lit`;
  document.getElementById("shown").textContent = `${counts}, ${seconds(view.time[1] - view.time[0])} shown`;
}

function drawAxis(pen, where) {
  const rough = 110 / where.perSecond;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((times) => times * power).find((each) => each >= rough);
  const digits = Math.max(0, -Math.floor(Math.log10(step)));
  for (let tick = Math.ceil(view.time[0] / step); tick * step <= view.time[1]; tick++) {
    pen.fillStyle = colour("rule");
    pen.fillRect(where.x(tick * step), 4, 1, canvas.clientHeight);
    pen.fillStyle = colour("quiet");
    pen.fillText(`${(tick * step).toFixed(digits)} s`, where.x(tick * step) + 4, 13);
  }
}

function drawLabels(pen, where) {
  const [rule, quiet] = [colour("rule"), colour("quiet")];
  let freeFrom = AXIS;
  for (const group of layout.groups) {
    const top = Math.max(where.y(group.firstLane), AXIS);
    const isOutside = where.y(group.firstLane + group.lanes) <= AXIS || top > canvas.clientHeight;
    if (isOutside || top < freeFrom) continue;
    const label = group.label.length > 19 ? `…${group.label.slice(-18)}` : group.label;
    pen.fillStyle = rule;
    pen.fillRect(0, top, canvas.clientWidth, 1);
    pen.fillStyle = quiet;
    pen.fillText(`rank ${group.rank} · ${label}`, 0, top + 12, LABELS - 6);
    freeFrom = top + 13;
  }
}

function drawSpans(pen, where, members) {
  const colours = spans.kinds.map(colour);
  const failure = colour("bad");
  const height = Math.max(where.perLane - (where.perLane > 4 ? 2 : 0), 1);
  for (const span of members) {
    const left = Math.max(where.x(spans.start[span]), 0);
    const whole = Math.min(where.x(spans.end[span]), canvas.clientWidth) - left;
    const width = Math.max(whole > 4 ? whole - 1 : whole, 1);
    const top = where.y(layout.lane[span]) + 1;
    pen.fillStyle = colours[spans.kind[span]];
    pen.fillRect(left, top, width, height);
    if (spans.status[span] >= 429) {
      pen.fillStyle = failure;
      pen.fillRect(left, top, width, Math.min(3, height));
    }
  }
}

function spanAt(x, y) {
  const where = geometry();
  const reach = Math.max(where.perLane / 2, 2);
  let nearest;
  let least = 3; // Pixels.
  for (const span of everySpan) {
    if (Math.abs(where.y(layout.lane[span] + 0.5) - y) > reach) continue;
    const distance = Math.max(where.x(spans.start[span]) - x, x - where.x(spans.end[span]), 0);
    if (distance < least) [nearest, least] = [span, distance];
  }
  return x >= LABELS && y >= AXIS ? nearest : undefined;
}

function describe(span) {
  const facts = [`${seconds(spans.end[span] - spans.start[span])}, from ${spans.start[span]} s`];
  if (spans.size[span]) facts.push(`${bytes(spans.size[span])} at offset ${spans.offset[span]}`);
  if (nameOf(span)) facts.push(spans.status[span] ? `status ${spans.status[span]}` : "abandoned");
  if (spans.attempt[span] > 1) facts.push(`attempt ${spans.attempt[span]}`);
  if (spans.critical[span]) facts.push("on the critical path");
  return `${kindOf(span)} ${nameOf(span)}\n${facts.join("; ")}\nrank ${rankOf(span)} ${placeOf(span)}`;
}

// A range of that width, from there or as near to it as fits between 0 and `most`.
function within(start, width, most) {
  const first = Math.min(Math.max(start, 0), most - width);
  return [first, first + width];
}

function zoomed([first, last], share, factor, least, most) {
  const width = Math.min(Math.max((last - first) * factor, Math.min(least, most)), most);
  return within(first + share * (last - first - width), width, most);
}

function moved([first, last], by, most) {
  return within(first + by, last - first, most);
}

canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  const factor = Math.exp((event.deltaY || event.deltaX) / 400);
  const height = canvas.clientHeight - AXIS;
  if (event.shiftKey) {
    const share = (event.offsetY - AXIS) / height;
    view.lanes = zoomed(view.lanes, share, factor, height / TALLEST_LANE, layout.lanes);
  } else {
    view.time = zoomed(view.time, (event.offsetX - LABELS) / geometry().width, factor, 1e-4, lastEnd);
  }
  draw();
}, { passive: false });

canvas.addEventListener("pointermove", (event) => {
  if (event.buttons) {
    const where = geometry();
    view.time = moved(view.time, -event.movementX / where.perSecond, lastEnd);
    view.lanes = moved(view.lanes, -event.movementY / where.perLane, layout.lanes);
    draw();
  }
  const span = event.buttons ? undefined : spanAt(event.offsetX, event.offsetY);
  details.hidden = span === undefined;
  if (details.hidden) return;
  details.textContent = describe(span);
  details.style.left = `${Math.max(Math.min(event.clientX + 12, innerWidth - 540), 0)}px`;
  details.style.top = `${event.clientY + 16}px`;
});
canvas.addEventListener("pointerleave", () => { details.hidden = true; });

for (const button of document.querySelectorAll(".finding")) {
  button.addEventListener("click", () => {
    const wasPressed = button.ariaPressed === "true";
    for (const each of document.querySelectorAll(".finding")) each.ariaPressed = "false";
    button.ariaPressed = String(!wasPressed);
    litPlace = wasPressed ? null : button.dataset.place;
    showAll();
    canvas.scrollIntoView({ block: "nearest" });
  });
}
lanesBy.addEventListener("change", arrange);
onlyCritical.addEventListener("change", draw);
document.getElementById("reset").addEventListener("click", showAll);
addEventListener("resize", draw);
arrange();
