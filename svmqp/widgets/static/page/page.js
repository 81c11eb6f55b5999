// Stand in for Python on a page of its own. The solver runs in a worker, so that a drag never waits for it.

import { Session } from "../session.js";
import { renderInto } from "../view.js";

const textOf = (id) => document.getElementById(id).textContent;

/** The little of a widget's model that a session uses. */
function pageModel() {
  let scene = JSON.parse(textOf("scene"));
  const changed = new EventTarget();
  const worker = new Worker(URL.createObjectURL(new Blob([textOf("solver")], { type: "text/javascript" })));
  worker.addEventListener("message", ({ data }) => {
    scene = data;
    changed.dispatchEvent(new Event("change:_scene"));
  });
  return {
    get: () => scene,
    on: (name, listener) => changed.addEventListener(name, listener),
    send: ({ token, state }) => worker.postMessage({ ...scene, token, state }),
  };
}

const pageSession = new Session(pageModel(), "The solver is still at work.");
renderInto(document.getElementById("explorer"), pageSession);
pageSession.edit({});
