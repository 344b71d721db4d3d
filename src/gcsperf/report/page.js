"use strict";

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
// Plotly reads a few HTML tags in its labels.
const text = (words) => words.replace(/->/g, "→").replace(/[&<>]/g, (c) => `&#${c.charCodeAt(0)};`);
const MOST_LABELS = 6;

function figure(holder, title, isSmall) {
  const frame = holder.appendChild(document.createElement("figure"));
  frame.classList.toggle("small", isSmall);
  frame.appendChild(document.createElement("figcaption")).textContent = title;
  return frame.appendChild(document.createElement("div"));
}

const named = (name) => ({ text: text(name), standoff: 6 });

function plot(element, traces, { xaxis, yaxis, ...layout }) {
  const axis = { gridcolor: colour("rule"), zeroline: false, automargin: true, fixedrange: true };
  Plotly.newPlot(element, traces, {
    height: 220,
    margin: { l: 8, r: 8, t: 18, b: 24 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { color: colour("quiet"), family: "system-ui, sans-serif", size: 11 },
    hoverlabel: { bgcolor: colour("card"), font: { color: colour("text") }, align: "left" },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    showlegend: false,
    xaxis: { ...axis, showgrid: false, ...xaxis },
    yaxis: { ...axis, rangemode: "tozero", ...yaxis },
    ...layout,
  }, { displayModeBar: false, responsive: true });
}

function history(element, runs, at, values, { name, band, usual, unit, marks = [] }) {
  const across = { xref: "paper", x0: 0, x1: 1, layer: "below" };
  const shapes = [];
  if (usual) {
    const [low, middle, high] = usual;
    const line = { color: colour("quiet"), width: 1, dash: "dash" };
    shapes.push({ ...across, type: "rect", y0: low, y1: high, fillcolor: colour("usual"), line: { width: 0 } });
    shapes.push({ ...across, type: "line", y0: middle, y1: middle, line });
  }
  const changed = runs.map((_, x) => x).filter((x) => x > at[0] && x <= at.at(-1) && runs[x].changes.length);
  for (const x of changed) {
    const line = { color: colour("second"), width: 1, dash: "dot" };
    shapes.push({ type: "line", yref: "paper", y0: 0, y1: 1, x0: x, x1: x, line, layer: "below" });
  }
  for (const x of marks) {
    const line = { color: colour("doubt"), width: 2 };
    shapes.push({ type: "line", yref: "paper", y0: 0, y1: 1, x0: x - 0.5, x1: x - 0.5, line, layer: "below" });
  }
  // Only the change beside the largest step is spelled out; the pointer shows the others.
  const step = (x) => Math.abs(values[at.indexOf(x)] - values[at.indexOf(x) - 1]) || 0;
  const annotations = changed.sort((a, b) => step(b) - step(a)).slice(0, 1).map((x) => {
    const [first, ...others] = runs[x].changes;
    const share = (x - at[0]) / (at.at(-1) - at[0]);
    return {
      x, y: 1, yref: "paper", yanchor: "bottom", showarrow: false, font: { color: colour("second") },
      xanchor: share > 0.7 ? "right" : share < 0.3 ? "left" : "center",
      text: text(first.length > 44 ? `…${first.slice(-43)}` : first) + (others.length ? ` +${others.length}` : ""),
    };
  });
  const edge = { x: at, mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  const traces = band ? [{ ...edge, y: band[0] }, { ...edge, y: band[1], fill: "tonexty", fillcolor: colour("band") }] : [];
  traces.push({
    x: at, y: values, mode: at.length > 60 ? "lines" : "lines+markers",
    line: { color: colour("first"), width: 1.5 }, marker: { size: 5 },
    text: at.map((x) => [runs[x].name, runs[x].date, runs[x].commit, ...runs[x].changes].filter(Boolean).map(text).join("<br>")),
    hovertemplate: `<b>%{y}${unit}</b><br>%{text}<extra></extra>`,
  });
  const { reds } = JSON.parse(element.closest(".row").dataset.chart);
  traces.push({
    name: "red", x: at, y: values.map((value, n) => (reds[n] ? value : null)), mode: "markers",
    marker: { symbol: "x", size: 9, color: colour("bad") }, hoverinfo: "skip",
  });
  const ticks = at.filter((_, n) => (at.length - 1 - n) % Math.ceil(at.length / MOST_LABELS) === 0);
  const isOneDay = runs[at[0]].date.slice(0, 10) === runs[at.at(-1)].date.slice(0, 10);
  const when = (x) => text(isOneDay ? runs[x].date.slice(11) : runs[x].date.slice(5, 10));
  const label = (x) => [runs[x].commit.slice(0, 7), when(x)].filter(Boolean).join("<br>");
  plot(element, traces, {
    shapes, annotations, hovermode: "x",
    xaxis: { title: named("run, by commit and date"), tickvals: ticks, ticktext: ticks.map(label) },
    yaxis: { title: named(name), ticksuffix: unit === " B" ? "B" : unit, exponentformat: unit === " B" ? "SI" : "none" },
  });
}

function drawRow(holder, chart, runs, isFirst) {
  const { at, baseline, ranks } = chart;
  const drawings = [];
  const add = (title, isSmall, draw) => drawings.push([figure(holder, title, isSmall), draw]);
  if (isFirst && chart.time.some(Boolean)) {
    add("Time", false, (element) =>
      history(element, runs, at, chart.time, { name: "measured time", band: [chart.low, chart.high], usual: baseline?.band, unit: " s", marks: chart.marks }));
  }
  if (isFirst && chart.requests.some(Boolean)) {
    const usual = baseline?.requests == null ? null : Array(3).fill(baseline.requests);
    add("Requests", false, (element) => history(element, runs, at, chart.requests, { name: "requests", usual, unit: "" }));
  }
  for (const { title, unit, values, marks, baseline: before } of chart.figures.filter((f) => f.is_first === isFirst)) {
    const usual = before == null ? null : Array(3).fill(before);
    add(title, false, (element) => history(element, runs, at, values, { name: title.toLowerCase(), usual, unit: text(unit), marks }));
  }
  if (isFirst && ranks[1].length) {
    const bars = (y, name, shade) => ({ type: "bar", y, name, marker: { color: colour(shade) } });
    add("Each rank's own time", true, (element) => plot(
      element,
      [bars(ranks[0], "before", "quiet"), bars(ranks[1], "now", "first")].filter((trace) => trace.y.length),
      { showlegend: true, xaxis: { title: named("rank"), dtick: Math.ceil(ranks[1].length / 8) }, yaxis: { title: named("time"), ticksuffix: " s" } },
    ));
  }
  // Drawn once all have their place, since Plotly measures it.
  for (const [element, draw] of drawings) draw(element);
}

const allRuns = JSON.parse(document.body.dataset.runs);

function draw(details) {
  const holder = details.querySelector(".charts");
  if (!window.Plotly || !details.open || holder.children.length) return;
  const { chart, setup } = details.closest(".row").dataset;
  drawRow(holder, JSON.parse(chart), allRuns[setup], details.matches(".row"));
}

const withCharts = document.querySelectorAll(".row, .rest");
for (const details of withCharts) {
  details.addEventListener("toggle", () => draw(details));
  draw(details);
}
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const details of withCharts) {
    details.querySelector(".charts").replaceChildren();
    draw(details);
  }
});

// The filter leaves only the rows that have all its words, and their headings.
document.querySelector("input").addEventListener("input", ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/).filter(Boolean);
  const isFiltered = words.length > 0;
  const rows = [...document.querySelectorAll(".row")];
  for (const row of rows) {
    const line = row.querySelector(".line").textContent.toLowerCase();
    row.hidden = !words.every((word) => line.includes(word));
  }
  for (const extra of document.querySelectorAll(".extra")) extra.hidden = isFiltered;
  for (const card of document.querySelectorAll(".compared")) {
    for (const bars of card.querySelectorAll(".bars")) {
      const line = `${card.querySelector("h3").textContent} ${bars.textContent}`.toLowerCase();
      bars.hidden = !words.every((word) => line.includes(word));
    }
    card.hidden = !card.querySelector(".bars:not([hidden])");
    card.open ||= isFiltered;
  }
  for (const section of document.querySelectorAll("section")) {
    section.hidden = isFiltered && !section.querySelector(".row:not([hidden]), .compared:not([hidden])");
  }
  const shown = rows.filter((row) => !row.hidden).length;
  document.querySelector("output").value = isFiltered ? `${shown} of ${rows.length} rows match` : "";
});
