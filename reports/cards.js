// Draws the cards of views.py, and the figures that charts.py describes.

const PLOTLY_CONFIG = { displayModeBar: false, doubleClick: false, showTips: false, showAxisDragHandles: false };
const SHADE = { fillcolor: "rgba(209,53,43,0.13)", line: { color: "rgba(209,53,43,0.3)", width: 1 } };
// The room around the points of a fitted axis, as a share of their range.
const MARGIN = 0.07;
const BAND_REACH = 0.4;
const touched = matchMedia("(pointer: coarse)").matches;

// From the data's units to Plotly's, and back.
function converter({ type, scale }) {
  if (type === "date") {
    // As text: Plotly would move milliseconds into the browser's time zone.
    const filled = (text) => text + "0000-01-01 00:00:00".slice(text.length);
    return {
      place: (ms) => new Date(ms).toJSON()?.slice(0, -1),
      value: (text) => Date.parse(`${filled(text).replace(" ", "T")}Z`),
    };
  }
  if (!scale) return { place: (value) => value, value: (place) => place };
  return {
    place: (value) => Math.asinh((value - scale.centre) / scale.unit),
    value: (place) => scale.centre + scale.unit * Math.sinh(place),
  };
}

// A zoom is kept in the data's units, so it outlasts any change of the figure or its scale.
function zoomOf(axis, windows) {
  const range = address.get(`zoom.${axis.zoom}`)?.split(",").map(Number);
  if (range?.length === 2 && range.every(Number.isFinite)) return range;
  return windows.find(([incident, zoom]) => incident === address.get("incident") && zoom === axis.zoom)?.[2];
}

function heightsInView(traces, [left, right] = [-Infinity, Infinity]) {
  let [low, high] = [Infinity, -Infinity];
  for (const { x, y } of traces) {
    y.forEach((height, i) => {
      if (height === null || x[i] < left || x[i] > right) return;
      [low, high] = [Math.min(low, height), Math.max(high, height)];
    });
  }
  return low < high ? [low, high] : undefined;
}

// What was expected counts only near the values, so that one wide moment does not flatten them.
function fittedRange(traces, across) {
  const all = heightsInView(traces, across);
  const [low, high] = heightsInView(traces.filter(({ meta }) => meta !== "band" && meta !== "expected"), across) ?? [];
  if (low === undefined) return all;
  const reach = BAND_REACH * (high - low);
  return [Math.max(all[0], low - reach, low < 0 ? -Infinity : 0), Math.min(all[1], high + reach)];
}

function placeAxis(axis, letter, traces) {
  const { place } = converter(axis);
  for (const trace of traces) {
    trace[letter] &&= trace[letter].map((value) => (value === null ? null : place(value)));
  }
  axis.range &&= axis.range.map(place);
  if (axis.fit && axis.range) {
    const margin = MARGIN * (axis.range[1] - axis.range[0]);
    axis.range = [axis.range[0] - margin, axis.range[1] + margin];
  }
  if (axis.scale) {
    Object.assign(axis, { tickvals: axis.scale.ticks.map(place), ticktext: axis.scale.labels });
    axis.title.text = `${axis.title.text ?? ""} (compressed)`;
  }
  Object.assign(axis, { autorange: !axis.range, fixedrange: !axis.zoom });
}

function plot(section, figure, zooms) {
  const { data, layout } = structuredClone(figure);
  if (narrow.matches) Object.assign(layout, layout.narrow);
  const { xaxis, yaxis } = layout;
  xaxis.range = zooms[0] ?? xaxis.range;
  yaxis.range = zooms[1] ?? yaxis.range;
  if (yaxis.fit) {
    yaxis.range = fittedRange(data, xaxis.range);
    // A narrow range may hold none of a compressed axis's ticks.
    if (zooms[0]) delete yaxis.scale;
  }
  for (const trace of data) trace.customdata ??= trace.y;
  const across = converter(xaxis).place;
  const shade = ([x0, x1]) => ({ x0: across(x0), x1: across(x1), y0: 0, y1: 1, yref: "paper", type: "rect", layer: "below", ...SHADE });
  layout.shapes = [...(layout.shapes ?? []), ...(layout.spans ?? []).map(shade)];
  placeAxis(xaxis, "x", data);
  placeAxis(yaxis, "y", data);
  layout.width = section.body.clientWidth;
  layout.dragmode = canDrag(section) && "zoom";
  const first = !section.body.layout;
  Plotly.react(section.body, data, layout, PLOTLY_CONFIG);
  if (first) listen(section);
}

// On a touch screen a swipe scrolls the page, unless the chart's Zoom button is down.
const canDrag = (section) => !touched || section.zoom.getAttribute("aria-pressed") === "true";

function setDragging(section, on) {
  section.zoom.setAttribute("aria-pressed", on);
  Plotly.relayout(section.body, { dragmode: canDrag(section) && "zoom" });
}

function resetZoom({ body: { layout } }) {
  const names = [layout.xaxis.zoom, layout.yaxis.zoom].map((name) => `zoom.${name}`);
  address.set(cleared(layout.yaxis.fit ? [...names, "incident"] : names));
}

function listen(section) {
  const chart = section.body;
  chart.on("plotly_relayout", (change) => {
    for (const name of ["xaxis", "yaxis"].filter((name) => `${name}.range[0]` in change)) {
      const axis = chart.layout[name];
      section.zoom.setAttribute("aria-pressed", false);
      address.set({ [`zoom.${axis.zoom}`]: axis.range.map(converter(axis).value) });
    }
  });
  chart.on("plotly_doubleclick", () => resetZoom(section));
  chart.on("plotly_click", ({ points: [point] }) => {
    const link = point.data.links?.[point.pointNumber];
    if (link) choose(...link);
  });
  resizing.observe(chart);
}

const resizing = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const width = target.clientWidth;
    if (width && target.layout && target.layout.width !== width) Plotly.relayout(target, { width });
  }
});

function newCard(card) {
  const section = element("section", "card");
  const save = () => Plotly.downloadImage(section.body, { filename: card.title, scale: 2 });
  Object.assign(section, {
    legend: element("div", "legend"),
    reading: element("p", "reading"),
    body: element("div", card.figure ? "chart" : card.table ? "listing" : "cards"),
    zoom: button("", "Zoom", () => setDragging(section, !canDrag(section))),
    reset: button("reset", "Reset zoom", () => resetZoom(section)),
  });
  const zoomable = touched && card.figure?.layout.xaxis.zoom ? [section.zoom] : [];
  const tools = card.figure ? [section.reset, ...zoomable, button("save", "PNG", save)] : [];
  const head = element("div", "head", element("h3", "", card.title), section.legend);
  section.append(element("div", "top", head, element("div", "tools", ...tools)), section.reading, section.body);
  return section;
}

function newKey([name, colour]) {
  const key = element("span", "", name);
  key.style.setProperty("--colour", colour);
  return key;
}

function drawCard(section, card, windows) {
  write(section.reading, card.reading);
  section.dataset.tone = card.tone;
  if (changed(section.legend, card.legend)) section.legend.replaceChildren(...card.legend.map(newKey));
  if (card.figure) {
    const zooms = ["xaxis", "yaxis"].map((name) => zoomOf(card.figure.layout[name], windows));
    section.reset.hidden = !zooms.some(Boolean);
    if (changed(section.body, [card.figure, zooms, narrow.matches])) plot(section, card.figure, zooms);
  } else if (!card.table) drawCards(section.body, card.parts, windows);
  else if (changed(section.body, card.table)) section.body.replaceChildren(newTable(card.table));
}

function drawCards(holder, cards, windows = []) {
  const old = [...holder.children];
  const sections = cards.map((card) => {
    const key = JSON.stringify([card.title, !card.figure, !card.table]);
    const place = old.findIndex((section) => section.key === key);
    return place < 0 ? Object.assign(newCard(card), { key }) : old.splice(place, 1)[0];
  });
  for (const section of old) {
    for (const chart of section.querySelectorAll(".chart")) {
      resizing.unobserve(chart);
      Plotly.purge(chart);
    }
    section.remove();
  }
  sections.forEach((section, place) => {
    section.classList.toggle("wide", cards[place].wide);
    if (holder.children[place] !== section) holder.insertBefore(section, holder.children[place] ?? null);
  });
  sections.forEach((section, place) => drawCard(section, cards[place], windows));
}
