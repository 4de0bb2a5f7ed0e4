// One entity: its network, decisions, history and tables.

import { drawing, h, show } from "./dom.js";
import { barFromZero, count, number, percent, range, statusTags, table, tag } from "./parts.js";
import { next, why } from "./why.js";

export function showEntity(view, given) {
  const supposed = Object.entries(given);
  show("heading", heading(view, supposed.length > 0));
  showGraph(view);
  show(
    "decisions",
    Object.entries(view.decisions).map((entry) => decision(...entry, supposed.length > 0)),
  );
  show("charts", view.charts.length ? view.charts.map(chart) : h("p.muted", "No belief has been published yet."));
  show("why", why(view, given));
  show("next", view.why && next(view.why));
  show(
    "tables",
    Object.entries(view.tables).map((entry) => learned(...entry)),
  );
}

export function showSupposed(given) {
  const chip = ([name, state]) =>
    h(
      "button.chip",
      { "data-drop": name, title: "Stop supposing this" },
      state === null ? `no reading of ${name}` : `${name} = ${state}`,
      h("span", { "aria-hidden": true }, " ✕"),
    );
  const chips = Object.entries(given).map(chip);
  show(
    "supposing",
    chips.length > 0 &&
      h(
        "div",
        h("b", "What if"),
        chips,
        h("span.muted", "The live agent is not told."),
        h("button", { "data-live": "" }, "Back to live"),
      ),
  );
}

function heading({ name, status, stale, heard, about, belief }, supposed) {
  const notes = [heard && `last message ${heard} ago`, stale.length && `no longer any reading of ${stale.join(", ")}`];
  const guess = status === "blind" && !supposed;
  return [
    h(
      "div",
      h("h1", name, " ", statusTags({ status, stale: stale.length > 0 })),
      h("p.muted", notes.filter(Boolean).join(" · ")),
    ),
    belief &&
      h(
        "div.headline",
        h(
          guess ? "p.muted" : "p",
          guess && "with no reading, ",
          `${about} is `,
          h("b", belief.state),
          " ",
          h(guess ? "b" : "b.accent", percent(belief.p[belief.state])),
        ),
        h("p.muted", `90% interval: ${range(belief.interval[belief.state])}`),
      ),
  ];
}

function showGraph({ graph, about }) {
  const frame = document.getElementById("graph");
  const svg = drawing(graph);
  for (const part of svg.querySelectorAll(".state, .title")) {
    part.setAttribute("role", "button");
    part.setAttribute("tabindex", 0);
  }
  show("graph", svg);
  const enlarge = document.getElementById("enlarge");
  const overflows = frame.scrollWidth > frame.clientWidth || frame.scrollHeight > frame.clientHeight;
  enlarge.hidden = !overflows && enlarge.ariaPressed === "false";
  if (frame.dataset.about !== about) {
    frame.dataset.about = about;
    const [node, around] = [frame.querySelector(".about"), frame].map((each) => each.getBoundingClientRect());
    frame.scrollBy(
      node.x - around.x + (node.width - around.width) / 2,
      node.y - around.y + (node.height - around.height) / 2,
    );
  }
}

function decision(name, { verdict, refine, action, best, expected_utility, p_best, options, reason }, supposed) {
  const utilities = Object.entries(expected_utility);
  const way = ({ by, variable }) =>
    ({ observe: `look at ${variable}`, learn: `ask for a label of ${variable}`, compute: "compute more" })[by];
  const taken = (option) => refine?.by === option.by && refine.variable === option.variable;
  // After exact inference, computing is worth nothing.
  const offered = options.filter((option) => option.by !== "compute" || option.value !== 0);
  return h(
    "section.decision",
    h(
      "h2",
      `Decision: ${name} `,
      h("small", supposed ? "as if made afresh" : ""),
      tag(verdict === "act" ? "good" : "warn", verdict),
    ),
    h("p.verdict", refine ? [h("b", way(refine)), " first; meanwhile, ", h("b", action)] : h("b", action)),
    h(
      "p.muted.sentence.reason",
      `${reason}.`,
      p_best !== null && ` The chance that ${best} truly leads is ${percent(p_best)}.`,
    ),
    utilities.length > 0 &&
      table(
        ["action", "", "expected utility"],
        utilities.map(([each, utility]) => [
          each === best ? h("b", each) : each,
          barFromZero(utility, Object.values(expected_utility), each === best ? "plain" : "faint"),
          number(utility),
        ]),
      ),
    offered.length > 0 &&
      table(
        ["way to refine", "value", "cost"],
        offered.map((option) => [
          taken(option) ? h("b", way(option)) : way(option),
          number(option.value ?? Infinity),
          number(option.cost ?? Infinity),
        ]),
      ),
  );
}

function chart({ variable, states, svg }) {
  const picture = drawing(svg);
  picture.setAttribute("role", "img");
  picture.setAttribute("aria-label", `The belief in ${variable} over recent time`);
  const keys = states.map((state, at) => h(`span.key.series-${at}`, state));
  return h("figure", h("figcaption", h("b", variable), keys), picture);
}

function learned(name, variable) {
  if (!variable) return h("p.muted", `The table of ${name} is too large for a page; agentd show prints it.`);
  if (variable.logistic) return weights(name, variable.logistic);
  const parents = Object.keys(variable.rows[0].given);
  const cell = (row, state) => [
    percent(row.p[state]),
    h("small", row.variance[state] > 0 ? range(row.interval[state]) : ""),
  ];
  const line = (row) => [
    ...(parents.length ? parents.map((parent) => row.given[parent]) : [""]),
    ...variable.states.map((state) => cell(row, state)),
    count(row.cases),
    count(row.effective_cases),
  ];
  const columns = [...(parents.length ? parents : [""]), ...variable.states, "cases", "effective"];
  return h("div", h("h3", name), table(columns, variable.rows.map(line), parents.length || 1));
}

function weights(name, { weights: byState, variance, cases, effective_cases }) {
  const states = Object.keys(byState);
  const cell = (state, term) => [
    number(byState[state][term]),
    h("small", `± ${number(Math.sqrt(variance[state][term]))}`),
  ];
  const line = (term) => [term, ...states.map((state) => cell(state, term))];
  return h(
    "div",
    h("h3", name, " ", h("small", `${count(cases)} cases, ${count(effective_cases)} effective`)),
    table(["weight of", ...states], Object.keys(byState[states[0]]).map(line)),
  );
}
