// The panel beside the plane: both objectives, any message, and each row of the cross-check.

import { html } from "./dom.js";

function checkRow(check, session) {
  const size = (value) => (value === null ? "not finite" : value.toExponential(1).replaceAll("-", "−"));
  const blamed = () => (check.ok || !session.multipliers ? null : check.point);
  return html(
    "tr",
    {
      class: check.ok ? "passed" : "failed",
      title: check.detail,
      pointerenter: () => session.point({ hovered: blamed() }),
      pointerleave: () => session.point({ hovered: null }),
    },
    html("td", { class: "sign" }, check.ok ? "✓" : "✗"),
    html("td", {}, check.name),
    html("td", { class: "figure" }, size(check.residual)),
    html("td", { class: "figure" }, size(check.tolerance)),
  );
}

function summary({ ok, checks }) {
  if (ok === null) return ["none", "No cross-check"];
  if (ok) return ["passed", `✓ PASSED: all ${checks.length} checks`];
  return ["failed", `✗ FAILED: ${checks.filter((check) => !check.ok).length} of ${checks.length} checks`];
}

export function verdict(session) {
  const values = { primal: html("b"), dual: html("b"), bias: html("b") };
  const names = { primal: "primal objective", dual: "dual objective", bias: "primal bias b" };
  const facts = Object.keys(values).flatMap((key) => [html("span", {}, names[key]), values[key]]);
  const headline = html("div", { role: "status" });
  const messages = html("div", { class: "messages", role: "status" });
  const rows = html("tbody");
  const head = ["residual", "tolerance"].map((name) => html("th", { class: "figure" }, name));
  const header = html("tr", {}, html("th", { colspan: 2 }, "check"), ...head);
  const table = html("table", {}, html("thead", {}, header), rows);
  const waiting = html("p", { class: "waiting" }, "Waiting for Python, which is busy or has stopped.");
  let drawn = null;

  function draw() {
    const { result } = session.scene;
    waiting.hidden = !session.slow;
    if (result === drawn) return;
    const [kind, text] = summary(result);
    headline.className = `headline ${kind}`;
    if (headline.textContent !== text) headline.textContent = text; // a screen reader repeats whatever is rewritten
    if (String(result.messages) !== String(drawn?.messages)) {
      messages.replaceChildren(...result.messages.map((message) => html("p", {}, message)));
    }
    for (const [key, element] of Object.entries(values)) {
      element.className = key;
      element.textContent = result[key];
    }
    rows.replaceChildren(...result.checks.map((check) => checkRow(check, session)));
    table.hidden = !result.checks.length;
    drawn = result;
  }
  const parts = [html("div", { class: "facts" }, ...facts), headline, table, messages, waiting];
  return { element: html("div", { class: "verdict" }, ...parts), draw };
}
