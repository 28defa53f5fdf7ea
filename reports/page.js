// Draws a `Page` of views.py, from the document's own data or from live.js.

// How many lines a list starts with, and how many more each click shows.
const FIRST_ITEMS = narrow.matches ? 3 : 50;
const MORE_ITEMS = narrow.matches ? 10 : 100;
// A chosen stream is scrolled to unless this much of it is in view.
const CHART_PIXELS = 300;

const packed = JSON.parse(find("#data").textContent);
const live = packed.length === 0;
let pages = [];
let page;

const asItem = ([stream, badge, tone, lines, incident, sketch]) => ({ stream, badge, tone, lines, incident, sketch });

async function unpack({ head, bulk }) {
  const text = atob(bulk);
  const bytes = new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
  const unzipped = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const { streams, ...rest } = await new Response(unzipped).json();
  for (const [name, items] of Object.entries(rest)) head[name].items = head[name].items.concat(items);
  return { ...head, streams };
}

function choose(stream, incident = null) {
  const zooms = address.zoomNames().filter((name) => name !== "zoom.timeline");
  address.set({ ...cleared(zooms), stream, incident }, true);
  const { top } = find("#chosen").getBoundingClientRect();
  if (top < 0 || top > innerHeight - CHART_PIXELS) find("#chosen").scrollIntoView();
}

function newItem({ stream, badge, tone, lines, incident }, current) {
  const made = button("item", element("span", "badge", badge), () => choose(stream, incident));
  // The incidents of a lone stream go by their time, which is their last line.
  const [name, ...details] = page.stream_count > 1 ? [streamTitle(stream), ...lines] : [...lines].reverse();
  made.append(element("span", "name", name), ...details.map((line) => element("span", "line", line)));
  made.key = JSON.stringify([stream, incident]);
  made.dataset.tone = tone;
  made.setAttribute("aria-current", stream === current && (incident === null || incident === address.get("incident")));
  return made;
}

function matching(items) {
  const wanted = (address.get("search") ?? "").toLowerCase();
  if (!wanted) return items;
  const title = ([stream]) => streamTitle(stream).toLowerCase();
  const found = items.filter((item) => title(item).includes(wanted));
  // An exact match goes first, or a short name could hide behind many longer ones.
  return found.sort((a, b) => (title(a) !== wanted) - (title(b) !== wanted));
}

function listNote({ items, matches }, found) {
  const partial = items.length < matches;
  if (!found.length) return partial ? `No name matches among the first ${whole(items.length)}.` : "No name matches.";
  return partial ? `The first ${whole(items.length)} of ${whole(matches)} are listed.` : "";
}

function drawList(section, listing, current) {
  section.hidden = !listing;
  if (!listing) return;
  if (!section.children.length) {
    section.append(element("h3"), element("p", "reading"), element("div", "items"));
    section.shown = FIRST_ITEMS;
  }
  const [title, reading, holder] = section.children;
  const found = matching(listing.items);
  const shown = found.slice(0, section.shown).map(asItem);
  write(title, listing.title);
  write(reading, listing.reading);
  const note = listNote(listing, found);
  if (!changed(holder, [shown, found.length, note, current, address.get("incident")])) return;
  const more = button("more", `Show more of ${whole(found.length)}`, () => {
    section.shown += MORE_ITEMS;
    draw();
  });
  const focused = holder.contains(document.activeElement) && document.activeElement.key;
  const last = shown.length < found.length ? more : element("p", "reading", note);
  holder.replaceChildren(...shown.map((item) => newItem(item, current)), last);
  if (focused) [...holder.children].find((item) => item.key === focused)?.focus({ preventScroll: true });
}

function sketchedView({ stream, badge, lines, sketch: [blank, rows = [], traces = [], spans = []] }) {
  const card = structuredClone(page.blanks[blank]);
  if (card.table) card.table.rows = rows;
  if (card.figure) {
    card.figure.data = traces.map(([x, y], i) => ({ ...card.figure.data[i], x, y }));
    card.figure.layout.spans = spans;
  }
  return { stream, facts: [], cards: [card], windows: [], note: [badge, ...lines].filter(Boolean).join(" · ") };
}

function chosenView() {
  const stream = address.get("stream");
  if (stream === null) return page.streams[0];
  const item = !live && page.ranking.items.find(([name]) => name === stream);
  const drawn = page.streams.find((view) => view.stream === stream);
  return drawn ?? (item ? sketchedView(asItem(item)) : undefined);
}

function drawStream(view) {
  const stream = view?.stream ?? address.get("stream");
  const unnamed = stream === null || (stream === "" && page.stream_count === 1);
  const absent = stream === null ? "" : "There is nothing from this stream.";
  write(find("#stream"), unnamed ? "" : streamTitle(stream));
  write(find("#stream-note"), view ? (view.note ?? "") : absent);
  drawFacts(find("#stream-facts"), view?.facts ?? []);
  // A lone stream's figures are the page's.
  const home = find(unnamed ? "#figures" : "#chosen .bar");
  if (find("#stream-facts").parentNode !== home) home.prepend(...home.querySelectorAll("h2"), find("#stream-facts"));
  drawCards(find("#stream-cards"), view?.cards ?? [], view?.windows);
}

function drawHeadline() {
  const [words, tone] = page.verdict;
  write(find("#verdict"), words);
  // Good news is no news while the page is not live.
  find("#headline").dataset.tone = live && tone === "good" && feed.status.tone !== "good" ? "plain" : tone;
  drawFacts(find("#facts"), [...page.facts, ...feed.status.facts]);
}

function draw() {
  if (!live) page = pages[Number(address.get("tab"))] ?? pages[0];
  const search = address.get("search") ?? "";
  if (find("#search").value !== search) find("#search").value = search;
  if (!page) return;
  if (live) {
    write(find("h1"), page.title);
    document.title = `${page.title} · Densiflow`;
  }
  pages.forEach((one, tab) => find("#tabs").children[tab].setAttribute("aria-current", one === page));
  write(find("#kind"), `Densiflow · ${page.kind} · times in UTC`);
  drawHeadline();
  const view = chosenView();
  const several = page.stream_count > 1;
  const incidents = matching(page.incidents?.items ?? []).length ? page.incidents : null;
  find("nav").hidden = !several && !incidents;
  find("#search").hidden = !several;
  find("#incidents").classList.toggle("alone", !several);
  drawList(find("#incidents"), incidents, view?.stream);
  drawList(find("#ranking"), several ? page.ranking : null, view?.stream);
  drawCards(find("#overview"), page.overview);
  // Until the answer about a newly chosen stream comes, the last one stays in place.
  if (view || !live || feed.answered === address.get("stream")) drawStream(view);
  drawCards(find("#footer"), page.footer);
  drawFacts(find("#notes"), page.notes);
  find("#summary").hidden = !page.notes.length;
}

async function openReport() {
  pages = await Promise.all(packed.map(unpack));
  const newTab = ({ title }, tab) => button("", title, () => (location.hash = `tab=${tab}`));
  find("#tabs").append(...pages.map(newTab));
  find("#tabs").hidden = pages.length < 2;
  draw();
}

find("#search").addEventListener("input", ({ target }) => address.set({ search: target.value || null }));
addEventListener("hashchange", draw);
narrow.addEventListener("change", draw);
if (live) follow();
else openReport();
