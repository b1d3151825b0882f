// Numbers as people read them.

export const NOTHING = "–";

function scaled(value, units) {
  let step = 0;
  for (; value >= 999.5 && step < units.length - 1; step++) value /= 1000;
  return `${Number(value.toPrecision(3))}${units[step]}`;
}

export const bytes = (value) => scaled(value, [" B", " kB", " MB", " GB", " TB", " PB"]);
export const amount = (value) => scaled(value, ["", " k", " M", " G", " T"]);
export const exact = (value) => Number(value).toLocaleString("en-US");
export const byteRate = (value) => (value ? `${bytes(value)}/s` : NOTHING);
export const rate = (value) => (value ? `${amount(value)}/s` : NOTHING);
export const duration = (seconds) =>
  seconds == null ? NOTHING : scaled(seconds * 1e6, [" µs", " ms", " s"]);
export const hex = (value) => `0x${value.toString(16)}`;
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");
export const several = (count, noun) => `${exact(count)} ${noun}${count === 1 ? "" : "s"}`;
