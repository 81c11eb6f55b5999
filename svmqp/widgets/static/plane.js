// Draw the plane: the two regions, the boundary with its margins, and each point marked by its role.

import { axes, FRAME, HEIGHT, toScreen, WIDTH } from "./axes.js";
import { html, icon, marker, svg } from "./dom.js";

const CURVES = ["negative", "positive", "margins", "boundary", "dual"];
const ROLES = { inactive: "λ = 0", free: "0 < λ < C", bounded: "λ = C", outside: "λ out of bounds" };

function pointShapes(positive, role, radius) {
  const size = role === "free" ? 1.2 * radius : radius;
  const shapes = [marker(positive, size, { class: `mark ${positive ? "positive" : "negative"} ${role}` })];
  const arm = 0.65 * radius;
  if (role === "outside") {
    shapes.push(svg("path", { class: "ring", d: `M${-arm},${-arm}L${arm},${arm}M${-arm},${arm}L${arm},${-arm}` }));
  }
  return shapes;
}

export function plane(session) {
  const curves = CURVES.map((name) => svg("path", { class: `curve ${name}` }));
  const unitSquare = `translate(${FRAME.x} ${FRAME.y + FRAME.height}) scale(${FRAME.width} ${-FRAME.height})`;
  const [scales, points] = [svg("g"), svg("g")];
  const halo = svg("circle", { class: "halo", r: 13 });
  const description = "The points and the boundary. N and P select a point, arrows move it, F flips, Delete deletes.";
  const element = svg(
    "svg",
    { class: "plane", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, tabindex: 0, role: "application", "aria-label": description },
    svg("g", { transform: unitSquare }, ...curves),
    scales,
    halo,
    points,
  );
  let drawn = {};

  function draw() {
    const { scene, state, multipliers, highlighted } = session;
    if (scene !== drawn.scene) {
      CURVES.forEach((name, i) => curves[i].setAttribute("d", scene.result.curves[name] ?? ""));
      scales.replaceChildren(...axes(scene.window, scene.names));
    }
    if (scene !== drawn.scene || state !== drawn.state) {
      const radius = state.X.length > 60 ? 4 : 5.5;
      const shapes = state.X.map((point, row) => {
        const place = { class: "point", transform: `translate(${toScreen(scene.window, point)})` };
        return svg("g", place, ...pointShapes(state.positive[row], multipliers?.roles[row] ?? "", radius));
      });
      points.replaceChildren(...shapes);
    }
    drawn = { scene, state };
    halo.style.display = highlighted === null ? "none" : "";
    if (highlighted !== null) halo.setAttribute("transform", points.children[highlighted].getAttribute("transform"));
  }
  return { element, draw };
}

export function legend(session) {
  const line = (name) => icon(svg("path", { class: `curve ${name}`, d: "M-10,0H10" }));
  const entries = {
    boundary: html("span", {}, line("boundary"), "boundary"),
    margins: html("span", {}, line("margins"), "margins"),
    dual: html("span", {}, line("dual"), "the dual's boundary"),
  };
  for (const [role, text] of Object.entries(ROLES)) {
    entries[role] = html("span", { class: "role" }, icon(...pointShapes(true, role, 5)), text);
  }

  function draw() {
    const { curves, multipliers } = session.scene.result;
    entries.dual.hidden = !curves.dual;
    entries.outside.hidden = !multipliers?.roles.includes("outside");
  }
  return { element: html("div", { class: "legend" }, ...Object.values(entries)), draw };
}
