// Put the explorer together. Each part is an element and a function that draws the session into it.

import { bars } from "./bars.js";
import { settingsBar, toolBar } from "./controls.js";
import { html } from "./dom.js";
import { attachEditing } from "./editing.js";
import { legend, plane } from "./plane.js";
import { Session } from "./session.js";
import { verdict } from "./verdict.js";

/** A notebook reads a bare letter or arrow as a command, such as "delete this cell". */
function keepPlainKeys(event) {
  const forNotebook = event.ctrlKey || event.metaKey || event.altKey || (event.shiftKey && event.key === "Enter");
  if (!forNotebook) event.stopPropagation();
}

function renderInto(el, session) {
  const parts = [settingsBar, toolBar, plane, bars, legend, verdict].map((make) => make(session));
  const [settings, tools, points, multipliers, key, checks] = parts.map((part) => part.element);
  attachEditing(points, session);
  const root = html(
    "div",
    { class: "svmqp-explorer tex2jax_ignore mathjax_ignore", keydown: keepPlainKeys }, // "$" in a label is just text
    settings,
    tools,
    html("div", { class: "panels" }, html("div", { class: "charts" }, points, multipliers, key), checks),
  );
  el.append(root);

  function draw() {
    for (const part of parts) part.draw();
    root.setAttribute("aria-busy", session.request !== null);
    root.classList.toggle("slow", session.slow);
  }
  session.listeners.add(draw);
  draw();
  return () => session.listeners.delete(draw);
}

export default () => {
  let session;
  return {
    initialize({ model }) {
      session = new Session(model);
    },
    render: ({ el }) => renderInto(el, session),
  };
};
