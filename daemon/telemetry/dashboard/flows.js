// Who talks to whom: programs on their devices, joined by their QPs. Bytes flow mostly rightwards.

import { node } from "./dom.js";
import { byteRate, several } from "./format.js";
import { heading } from "./widgets.js";

const MOST_FLOWS = 6;
const WIDTH = 470;
const HEIGHT = 205;
const BOX = { width: 150, height: 36, gap: 5 };

const endOf = (qp) => ({
  key: `${qp.device.id} ${qp.client}`,
  name: qp.program,
  place: `${qp.device.label} · client ${qp.client}`,
});

function farEndOf(qp) {
  if (qp.peer) return endOf(qp.peer);
  if (qp.type === "UD") return { key: "datagrams", name: "any address", place: "datagrams" };
  const place = qp.peerLabel ?? "outside this daemon";
  return { key: `${qp.peerDevice} at ${qp.peerAddress}`, name: qp.peerAddress, place };
}

function flowsOf(model) {
  const flows = new Map();
  const counted = new Set();
  for (const qp of model.qps.values()) {
    if (counted.has(qp) || (qp.type === "UD" ? qp.traffic.sentMessages === "0" : !qp.peerAddress)) {
      continue;
    }
    counted.add(qp.peer);
    const [near, far] = [endOf(qp), farEndOf(qp)];
    const key = [near.key, far.key].sort().join();
    if (!flows.has(key)) flows.set(key, { from: near, to: far, rate: 0, qps: 0, out: 0, back: 0 });
    const flow = flows.get(key);
    const forwards = flow.from.key === near.key;
    flow.qps++;
    flow.rate += qp.sending + (qp.type === "UD" || qp.peer === qp ? 0 : qp.receiving);
    flow[forwards ? "out" : "back"] += Number(qp.traffic.sentBytes);
    flow[forwards ? "back" : "out"] += qp.type === "UD" ? 0 : Number(qp.traffic.receivedBytes);
    flow.failed ||= qp.state === "ERROR" || qp.peer?.state === "ERROR";
  }
  // The margin keeps a ping-pong from changing sides.
  return [...flows.values()].map((flow) =>
    flow.back > 2 * flow.out ? { ...flow, from: flow.to, to: flow.from } : flow);
}

function box(end, x, y) {
  const cut = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
  return node("g", { transform: `translate(${x} ${y - BOX.height / 2})` },
    node("title", {}, `${end.name}, ${end.place}`),
    node("rect", { width: BOX.width, height: BOX.height, rx: 5 }),
    node("text", { x: 8, y: 15 }, cut(end.name, 19)),
    node("text", { x: 8, y: 29, class: "quiet" }, cut(end.place, 24)));
}

function diagram(flows) {
  const sides = ["from", "to"].map((side) => new Map(flows.map((flow) => [flow[side].key, flow[side]])));
  const height = Math.max(HEIGHT, ...sides.map((side) => side.size * (BOX.height + BOX.gap)));
  const yOf = (side, end) => (([...side.keys()].indexOf(end.key) + 0.5) * height) / side.size;
  const fastest = Math.max(...flows.map((flow) => flow.rate), 1);
  const [left, middle, right] = [BOX.width + 1, WIDTH / 2, WIDTH - BOX.width - 1];
  const lines = flows.map((flow) => ({ ...flow, y1: yOf(sides[0], flow.from), y2: yOf(sides[1], flow.to) }));
  return node("svg", { class: "flows", viewBox: `0 0 ${WIDTH} ${height}`, role: "img" },
    lines.map(({ y1, y2, rate, failed }) => node("path", {
      d: `M${left} ${y1}C${middle} ${y1} ${middle} ${y2} ${right} ${y2}`,
      class: failed ? "failed" : !rate && "idle",
      "stroke-width": 1.5 + 8 * Math.sqrt(rate / fastest),
    })),
    lines.map(({ y1, y2, rate, qps, failed }) =>
      node("text", { class: "rate", x: middle, y: (y1 + y2) / 2 - 9 },
        rate ? byteRate(rate) : failed ? "failed" : "idle", qps > 1 && ` · ${several(qps, "QP")}`)),
    sides.map((side, i) => [...side.values()].map((end) => box(end, i ? right : 1, yOf(side, end)))));
}

export function flowsPanel(model) {
  const all = flowsOf(model);
  const busiest = new Set([...all].sort((a, b) => b.rate - a.rate).slice(0, MOST_FLOWS));
  return [
    heading("Who talks to whom", all.length > MOST_FLOWS && `the busiest ${MOST_FLOWS} of ${all.length}`),
    all.length > 0
      ? diagram(all.filter((flow) => busiest.has(flow)))
      : node("p", { class: "quiet" }, "Nobody yet. Start a program with ",
          node("code", {}, "vrnic run -- COMMAND"), "."),
  ];
}
