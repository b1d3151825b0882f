// Turns the daemon's totals into devices, QPs and CQs with rates. 64-bit numbers come as strings.

export const sum = (items, valueOf = Number) => items.reduce((total, x) => total + valueOf(x), 0);

// Bucket i ends at 2^i microseconds. Within one, times are taken to be evenly spread.
export function quantile(buckets, fraction) {
  let rank = fraction * sum(buckets);
  for (let i = 0; rank > 0 && i < buckets.length; rank -= buckets[i++]) {
    if (rank > buckets[i]) continue;
    const lower = i === 0 ? 0 : 2 ** (i - 1);
    return (lower + ((2 ** i - lower) * rank) / buckets[i]) / 1e6;
  }
  return null;
}

// A flush is the consequence of a failure, or of an orderly end, so it is not one itself.
export const failures = ({ success, wr_flush_err, ...failed }) => sum(Object.values(failed));

// What was not listed before may be old, so it has no rates yet.
function measure(now, before = now, seconds) {
  const rateOf = (name) => (now[name] - before[name]) / seconds;
  const counter = (name) => Number(now.counters[name] ?? 0);
  const times = now.completionTimes.map((count, i) => count - (before.completionTimes[i] ?? 0));
  return {
    sending: rateOf("sentBytes"),
    receiving: rateOf("receivedBytes"),
    requesting: rateOf("sentMessages"),
    messages: rateOf("sentMessages") + rateOf("receivedMessages"),
    times,
    p50: quantile(times, 0.5),
    p99: quantile(times, 0.99),
    resent: counter("retransmissions"),
    rnr: counter("rnr_naks_sent") + counter("rnr_naks_received"),
    drops: sum(Object.values(now.drops)),
    failed: failures(now.completions),
  };
}

export function build(data, previous) {
  const { timeSeconds, clientNames } = data.statistics;
  const seconds = previous ? timeSeconds - previous.timeSeconds : 1;
  const model = {
    timeSeconds,
    clientNames,
    devices: new Map(),
    qps: new Map(),
    cqs: [],
    errors: data.errors.explanations.map((error) => ({ ...error, ...error.subject })),
    faults: data.faults.faults.filter((fault) => fault.state === "FAULT_STATE_ACTIVE"),
  };
  for (const raw of data.statistics.devices) {
    const earlier = previous?.devices.get(raw.id);
    const device = { ...raw, ...measure(raw.traffic, earlier?.traffic, seconds) };
    // A name is unique only in its network namespace.
    const shared = data.statistics.devices.some((d) => d.name === raw.name && d.id !== raw.id);
    device.label = shared ? `${raw.name} #${raw.id}` : raw.name;
    model.devices.set(raw.id, device);

    const owned = (queue) => ({ ...queue, device, program: clientNames[queue.client] ?? "" });
    for (const qp of raw.qps) {
      const key = `${raw.id}/${qp.number}`;
      model.qps.set(key, {
        ...owned(qp),
        ...measure(qp.traffic, previous?.qps.get(key)?.traffic, seconds),
        key,
        type: qp.type.replace("QP_TYPE_", ""),
        state: qp.state.replace("QP_STATE_", ""),
      });
    }
    model.cqs.push(...raw.cqs.map(owned));
  }
  for (const qp of model.qps.values()) {
    qp.peer = model.qps.get(`${qp.peerDevice}/${qp.peerQp}`);
    qp.peerLabel = model.devices.get(qp.peerDevice)?.label;
  }
  return model;
}
