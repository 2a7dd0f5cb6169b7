// What can be asked about. Listing the sources reads them, so the page does not wait for it.

import { h } from "./dom.js";
import { address, card, nothing, number } from "./parts.js";
import { redraw, request, whenPersonChanges } from "./server.js";

const PATIENCE = { seconds: 600 };
const KEPT_SECONDS = 300;
const RETRY_SECONDS = 5;

const unread = () => ({ sources: [], message: "Reading the sources…", until: 0 });
let catalogue = unread();
whenPersonChanges(() => (catalogue = unread()));

export function sourcesCard() {
  if (catalogue.until < Date.now()) load(catalogue);
  return card(
    "Sources",
    catalogue.message && nothing(catalogue.message),
    h(".sources", catalogue.sources.map(source)),
  );
}

/** Every page of a listing: of all sources, or of the fields of one. */
async function list(source) {
  const sources = [];
  for (let offset = 0; offset !== null;) {
    const page = await request("sources", { source, offset }, PATIENCE);
    if (page.status !== "ok") throw new Error(page.message ?? page.explanation);
    sources.push(...page.sources);
    offset = page.next_offset;
  }
  return sources;
}

async function load(mine) {
  mine.until = Infinity;
  try {
    mine.sources = await list();
    mine.message = mine.sources.length ? null : "There is no source that you may read.";
    mine.until = Date.now() + KEPT_SECONDS * 1000;
  } catch ({ message }) {
    Object.assign(mine, { message, until: Date.now() + RETRY_SECONDS * 1000 });
  }
  redraw();
}

function source(listed) {
  const { name, description, fields, more_fields, metrics, examples, error } = listed;
  const showAll = async () => {
    try {
      Object.assign(listed, { fields: (await list(name)).flatMap((page) => page.fields), more_fields: 0 });
    } catch ({ message }) {
      listed.error = message;
    }
    redraw();
  };
  const more = `${number(more_fields)} more ${more_fields === 1 ? "field" : "fields"}`;
  const example = (q) => h("a.chip", { href: address("query", { q }), onclick: () => scrollTo(0, 0) }, q);
  return h(
    ".source",
    { "data-key": name },
    h("h3", name),
    description && h("p", description),
    error && h("p.problem", error),
    h(
      "p.quiet",
      [...fields, ...metrics].map((field) => field.name).join(", "),
      more_fields > 0 && [" and ", h("button.link", { onclick: showAll }, more)],
    ),
    h(".buttons", examples.map(example)),
  );
}
