// The parts that the page is made of. Text enters the document only as text nodes, never as markup.
"use strict";

const narrow = matchMedia("(max-width: 900px)");
const find = (selector) => document.querySelector(selector);
const whole = (count) => count.toLocaleString("en");
const streamTitle = (name) => name || "(no key)";

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function button(className, label, onClick) {
  const made = element("button", className, label);
  made.addEventListener("click", onClick);
  return made;
}

// What has not changed is left alone, so that a refresh keeps selected text and the focus.
function changed(node, content) {
  const now = JSON.stringify(content);
  const differs = node.drawn !== now;
  node.drawn = now;
  return differs;
}

function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function drawFacts(list, facts) {
  if (!changed(list, facts)) return;
  const pair = ([label, text]) => element("div", "", element("dt", "", label), element("dd", "", text));
  list.replaceChildren(...facts.map(pair));
}

function newTable({ columns, rows, figures }) {
  const cell = (tag) => (text, j) => {
    const made = element(tag, figures.includes(j) ? "figure" : "", text);
    made.dataset.column = columns[j];
    made.classList.toggle("short", tag === "td" && text.length <= 20);
    return made;
  };
  const lines = [columns.map(cell("th")), ...rows.map((row) => row.map(cell("td")))];
  return element("table", columns.length > 2 ? "many" : "", ...lines.map((cells) => element("tr", "", ...cells)));
}

// All that the user has chosen is kept in the address, so a reload, a link and Back all work.
const address = {
  all: () => new URLSearchParams(location.hash.slice(1)),
  get: (name) => address.all().get(name),
  zoomNames: () => [...address.all().keys()].filter((name) => name.startsWith("zoom.")),

  // Null removes a name. Only a `step` adds to the browser's history.
  set(changes, step = false) {
    const next = address.all();
    for (const [name, value] of Object.entries(changes)) {
      if (value === null) next.delete(name);
      else next.set(name, value);
    }
    if (step) location.hash = next;
    else location.replace(`#${next}`);
  },
};

const cleared = (names) => Object.fromEntries(names.map((name) => [name, null]));
