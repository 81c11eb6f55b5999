// Where data falls on the plane, and the ticks and names around it.

import { clamp, formatted, shorten, svg } from "./dom.js";

const MARGIN = { left: 70, right: 10, top: 8, bottom: 42 };
const LETTER = 8; // the width of a wide letter, in pixels
const ASPECT = 4 / 3;
const TICK_ROOM = { across: 52, up: 34 }; // the least distance between labels, in pixels

/** The plane's size and its frame, for a width in pixels. Nothing is scaled afterwards, so text keeps its size. */
export function layoutFor(width) {
  const inner = width - MARGIN.left - MARGIN.right;
  const frame = { x: MARGIN.left, y: MARGIN.top, width: inner, height: inner / ASPECT };
  return { width, height: MARGIN.top + frame.height + MARGIN.bottom, frame };
}

export function toScreen(frame, [[left, right], [bottom, top]], [a, b]) {
  return [
    frame.x + (frame.width * (a - left)) / (right - left),
    frame.y + (frame.height * (top - b)) / (top - bottom),
  ];
}

/** The data under a position, kept in view, and rounded to a fraction of a pixel so that it prints briefly. */
export function toData(frame, limits, [x, y]) {
  const shares = [(x - frame.x) / frame.width, 1 - (y - frame.y) / frame.height];
  return limits.map(([low, high], i) => {
    const power = Math.floor(Math.log10(high - low)) - 3;
    const value = low + clamp(shares[i], 0.005, 0.995) * (high - low);
    return Number(`${Math.round(value / 10 ** power)}e${power}`);
  });
}

/** Round values in a range. Far from the origin they are labelled by their distance from an offset. */
function ticks([low, high], room) {
  const most = clamp(room, 3, 8);
  const unit = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = [1, 2, 5, 10].map((factor) => factor * unit).find((size) => (high - low) / size <= most);
  const first = Math.ceil(low / step);
  const values = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
  const offset = Math.abs(first) > 5000 ? values[0] : 0;
  const note = offset ? ` ${offset > 0 ? "−" : "+"} ${formatted(Math.abs(offset), 14)}` : "";
  return { note, marks: values.map((value) => [value, formatted(Math.round((value - offset) / step) * step, 6)]) };
}

export function axes({ width, height, frame }, limits, names) {
  const across = ticks(limits[0], frame.width / TICK_ROOM.across);
  const up = ticks(limits[1], frame.height / TICK_ROOM.up);
  const bottom = frame.y + frame.height;
  const title = (name, note, length, transform) => {
    const text = shorten(name, Math.max(Math.floor(length / LETTER) - note.length, 4)) + note;
    return svg("text", { class: "name", transform }, text, svg("title", {}, name));
  };
  return [
    svg("rect", { class: "frame", ...frame }),
    ...across.marks.flatMap(([value, text]) => {
      const [x] = toScreen(frame, limits, [value, 0]);
      const anchor = x + (LETTER * text.length) / 2 > width ? "end" : "middle";
      return [
        svg("path", { class: "frame", d: `M${x},${bottom}v4` }),
        svg("text", { x, y: bottom + 16, "text-anchor": anchor }, text),
      ];
    }),
    ...up.marks.flatMap(([value, text]) => {
      const [, y] = toScreen(frame, limits, [0, value]);
      return [
        svg("path", { class: "frame", d: `M${frame.x},${y}h-4` }),
        svg("text", { x: frame.x - 6, y: y + 4, "text-anchor": "end" }, text),
      ];
    }),
    title(names[0], across.note, frame.width, `translate(${frame.x + frame.width / 2} ${height - 7})`),
    title(names[1], up.note, frame.height, `translate(13 ${frame.y + frame.height / 2}) rotate(-90)`),
  ];
}
