// Turn the pointer and the keyboard on the plane into edits.

import { toData, toScreen } from "./axes.js";
import { positionIn } from "./dom.js";

const REACH = 11;
const DRAG_THRESHOLD = 3;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export function attachEditing(element, session, view) {
  let drag = null;
  let hits = []; // whether each of the last two presses fell on a point that was already there
  const placeOf = (row) => toScreen(view.layout.frame, session.scene.window, session.state.X[row]);
  const dataAt = (place) => toData(view.layout.frame, session.scene.window, place);

  function rowAt([x, y]) {
    const distances = session.state.X.map((_, row) => Math.hypot(placeOf(row)[0] - x, placeOf(row)[1] - y));
    const least = Math.min(...distances);
    return least <= REACH ? distances.lastIndexOf(least) : null;
  }

  function add([x, y], otherClass) {
    const { frame } = view.layout;
    const inside = x >= frame.x && x <= frame.x + frame.width && y >= frame.y && y <= frame.y + frame.height;
    if (!inside || session.state.X.length >= session.scene.maxPoints) return null;
    session.add(dataAt([x, y]), session.pointer.addPositive !== otherClass);
    return session.state.X.length - 1;
  }

  element.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || !event.isPrimary) return;
    const start = positionIn(element, event);
    hits = [hits.at(-1), rowAt(start) !== null];
    const row = rowAt(start) ?? add(start, event.shiftKey);
    session.point({ selected: row, hovered: row });
    if (row === null) return;
    drag = { row, start, origin: placeOf(row), moved: false, revision: session.scene.revision };
    element.setPointerCapture(event.pointerId);
  });

  // The notebook would take the focus on a press, and select cells on a shifted one.
  element.addEventListener("mousedown", (event) => {
    event.preventDefault();
    event.stopPropagation();
    element.focus({ preventScroll: true });
  });

  element.addEventListener("pointermove", (event) => {
    const [x, y] = positionIn(element, event);
    if (drag && (drag.revision !== session.scene.revision || drag.row !== session.pointer.selected)) drag = null;
    if (!drag) {
      session.point({ hovered: rowAt([x, y]) });
      element.style.cursor = session.pointer.hovered === null ? "" : "grab";
      return;
    }
    const [dx, dy] = [x - drag.start[0], y - drag.start[1]];
    if (!drag.moved && Math.hypot(dx, dy) < DRAG_THRESHOLD) return;
    if (!drag.moved) session.remember();
    drag.moved = true;
    session.move(drag.row, dataAt([drag.origin[0] + dx, drag.origin[1] + dy]));
  });

  for (const name of ["pointerup", "pointercancel"]) element.addEventListener(name, () => (drag = null));
  element.addEventListener("pointerleave", () => session.point({ hovered: null }));

  element.addEventListener("dblclick", (event) => {
    const row = rowAt(positionIn(element, event));
    if (row !== null && hits.every(Boolean)) session.flip(row);
  });

  element.addEventListener("contextmenu", (event) => {
    const row = rowAt(positionIn(element, event));
    if (row === null) return;
    event.preventDefault();
    event.stopPropagation();
    session.remove(row);
  });

  element.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const [row, count, key] = [session.pointer.selected, session.state.X.length, event.key];
    if (key === "n" && count) session.point({ hovered: null, selected: ((row ?? -1) + 1) % count });
    else if (key === "p" && count) session.point({ hovered: null, selected: ((row ?? 0) + count - 1) % count });
    else if (row === null) return;
    else if (key === "f") session.flip(row);
    else if (key === "Delete" || key === "Backspace") session.remove(row);
    else if (key in ARROWS) {
      if (!event.repeat) session.remember();
      session.move(row, dataAt(placeOf(row).map((at, i) => at + 4 * ARROWS[key][i])));
    } else return;
    event.preventDefault();
  });
}
