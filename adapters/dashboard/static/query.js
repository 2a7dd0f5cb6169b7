import { h, right, table, toast } from "./dom.js";
import { card, facts, heading, nothing, number, prose, withCode } from "./parts.js";
import { call, request } from "./server.js";

const MAX_ROWS_SHOWN = 500;
const RETRY_SECONDS = 5;
const VERDICTS = {
  match: "Run again, it gives the same result.",
  data_changed: "The data has changed since.",
  mismatch: "The same data gave another result.",
};

let catalogue = { message: "Reading the sources…" };
let listing = null;
let asked = null;

export function query() {
  listing ??= listSources();
  const { sources = [], message } = catalogue;
  const onsubmit = (event) => {
    event.preventDefault();
    ask(event.target.elements.question.value, []);
  };
  const source = ({ name, description, fields, more_fields, error }) => [
    h("code", name),
    error
      ? h("span.problem", error)
      : [
          prose(description),
          h(
            ".quiet",
            fields.map((field) => field.name).join(", "),
            more_fields > 0 && ` and ${more_fields} more`,
          ),
        ],
  ];
  return [
    heading("Query"),
    h(
      "form.ask",
      { onsubmit, "data-key": "ask" },
      h("input", {
        name: "question",
        required: true,
        autocomplete: "off",
        "aria-label": "Question",
        placeholder: "sum usd by agent from spend",
        value: asked?.text,
      }),
      h("button.primary", "Run"),
    ),
    asked && card("Answer", asked.answer ? outcome(asked) : nothing("Running…")),
    card(
      "Sources",
      sources.length
        ? table(["Name", "Fields"], sources.map(source))
        : nothing(message ?? "There are no sources. Add [sources.NAME] to towline.toml."),
    ),
  ];
}

const redraw = () => dispatchEvent(new Event("refresh"));

async function listSources() {
  catalogue = await call("sources.list").catch(({ message }) => ({ message }));
  redraw();
  if (catalogue.message) setTimeout(() => (listing = null), RETRY_SECONDS * 1000);
}

async function ask(text, chosen) {
  const mine = (asked = { text, chosen });
  redraw();
  mine.answer = await request("ask", { text, chosen }).catch(({ message }) => ({ message }));
  redraw();
}

function outcome({ text, chosen, answer }) {
  if (answer.status === "needs_clarification") {
    const { about, unclear } = answer;
    const choice = (candidate) =>
      h("button", { onclick: () => ask(text, [...chosen, { about, unclear, candidate }]) }, candidate);
    return [h("p", withCode(answer.question)), h(".buttons", answer.candidates.map(choice))];
  }
  if (answer.status !== "ok")
    return h("p.problem", { role: "alert" }, withCode(answer.message ?? answer.explanation));
  const verify = () =>
    call("query.replay", { hash: answer.replay_hash }).then(
      (found) => toast(VERDICTS[found.replay] ?? found.message),
      (error) => toast(error.message),
    );
  return [
    h("p", withCode(answer.explanation)),
    answer.data ? rows(answer) : h("pre", JSON.stringify(answer.value, null, 2)),
    answer.undefined && h("p", answer.undefined),
    facts({ "Replay hash": h("code", answer.replay_hash) }),
    h(".buttons", h("button", { onclick: verify }, "Verify")),
  ];
}

function rows(answer) {
  const { columns, rows } = answer.data;
  const numeric = columns.map((_, n) =>
    rows.every((row) => row[n] === null || /^-?[\d.]+(e[-+]?\d+)?$/.test(row[n])),
  );
  const aligned = (row) =>
    row.map((cell, n) => (numeric[n] ? right(String(cell ?? "")) : String(cell ?? "")));
  const showAll = async () => {
    asked.answer = await call("query.result", { result_id: answer.result_id }).catch(({ message }) => ({
      message,
    }));
    asked.isWhole = true;
    redraw();
  };
  const shown = rows.slice(0, MAX_ROWS_SHOWN);
  return [
    h(".result", table(aligned(columns), shown.map(aligned))),
    shown.length < answer.total_rows &&
      h(
        "p.quiet",
        `${number(shown.length)} of ${number(answer.total_rows)} rows. `,
        answer.truncated && !asked.isWhole && h("button.link", { onclick: showAll }, "Show more"),
      ),
  ];
}
