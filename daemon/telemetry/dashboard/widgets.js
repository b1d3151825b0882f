// The pieces that both pages are made of.

import { node } from "./dom.js";
import { NOTHING, clock, exact, hex } from "./format.js";
import { failures, sum } from "./model.js";

export const quiet = (text) => node("span", { class: "quiet" }, text);
export const heading = (title, note) => node("h2", {}, title, note && quiet(note));
export const card = (title, note, ...body) => node("section", {}, heading(title, note), body);
export const tile = (title, value, note, tone) =>
  node("section", {}, quiet(title), node("b", { class: tone }, value), quiet(note));
export const facts = (pairs) =>
  node("dl", {}, pairs.map(([name, value]) => [node("dt", {}, name), node("dd", {}, value)]));
export const qpLink = (device, number) => node("a", { href: `#qp/${device}/${number}` }, hex(number));

export function stateOf(qp) {
  const tone = qp.state.endsWith("ERROR") ? "bad" : qp.state === "RTS" && !qp.paused && "good";
  return node("span", { class: tone }, qp.state, qp.paused && ", paused");
}

export function peerOf(qp) {
  if (!qp.peerAddress) return quiet(NOTHING);
  const local = qp.peerDevice && qp.peerQp;
  return node("span", { title: qp.peerAddress }, qp.peerLabel ?? qp.peerAddress, " ",
    local ? qpLink(qp.peerDevice, qp.peerQp) : qp.peerQp > 0 && hex(qp.peerQp));
}

// The mark is the most that it has held.
export function fillBar({ depth, occupancy, highWater }) {
  if (!depth) return quiet(NOTHING);
  const share = occupancy / depth;
  return [
    node("svg", { class: "bar", viewBox: "0 0 64 9", role: "img" },
      node("title", {}, `${occupancy} of ${depth} entries; at most ${highWater}`),
      node("rect", { class: share >= 0.9 ? "used high" : "used", width: 64 * share, height: 9 }),
      highWater > 0 && node("rect", { class: "peak", x: (62.5 * highWater) / depth, width: 1.5, height: 9 })),
    node("span", { class: "fill" }, exact(occupancy), quiet(`/${exact(depth)}`)),
  ];
}

// A column has a `title`, the `value` that it is sorted by, and optionally a `cell` and a `style`.
export const textColumn = (title, value, cell, style) => ({ title, value, cell, style });
export const numberColumn = (title, value, format = exact) =>
  ({ title, value, cell: (row) => format(value(row)), style: "number", largestFirst: true });
export const troubleColumn = (title, value, tone) =>
  numberColumn(title, value, (n) => node("span", { class: n ? tone : "quiet" }, exact(n)));
export const fillColumn = (title, fillOf) => ({
  title,
  value: (row) => fillOf(row).occupancy / (fillOf(row).depth || 1),
  cell: (row) => fillBar(fillOf(row)),
  largestFirst: true,
});

const sorting = new Map(); // By table: the column, and whether its order is reversed.

// For a click on a heading's button.
export function sortBy({ table, column }) {
  const old = sorting.get(table);
  sorting.set(table, { column, reversed: old?.column === column && !old.reversed });
}

export function table(id, columns, rows, ifEmpty) {
  if (rows.length === 0) return node("p", { id, class: "quiet" }, ifEmpty);
  const by = columns.find(({ title }) => title === sorting.get(id)?.column);
  const descending = by && Boolean(by.largestFirst) !== sorting.get(id).reversed;
  if (by) {
    const compare = (a, b) => (typeof a === "string" ? a.localeCompare(b) : a - b);
    rows = [...rows].sort((a, b) => (descending ? -1 : 1) * compare(by.value(a), by.value(b)));
  }
  const head = (column) =>
    node("th", { class: column.style, "aria-sort": column === by && (descending ? "descending" : "ascending") },
      node("button", { "data-table": id, "data-column": column.title }, column.title));
  const line = (row) =>
    node("tr", {}, columns.map(({ value, cell, style }) => node("td", { class: style }, (cell ?? value)(row))));
  return node("div", { id, class: "scroll" },
    node("table", {}, node("thead", {}, node("tr", {}, columns.map(head))), node("tbody", {}, rows.map(line))));
}

export const DEVICE = textColumn("Device", (queue) => queue.device.label);
export const PROGRAM = textColumn("Program", (row) => row.program, null, "name");

export const cqTable = (cqs) =>
  table("cqs", [
    DEVICE,
    textColumn("CQ", (cq) => cq.number),
    PROGRAM,
    fillColumn("Unpolled", (cq) => cq.fill),
    numberColumn("High water", (cq) => cq.fill.highWater),
    numberColumn("Completions", (cq) => sum(Object.values(cq.completions))),
    troubleColumn("Failed", (cq) => failures(cq.completions), "bad"),
    textColumn("State", (cq) => Number(cq.overrun), (cq) =>
      cq.overrun ? node("span", { class: "bad" }, "overrun") : quiet("ok")),
  ], cqs, "No program has a CQ.");

export const errorsCard = (errors) =>
  card("Recent errors", errors.length > 0 && "vrnic qp show adds keys and addresses", table("errors", [
    textColumn("Time", (error) => Number(error.timeNs), (error) => clock(error.timeNs / 1e6)),
    PROGRAM,
    textColumn("Where", (error) => error.device, (error) =>
      [error.device, " ", error.qp > 0 && qpLink(error.deviceId, error.qp)]),
    textColumn("Outcome", (error) => error.status, (error) =>
      error.kind === "KIND_DROP"
        ? node("span", { class: "warning" }, "dropped")
        : node("span", { class: "bad" }, error.status || "QP failed")),
    textColumn("Explanation", (error) => error.summary, (error) =>
      [error.summary, error.count > 1 && quiet(` ×${exact(error.count)}`)], "prose"),
  ], errors, "Nothing has gone wrong."));
