import { h, table } from "./dom.js";
import { address, card, duration, heading, moment, name, nothing, prose } from "./parts.js";
import { call, personName } from "./server.js";

const IN_MICROSECONDS = new Set(["lasted", "waited"]);

export async function audit(params) {
  const page = await call("audit.list", {
    kinds: params.kind ? [params.kind] : [],
    before: params.before && Number(params.before),
  });
  const detail = ([key, value]) =>
    `${key.replaceAll("_", " ")}: ${IN_MICROSECONDS.has(key) ? duration(value / 1e6) : typeof value === "object" ? JSON.stringify(value) : value}`;
  const row = async ({ id, at, actor, kind, subject, data }) =>
    Object.assign(
      [
        moment(at, true),
        h(
          "span",
          { title: actor },
          name(actor.startsWith("slack:") ? await personName(actor.slice(6)) : (page.names[actor] ?? actor)),
        ),
        h("a", { href: address("audit", { kind }) }, kind),
        h("code", subject),
        h(
          ".quiet",
          prose(
            Object.entries(data)
              .filter(([, value]) => value !== null)
              .map(detail)
              .join(" · "),
          ),
        ),
      ],
      { key: id },
    );
  const onchange = ({ target }) => (location.hash = address("audit", { kind: target.value }));
  const option = (kind) => h("option", { value: kind, selected: kind === params.kind }, kind);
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
        ? table(["When", "Who", "What", "Subject", "Details"], await Promise.all(page.events.map(row)))
        : nothing("Nothing of this kind has happened."),
      h(
        ".pager",
        params.before && h("a", { href: address("audit", { kind: params.kind }) }, "Latest"),
        page.older && h("a", { href: address("audit", { ...params, before: page.older }) }, "Older"),
      ),
    ),
  ];
}
