// Keeps the page in step with the daemon and with the address, which holds the entity and what is supposed.

import { h, show } from "./dom.js";
import { showEntity, showSupposed } from "./entity.js";
import { showOverview, showWaiting } from "./overview.js";
import { tag } from "./parts.js";

const EVERY = 1000; // milliseconds between updates; a busy daemon makes them wait
const PATIENCE = 180000; // a first view may compile kernels
const element = (id) => document.getElementById(id);

/** Polls a document. Calling the result fetches at once, and drops any answer that is under way. */
function follow(path, parameters, receive) {
  let timer, pending;
  async function poll(update) {
    clearTimeout(timer);
    pending?.abort();
    const own = (pending = new AbortController());
    const query = document.hidden && update ? null : parameters();
    let answer;
    try {
      const signal = AbortSignal.any([own.signal, AbortSignal.timeout(PATIENCE)]);
      answer =
        query && (await (await fetch(`${path}?${new URLSearchParams({ ...query, ...update })}`, { signal })).json());
    } catch {
      answer = { error: "the daemon does not answer", lost: true };
    }
    if (own.signal.aborted) return;
    // On the same beat, so that the list and the entity show the same moment.
    timer = setTimeout(poll, EVERY - (Date.now() % EVERY), { update: 1 });
    if (answer) receive(answer);
  }
  return () => poll();
}

function place() {
  const address = new URLSearchParams(location.hash.slice(1));
  const given = Object.fromEntries(
    [...address].filter(([key]) => key.startsWith("if.")).map(([key, state]) => [key.slice(3), state || null]),
  );
  return { entity: address.get("entity"), about: address.get("about") ?? "", given };
}

function go(changes) {
  const { entity, about, given } = { ...place(), ...changes };
  const supposed = Object.entries(given).map(([name, state]) => [`if.${name}`, state ?? ""]);
  location.hash = new URLSearchParams([["entity", entity], ...(about ? [["about", about]] : []), ...supposed]);
}

const refreshEntity = follow(
  "api/entity",
  () => {
    const { entity, about, given } = place();
    if (entity === null) return null;
    // The graph may be hidden yet, and this is as wide.
    return { name: entity, about, given: JSON.stringify(given), width: element("troubles").clientWidth };
  },
  (view) => {
    if (view.lost) return;
    element("entity").hidden = "error" in view;
    if (view.error) show("heading", h("p.problem", view.error));
    else showEntity(view, place().given);
  },
);

const refreshOverview = follow(
  "api/overview",
  () => ({ search: element("search").value }),
  (overview) => {
    const trouble = overview.error ?? overview.trouble;
    show("connection", tag(trouble ? "bad" : "good", trouble ?? "live"));
    document.body.classList.toggle("outdated", Boolean(trouble));
    if (overview.error) return;
    if (place().entity === null && overview.entities.length) {
      location.replace(`#${new URLSearchParams({ entity: overview.entities[0].name })}`);
    } else if (place().entity === null) {
      showWaiting(overview);
    }
    document.title = [place().entity, overview.name, "agentd"].filter(Boolean).join(" · ");
    showOverview({ ...overview, entities: steadied(overview.entities) }, place().entity);
  },
);

/** While someone is choosing from the list, entries keep their places. */
function steadied(entities) {
  const list = element("entities");
  if (!list.matches(":hover, :has(:focus-visible)") || document.activeElement === element("search")) return entities;
  const fresh = new Map(entities.map((entity) => [entity.name, entity]));
  const kept = [...list.children].map(({ dataset: { name } }) => fresh.get(name) ?? { name });
  return [...kept, ...entities.filter(({ name }) => !kept.some((entity) => entity.name === name))].slice(
    0,
    entities.length,
  );
}

function without(name) {
  return Object.fromEntries(Object.entries(place().given).filter(([other]) => other !== name));
}

/** A name asks why. A state is supposed, or no longer; the state of a live reading supposes that reading away. */
function choose(target) {
  const part = target.closest(".state, .title");
  if (!part) return;
  const node = part.closest(".node");
  const name = decodeURIComponent(node.dataset.variable);
  if (part.matches(".title")) return go({ about: name });
  const state = decodeURIComponent(part.dataset.state);
  const { given } = place();
  if (given[name] === state) go({ given: without(name) });
  else go({ given: { ...given, [name]: node.matches(".read") && part.matches(".sure") ? null : state } });
}

function refresh() {
  showSupposed(place().given);
  if (place().entity !== null && element("entity").hidden) {
    show("heading", h("p.muted", "Working it out. The first view on a machine compiles kernels, for some seconds."));
  }
  refreshOverview();
  refreshEntity();
}

element("graph").addEventListener("click", ({ target }) => choose(target));
element("graph").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" && event.key !== " ") return;
  event.preventDefault();
  choose(event.target);
});
element("supposing").addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button) go({ given: "drop" in button.dataset ? without(button.dataset.drop) : {} });
});
element("enlarge").addEventListener("click", ({ target }) => {
  target.ariaPressed = target.ariaPressed === "false";
  target.textContent = target.ariaPressed === "true" ? "Close" : "Whole graph";
});
element("search").addEventListener("input", refreshOverview);
element("search").addEventListener(
  "keydown",
  ({ key }) => key === "Enter" && element("entities").querySelector("a")?.click(),
);
document.addEventListener("keydown", (event) => {
  if (event.target === element("search")) return;
  if (event.key === "Escape" && place().entity !== null) go({ given: {} });
  if (event.key === "/") {
    event.preventDefault();
    element("search").focus();
  }
});
window.addEventListener("hashchange", refresh);
refresh();
