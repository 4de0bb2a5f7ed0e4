// What concerns the whole agent: its entities, its scores, and what went wrong lately.

import { h, show } from "./dom.js";
import { bar, count, number, percent, statusTags, table, tag } from "./parts.js";

export function showOverview(overview, chosen) {
  const { name, total, matching, entities, messages, partitions } = overview;
  show("agent", name);
  show(
    "traffic",
    `${count(messages.accepted)} messages${partitions ? " from the broker" : ""}`,
    messages.rejected > 0 && `, ${count(messages.rejected)} rejected`,
    messages.ignored > 0 && `, ${count(messages.ignored)} ignored`,
  );
  show("scope", partitions && scope(partitions));
  const listed = entities.length < matching ? `${entities.length} of ${count(matching)}` : count(matching);
  show(
    "count",
    total && !matching ? "None has that name" : `${listed} ${matching === 1 ? "entity" : "entities, doubtful first"}`,
  );
  show(
    "entities",
    entities.map((entity) => entry(entity, entity.name === chosen)),
  );
  show("scores", scores(Object.entries(overview.scores)));
  show("troubles", troubles(overview));
}

function scope({ held, all }) {
  const whose = `This worker holds ${held} of ${all} partitions, and shows their entities and scores.`;
  return h("p.muted", whose, " Tables are the whole fleet's, but their cases are those of the entity's partition.");
}

/** What to check while no message has made an entity. */
export function showWaiting({ name, topics }) {
  show(
    "heading",
    h(
      "div",
      h("p", "No entity yet. The daemon listens on:"),
      h(
        "ul",
        [...topics, `agentd/${name}/observe/{entity}`].map((topic) => h("li", h("code", topic))),
      ),
      h("p.muted", "If your devices are sending, ", h("code", "agentd watch AGENT --all"), " shows what is missed."),
    ),
  );
}

function entry(entity, chosen) {
  const link = { href: `#${new URLSearchParams({ entity: entity.name })}`, "aria-current": chosen ? "page" : null };
  const known = "p" in entity;
  return h(
    "li",
    { "data-name": entity.name },
    h(
      "a",
      link,
      h("b", entity.name),
      known && h("span.figure", percent(entity.p)),
      known && h("span.muted", `${entity.variable}: ${entity.state}`),
      known && bar(0, entity.p),
      h("span.tags", [statusTags(entity)]),
    ),
  );
}

function scores(entries) {
  if (!entries.length) return h("p.muted", "No label has come yet.");
  const row = ([name, score]) => [
    name,
    count(score.cases),
    percent(score.accuracy),
    number(score.log_loss),
    number(score.brier),
    percent(score.calibration),
  ];
  return table(["", "labels", "right", "log loss", "Brier", "calibration error"], entries.map(row));
}

function troubles({ rejections, events }) {
  const all = [
    ...rejections.map(([time, topic, reason]) => [time, [tag("bad", "rejected"), " ", h("code", topic)], reason]),
    ...events.map(([time, kind, reason]) => [time, tag("warn", kind.replace("_", " ")), reason]),
  ].sort((one, other) => other[0] - one[0]);
  if (!all.length) return h("p.muted", "Nothing has gone wrong since the daemon started.");
  const item = ([time, what, reason]) =>
    h("li", h("time.muted", new Date(1000 * time).toLocaleString()), " ", what, h("p", reason));
  return h("ul.log", { tabindex: 0 }, all.map(item));
}
