// Where data falls on the plane, and the ticks and names around it.

import { clamp, formatted, shorten, svg } from "./dom.js";

export const WIDTH = 560;
export const HEIGHT = 410;
export const FRAME = { x: 70, y: 8, width: 480, height: 360 };

export function toScreen([[left, right], [bottom, top]], [a, b]) {
  return [
    FRAME.x + (FRAME.width * (a - left)) / (right - left),
    FRAME.y + (FRAME.height * (top - b)) / (top - bottom),
  ];
}

/** The data under a position, kept in view, and rounded to a fraction of a pixel so that it prints briefly. */
export function toData(limits, [x, y]) {
  const shares = [(x - FRAME.x) / FRAME.width, 1 - (y - FRAME.y) / FRAME.height];
  return limits.map(([low, high], i) => {
    const power = Math.floor(Math.log10(high - low)) - 3;
    const value = low + clamp(shares[i], 0.005, 0.995) * (high - low);
    return Number(`${Math.round(value / 10 ** power)}e${power}`);
  });
}

/** Round values in a range. Far from the origin they are labelled by their distance from an offset. */
function ticks([low, high]) {
  const unit = 10 ** Math.floor(Math.log10((high - low) / 8));
  const step = [1, 2, 5, 10].map((factor) => factor * unit).find((size) => (high - low) / size <= 8);
  const first = Math.ceil(low / step);
  const values = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
  const offset = Math.abs(first) > 5000 ? values[0] : 0;
  const note = offset ? ` ${offset > 0 ? "−" : "+"} ${formatted(Math.abs(offset), 14)}` : "";
  return { note, marks: values.map((value) => [value, formatted(Math.round((value - offset) / step) * step, 6)]) };
}

export function axes(limits, names) {
  const [across, up] = limits.map(ticks);
  const bottom = FRAME.y + FRAME.height;
  const title = (name, note, transform) =>
    svg("text", { class: "name", transform }, shorten(name, 44 - note.length) + note, svg("title", {}, name));
  return [
    svg("rect", { class: "frame", ...FRAME }),
    ...across.marks.flatMap(([value, text]) => {
      const [x] = toScreen(limits, [value, 0]);
      const anchor = x + 3.5 * text.length > WIDTH ? "end" : "middle";
      return [
        svg("path", { class: "frame", d: `M${x},${bottom}v4` }),
        svg("text", { x, y: bottom + 16, "text-anchor": anchor }, text),
      ];
    }),
    ...up.marks.flatMap(([value, text]) => {
      const [, y] = toScreen(limits, [0, value]);
      return [
        svg("path", { class: "frame", d: `M${FRAME.x},${y}h-4` }),
        svg("text", { x: FRAME.x - 6, y: y + 4, "text-anchor": "end" }, text),
      ];
    }),
    title(names[0], across.note, `translate(${FRAME.x + FRAME.width / 2} ${HEIGHT - 7})`),
    title(names[1], up.note, `translate(13 ${FRAME.y + FRAME.height / 2}) rotate(-90)`),
  ];
}
