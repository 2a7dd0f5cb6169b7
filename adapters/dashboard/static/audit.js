import { h } from "./dom.js";
import { learnPeople, learnScopes, learnTasks, personName, scopeName, taskName } from "./names.js";
import {
  address,
  card,
  duration,
  exactDollars,
  heading,
  inWords,
  moment,
  name,
  nothing,
  prose,
} from "./parts.js";
import { call } from "./server.js";
import { dataTable, keyed } from "./tables.js";

const LARGEST_PAGE = 200;
const IN_MICROSECONDS = new Set(["lasted", "waited"]);
const ABOUT_A_SCOPE = /^(budget|stop)\./;
const TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d[\d:.]*(Z|[+-]\d\d:\d\d)$/;

export async function audit(params) {
  const kinds = params.kind ? [params.kind] : [];
  const page = await loadEvents({ kinds, before: params.before && Number(params.before) });
  async function* pages() {
    let before = null;
    do {
      const found = await loadEvents({ kinds, before, limit: LARGEST_PAGE });
      yield found.events;
      before = found.older;
    } while (before);
  }
  const onchange = ({ target }) => (location.hash = address("audit", { kind: target.value }));
  const option = (kind) => h("option", { value: kind, selected: kind === params.kind }, kind);
  const foot = h(
    ".pager",
    params.before && h("a", { href: address("audit", { kind: params.kind }) }, "Latest"),
    page.older && h("a", { href: address("audit", { ...params, before: page.older }) }, "Older"),
  );
  return [
    heading(
      "Audit log",
      h(
        "select",
        { onchange, "aria-label": "Kind of event", "data-key": params.kind ?? "all" },
        h("option", { value: "" }, "All but routine traffic"),
        page.kinds.map(option),
      ),
    ),
    card(
      "Events",
      page.events.length
        ? dataTable({
            name: `audit log ${params.kind ?? ""}`.trim(),
            headings: ["When", "Who", "What", "Subject", "Details"],
            items: page.events,
            row,
            foot,
            download: { pages },
          })
        : [nothing("Nothing of this kind has happened."), foot],
    ),
  ];
}

const userIn = (actor) => String(actor).match(/^slack:(\w+)$/)?.[1];
const isAboutTask = ({ kind, subject }) => kind.startsWith("task.") && /^\d+$/.test(subject);

async function loadEvents(asked) {
  const page = await call("audit.list", asked);
  const { events, names } = page;
  await Promise.all([
    learnPeople(
      events.flatMap(({ actor, data }) => [data.owner, ...[actor, ...Object.values(data)].map(userIn)]),
    ),
    learnTasks(events.filter(isAboutTask).map(({ subject }) => subject)),
    learnScopes(events.filter(({ kind }) => ABOUT_A_SCOPE.test(kind)).map(({ subject }) => subject)),
  ]);
  const named = (event) => ({
    ...event,
    who: personName(userIn(event.actor)) ?? names[event.actor] ?? event.actor,
  });
  return { ...page, events: events.map(named) };
}

function row(event) {
  const { id, at, actor, who, kind, subject, data } = event;
  const details = Object.entries(data)
    .filter(
      ([key, value]) => value !== null && value !== subject && !(key === "window_seconds" && data.period),
    )
    .map(([key, value]) => `${inWords(key.replace(/_(usd|seconds)$/, ""))}: ${detail(key, value)}`);
  return keyed(id, [
    moment(at, true),
    h("span", { title: actor }, name(who)),
    h("a", { href: address("audit", { kind }) }, kind),
    name(isAboutTask(event) ? taskName(subject) : ABOUT_A_SCOPE.test(kind) ? scopeName(subject) : subject),
    details.length > 0 && h(".quiet", prose(details.join(" · "))),
  ]);
}

function detail(key, value) {
  if (IN_MICROSECONDS.has(key)) return duration(value / 1e6);
  if (key.endsWith("_seconds")) return duration(value);
  if (key.endsWith("_usd")) return exactDollars(value);
  if (key === "owner" || userIn(value)) return personName(userIn(value) ?? value);
  if (Array.isArray(value)) return value.map((each) => detail(key, each)).join(", ") || "none";
  if (typeof value === "object") return JSON.stringify(value);
  return TIME.test(value) ? moment(value).textContent : value;
}
