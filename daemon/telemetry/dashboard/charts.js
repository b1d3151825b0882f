// A chart of the last two minutes. The daemon keeps no history, so it starts when the page opens.

const SHORTEST_SPAN = 20;
const LONGEST_SPAN = 120;
const MORE_COLORS = ["#0d9488", "#a855f7", "#e11d48", "#65a30d", "#0891b2", "#78716c"];

const themed = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

export class TimeChart {
  #chart;
  #lines = new Map(); // Points, by label.
  #now = 0;

  constructor(canvas, format, { logarithmic = false } = {}) {
    const ago = (time) => Math.round(this.#now - time);
    const axis = (ticks) => ({
      grid: { color: () => themed("line"), drawBorder: false, drawTicks: false },
      ticks: { color: () => themed("quiet"), padding: 6, ...ticks },
    });
    const isDecade = (value) => Math.abs(Math.log10(value) - Math.round(Math.log10(value))) < 1e-6;
    Chart.defaults.font = { ...Chart.defaults.font, family: "system-ui, sans-serif", size: 11 };
    this.#chart = new Chart(canvas, {
      type: "line",
      options: {
        animation: false,
        maintainAspectRatio: false,
        interaction: { mode: "nearest", axis: "x", intersect: false },
        elements: { point: { radius: 0 }, line: { borderWidth: 1.75 } },
        scales: {
          x: {
            type: "linear",
            ...axis({ count: 5, maxRotation: 0, callback: (t) => (ago(t) ? `−${ago(t)} s` : "now") }),
          },
          y: logarithmic
            ? {
                type: "logarithmic",
                suggestedMin: 1e-6,
                max: 1e-4,
                ...axis({ autoSkip: false, callback: (y) => (isDecade(y) ? format(y) : null) }),
              }
            : { min: 0, suggestedMax: 1000, ...axis({ maxTicksLimit: 5, callback: format }) },
        },
        plugins: {
          legend: { align: "end", labels: { boxWidth: 10, boxHeight: 2 } },
          tooltip: {
            callbacks: {
              title: ([point]) => `${ago(point.parsed.x)} s ago`,
              label: (point) => `${point.dataset.label}: ${format(point.parsed.y)}`,
            },
          },
        },
      },
    });
  }

  clear() {
    this.#lines.clear();
    this.#chart.data.datasets = [];
    this.#chart.update();
  }

  // `values` are pairs of a label and a number, or null for a gap. Any other line is dropped.
  add(time, values) {
    this.#now = time;
    const recent = (label) => (this.#lines.get(label) ?? []).filter(({ x }) => x > time - LONGEST_SPAN);
    this.#lines = new Map(values.map(([label, y]) => [label, [...recent(label), { x: time, y }]]));

    const { data, options } = this.#chart;
    const colors = [themed("first"), themed("second"), ...MORE_COLORS];
    // A dataset that is kept stays hidden, if a click on the legend has hidden it.
    data.datasets = [...this.#lines].map(([label, points], i) =>
      Object.assign(data.datasets.find((old) => old.label === label) ?? { label }, {
        data: points,
        borderColor: colors[i % colors.length],
        backgroundColor: colors[i % colors.length],
        // A point between two gaps has no line to show it.
        pointRadius: points.map((_, at) => (points[at - 1]?.y == null && points[at + 1]?.y == null ? 1.5 : 0)),
      }));
    const oldest = Math.min(time, ...[...this.#lines.values()].map((points) => points[0].x));
    const span = Math.max(1, Math.ceil((time - oldest) / SHORTEST_SPAN)) * SHORTEST_SPAN;
    Object.assign(options.scales.x, { min: time - span, max: time });
    if (options.scales.y.type === "logarithmic") {
      const highest = Math.max(1e-5, ...[...this.#lines.values()].flat().map(({ y }) => y));
      options.scales.y.max = 10 ** Math.ceil(Math.log10(highest));
    }
    options.plugins.legend.labels.color = themed("quiet");
    this.#chart.update();
  }
}
