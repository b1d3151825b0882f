// The page of one QP.

import { node } from "./dom.js";
import { byteRate, bytes, duration, exact, hex, rate } from "./format.js";
import {
  card, cqTable, errorsCard, facts, fillBar, heading, numberColumn, peerOf, quiet, stateOf, table,
  textColumn, tile,
} from "./widgets.js";

const OPCODE_COLUMNS = [
  textColumn("Opcode", (row) => row.opcode),
  textColumn("Direction", (row) => row.direction),
  numberColumn("Messages", (row) => Number(row.messages)),
  numberColumn("Bytes", (row) => Number(row.bytes), bytes),
];

const byName = (map) => Object.entries(map).sort(([a], [b]) => a.localeCompare(b));

function countsTable(id, title, counts, ifEmpty) {
  const columns = [textColumn(title, ([name]) => name), numberColumn("Count", ([, n]) => Number(n))];
  return table(id, columns, byName(counts), ifEmpty);
}

function describe(qp) {
  const queue = (fill) => [fillBar(fill), fill.depth > 0 && quiet(`, at most ${exact(fill.highWater)}`)];
  return [
    heading("Queue pair"),
    facts([
      ["Program", [qp.program, quiet(` client ${qp.client}`)]],
      ["Device", `${qp.device.label}, port ${qp.port}`],
      ["State", [qp.type, " ", stateOf(qp)]],
      ["Peer", peerOf(qp)],
      ["Send queue", queue(qp.sendQueue)],
      ["Receive queue", queue(qp.receiveQueue)],
      ["CQs", `${qp.sendCq} for sends, ${qp.receiveCq} for receives`],
    ]),
  ];
}

export const qpPage = (deviceId, number) => ({
  query: `?device=${deviceId}&qp=${number}`,

  view(model) {
    const qp = model.qps.get(`${deviceId}/${number}`);
    if (!qp) {
      return {
        title: `QP ${hex(number)}`,
        tiles: [],
        besideCharts: [
          heading("Queue pair"),
          node("p", {}, "This QP has been destroyed. ", node("a", { href: "#" }, "Back to the overview")),
        ],
        details: [errorsCard(model.errors)],
      };
    }
    const { traffic } = qp;
    const opcodes = ["sent", "received"].flatMap((direction) =>
      byName(traffic[direction]).map(([opcode, volume]) => ({ opcode, direction, ...volume })));
    const drops = Object.fromEntries(byName(traffic.drops).map(([cause, n]) => [`drops: ${cause}`, n]));
    return {
      title: `QP ${hex(number)} of ${qp.program} on ${qp.device.label}`,
      tiles: [
        tile("Sending", byteRate(qp.sending), `${bytes(Number(traffic.sentBytes))} in all`),
        tile("Receiving", byteRate(qp.receiving), `${bytes(Number(traffic.receivedBytes))} in all`),
        tile("Messages", rate(qp.messages),
          `${exact(traffic.sentMessages)} sent, ${exact(traffic.receivedMessages)} received`),
        tile("Median latency", duration(qp.p50), `p99 ${duration(qp.p99)}`),
        tile("Failed completions", exact(qp.failed),
          `${exact(qp.resent)} resent, ${exact(qp.drops)} dropped`, qp.failed > 0 && "bad"),
      ],
      besideCharts: describe(qp),
      throughput: [["sending", qp.sending], ["receiving", qp.receiving]],
      latency: [["p50", qp.p50], ["p99", qp.p99]],
      details: [
        node("div", { class: "row three" },
          card("Requests", null, table("opcodes", OPCODE_COLUMNS, opcodes, "None has succeeded yet.")),
          card("Completions", null, countsTable("statuses", "Status", traffic.completions, "None yet.")),
          card("Counters", null, countsTable("counters", "Name", { ...traffic.counters, ...drops }, "All are zero."))),
        card("Completion queues", null, cqTable(model.cqs)),
        errorsCard(model.errors),
      ],
    };
  },
});
