// Asks the daemon once a second, and shows the page that the address names.

import { TimeChart } from "./charts.js";
import { show } from "./dom.js";
import { bytes, duration } from "./format.js";
import { build } from "./model.js";
import { overview } from "./overview.js";
import { qpPage } from "./qp_page.js";
import { sortBy } from "./widgets.js";

const PERIOD_MS = 1000;
const PATIENCE_MS = 8000;

const element = (id) => document.getElementById(id);
const charts = {
  throughput: new TimeChart(element("throughput"), (value) => `${bytes(value)}/s`),
  latency: new TimeChart(element("latency"), duration, { logarithmic: true }),
};

let page;
let model;

function draw() {
  const view = page.view(model);
  element("title").textContent = view.title;
  show(element("tiles"), view.tiles);
  show(element("beside-charts"), view.besideCharts);
  show(element("details"), view.details);
  return view;
}

function setTrouble(trouble) {
  element("status").textContent = trouble ?? "live";
  element("status").className = trouble ? "bad" : "good";
  document.querySelector("main").classList.toggle("stale", Boolean(trouble));
}

// Returns the data, or a sentence.
async function ask(query) {
  try {
    const response = await fetch(`data${query}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
    return await (response.ok ? response.json() : response.text());
  } catch {
    return "vrnicd does not answer";
  }
}

function take(data) {
  if (typeof data === "string") {
    model = undefined; // It may be another daemon that answers next.
    return setTrouble(data);
  }
  const previous = model;
  model = build(data, previous);
  setTrouble(null);
  const view = draw();
  for (const [name, chart] of Object.entries(charts)) {
    if (previous && view[name]) chart.add(model.timeSeconds, view[name]);
  }
}

// Goes on until another page is opened.
async function follow() {
  const match = location.hash.match(/^#qp\/(\d{1,9})\/(\d{1,9})$/);
  const own = { ...(match ? qpPage(Number(match[1]), Number(match[2])) : overview) };
  [page, model] = [own, undefined];
  for (const chart of Object.values(charts)) chart.clear();
  while (page === own) {
    const data = await ask(own.query);
    if (page === own) take(data);
    await new Promise((resolve) => setTimeout(resolve, PERIOD_MS));
  }
}

addEventListener("hashchange", follow);
addEventListener("click", ({ target }) => {
  if (!target.dataset?.column) return;
  sortBy(target.dataset);
  if (model) draw();
});
follow();
