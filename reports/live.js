// Asks `densiflow watch` for the page again and again, and says whether what it shows is live.

const REFRESH_MS = 2000;
const ANSWER_MS = 8000;
const CONNECTING = { name: "Connecting", tone: "plain", warnings: [], facts: [] };
const NO_ANSWER = {
  name: "No answer from watch",
  tone: "bad",
  warnings: ["densiflow watch has stopped or hangs, so the figures below are old. The page keeps trying."],
  facts: [],
};

const feed = {
  status: CONNECTING,
  paused: false,
  // The stream that the page on show was asked about.
  answered: null,
  timer: null,
  requests: 0,
};

function showStatus(status) {
  feed.status = status;
  write(find("#state"), status.name);
  write(find("#warnings"), status.warnings.join("\n"));
  find("#state").dataset.tone = status.tone;
  find("#warnings").dataset.tone = status.tone === "good" ? "warning" : status.tone;
  if (page) drawHeadline();
}

async function ask() {
  const query = new URLSearchParams({ search: address.get("search") ?? "" });
  if (address.get("stream") !== null) query.set("stream", address.get("stream"));
  const waiting = new AbortController();
  setTimeout(() => waiting.abort(), ANSWER_MS);
  try {
    const response = await fetch(`page.json?${query}`, { signal: waiting.signal });
    return await response.json();
  } catch {
    return { status: NO_ANSWER, page: null };
  }
}

async function refresh() {
  clearTimeout(feed.timer);
  const request = ++feed.requests;
  const fresh = await ask();
  if (request !== feed.requests) return;
  if (feed.paused) return page && fresh.page && addToHeld(fresh.page);
  if (!document.hidden) feed.timer = setTimeout(refresh, REFRESH_MS);
  showStatus(fresh.status);
  // A redraw in the middle of a drag or a click would break it off.
  if (fresh.page && !(page && find(".dragcover, .item:active"))) take(fresh.page);
}

function take(fresh) {
  const job = `${fresh.kind}/${fresh.title}`;
  if ((address.get("job") ?? job) !== job) {
    page = null;
    return address.set({ ...cleared([...address.all().keys()]), job });
  }
  page = fresh;
  feed.answered = address.get("stream");
  // The first stream shown stays, even when another overtakes it.
  const stream = feed.answered ?? page.streams[0]?.stream ?? null;
  if (job !== address.get("job") || stream !== feed.answered) address.set({ job, stream });
  draw();
}

// What was on the page at the pause stays as it was. Only what it lacked is added.
function addToHeld(fresh) {
  const lacking = (held, name) => (one) => !held.some((other) => name(other) === name(one));
  const { ranking, streams } = page;
  ranking.items.push(...fresh.ranking.items.filter(lacking(ranking.items, ([stream]) => stream)));
  const late = fresh.streams.filter(lacking(streams, (view) => view.stream));
  streams.push(...late.map((view) => ({ ...view, note: "This stream was read after the pause." })));
  draw();
}

function togglePause() {
  feed.paused = !feed.paused;
  write(find("#pause"), feed.paused ? "Resume" : "Pause");
  if (!feed.paused) return reconnect();
  clearTimeout(feed.timer);
  feed.requests++;
  const since = new Date().toISOString().slice(11, 19);
  showStatus({ ...feed.status, name: "Paused", tone: "plain", warnings: [`Held since ${since} UTC.`] });
}

function reconnect() {
  showStatus(CONNECTING);
  refresh();
}

function follow() {
  const question = () => JSON.stringify([address.get("stream"), address.get("search"), address.get("job")]);
  let asked = question();
  addEventListener("hashchange", () => {
    if (asked !== (asked = question())) refresh();
  });
  // A hidden tab asks for nothing, so what it shows on its return is old.
  document.addEventListener("visibilitychange", () => feed.paused || reconnect());
  find("#pause").addEventListener("click", togglePause);
  find("#live").hidden = false;
  reconnect();
}
