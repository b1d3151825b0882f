// The first page: the whole daemon.

import { node } from "./dom.js";
import { flowsPanel } from "./flows.js";
import { byteRate, bytes, duration, exact, rate, several } from "./format.js";
import { quantile, sum } from "./model.js";
import {
  DEVICE, PROGRAM, card, cqTable, errorsCard, fillColumn, numberColumn, peerOf, qpLink, stateOf,
  table, textColumn, tile, troubleColumn,
} from "./widgets.js";

const MOST_LINES = 8;

const TRAFFIC_COLUMNS = [
  numberColumn("Sending", (row) => row.sending, byteRate),
  numberColumn("Receiving", (row) => row.receiving, byteRate),
  numberColumn("Messages", (row) => row.messages, rate),
  numberColumn("p99", (row) => row.p99, duration),
];
const TROUBLE_COLUMNS = [
  troubleColumn("Resent", (row) => row.resent, "warning"),
  troubleColumn("RNR", (row) => row.rnr, "warning"),
  troubleColumn("Drops", (row) => row.drops, "warning"),
  troubleColumn("Failed", (row) => row.failed, "bad"),
];

const portOf = (port) => [
  node("span", { class: port.active ? "good" : "bad" }, port.active ? "● " : "○ down "),
  port.address,
  " ",
];

const DEVICE_COLUMNS = [
  textColumn("Device", (device) => device.label),
  textColumn("Fabric", (device) => device.fabric),
  textColumn("Ports", (device) => device.ports[0].address, (device) => device.ports.map(portOf)),
  numberColumn("QPs", (device) => device.qpCount),
  numberColumn("CQs", (device) => device.cqCount),
  numberColumn("MRs", (device) => device.mrCount),
  ...TRAFFIC_COLUMNS,
  ...TROUBLE_COLUMNS,
];

const QP_COLUMNS = [
  DEVICE,
  textColumn("QP", (qp) => qp.number, (qp) => qpLink(qp.device.id, qp.number)),
  PROGRAM,
  textColumn("State", (qp) => qp.state, (qp) => [qp.type, " ", stateOf(qp)]),
  textColumn("Peer", (qp) => qp.peerLabel ?? qp.peerAddress, peerOf),
  fillColumn("Send queue", (qp) => qp.sendQueue),
  fillColumn("Receive queue", (qp) => qp.receiveQueue),
  ...TRAFFIC_COLUMNS,
  ...TROUBLE_COLUMNS,
];

const FAULT_COLUMNS = [
  textColumn("Fault", (fault) => fault.spec, (fault) => node("code", {}, fault.spec), "prose"),
  troubleColumn("Hits", (fault) => Number(fault.hits), "warning"),
];

function allTimes(devices) {
  const length = Math.max(0, ...devices.map((device) => device.times.length));
  return Array.from({ length }, (_, i) => sum(devices, (device) => device.times[i] ?? 0));
}

export const overview = {
  query: "",

  view(model) {
    const devices = [...model.devices.values()];
    const total = (valueOf) => sum(devices, valueOf);
    const times = allTimes(devices);
    const [p50, p99] = [quantile(times, 0.5), quantile(times, 0.99)];
    const [qps, cqs, failed] = [total((d) => d.qpCount), total((d) => d.cqCount), total((d) => d.failed)];
    const listed = (count, all) =>
      count < all && `the ${count} most lately active of ${exact(all)}`;
    const senders = devices
      .filter((device) => device.traffic.sentBytes !== "0")
      .sort((a, b) => b.traffic.sentBytes - a.traffic.sentBytes)
      .slice(0, MOST_LINES);
    return {
      title: `${several(devices.length, "device")}, ${several(Object.keys(model.clientNames).length, "client")}`,
      tiles: [
        tile("Throughput", byteRate(total((d) => d.sending)),
          `${bytes(total((d) => Number(d.traffic.sentBytes)))} sent in all`),
        tile("Messages", rate(total((d) => d.requesting)),
          `${exact(total((d) => Number(d.traffic.sentMessages)))} in all`),
        tile("Median latency", duration(p50), `p99 ${duration(p99)}`),
        tile("Queue pairs", exact(qps), `${several(cqs, "CQ")}, ${several(total((d) => d.mrCount), "MR")}`),
        tile("Failed completions", exact(failed),
          `${exact(total((d) => d.resent))} resent, ${exact(total((d) => d.drops))} dropped`, failed > 0 && "bad"),
      ],
      besideCharts: flowsPanel(model),
      throughput: devices.filter((d) => senders.includes(d)).map((d) => [d.label, d.sending]),
      latency: [["p50", p50], ["p99", p99]],
      details: [
        card("Devices", null, table("devices", DEVICE_COLUMNS, devices, "There is no device.")),
        card("Queue pairs", listed(model.qps.size, qps),
          table("qps", QP_COLUMNS, [...model.qps.values()], "No program has a QP.")),
        node("div", { class: "row two" },
          errorsCard(model.errors),
          card("Active faults", null, table("faults", FAULT_COLUMNS, model.faults, "No fault is being injected."))),
        card("Completion queues", listed(model.cqs.length, cqs), cqTable(model.cqs)),
      ],
    };
  },
};
