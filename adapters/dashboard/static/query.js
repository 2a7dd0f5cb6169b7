// The question, the choices made about it and a hash to verify are all in the address.

import { drawChart } from "./chart.js";
import { h, right } from "./dom.js";
import { address, card, heading, nothing, number, withCode } from "./parts.js";
import { call, redraw, request, whenPersonChanges } from "./server.js";
import { sourcesCard } from "./sources.js";
import { dataTable } from "./tables.js";

const PATIENCE = { seconds: 600 };
const VERDICTS = {
  match: ["working", "It matches.", "Run again on the same data, it gives the same result."],
  data_changed: ["warn", "The data has changed.", "It is no longer what this answer was made from."],
  reading_changed: ["warn", "The data is read differently now.", "Ask the question again."],
  mismatch: [
    "blocked",
    "It does not match.",
    "The same data gives another result. Do not rely on this answer.",
  ],
};

// A question is run once, and not at each draw. `verdicts` has the outcome for each hash, or null while it runs.
let asked = null;
let verdicts = new Map();
whenPersonChanges(() => ([asked, verdicts] = [null, new Map()]));

const failure = ({ message }) => ({ message });
const problem = (outcome) =>
  h("p.problem", { role: "alert" }, withCode(outcome.message ?? outcome.explanation));

export function query(params) {
  const { q: text = "", chosen = "[]", hash } = params;
  if (text !== asked?.text || chosen !== asked?.chosen) ask(text, chosen);
  if (hash && !verdicts.has(hash)) verify(hash);
  const onsubmit = (event) => {
    event.preventDefault();
    const q = event.target.elements.question.value.trim();
    location.hash = address("query", { q });
    ask(q, "[]");
    redraw();
  };
  return [
    heading("Query"),
    h(
      "form.ask",
      { onsubmit, "data-key": "ask" },
      h("input", {
        name: "question",
        required: true,
        autocomplete: "off",
        autocapitalize: "off",
        "aria-label": "Question",
        placeholder: "sum usd by agent from spend",
        value: text,
      }),
      h("button.primary", "Run"),
    ),
    text && card("Answer", asked.answer ? outcome(asked) : nothing("Running…")),
    verifyCard(params),
    sourcesCard(),
  ];
}

async function ask(text, chosen) {
  const mine = (asked = { text, chosen });
  // A redraw leaves what was typed alone, but Back and the examples must change it.
  const box = document.querySelector("[name=question]");
  if (box) box.value = text;
  if (!text) return;
  const send = async () => request("ask", { text, chosen: JSON.parse(chosen) }, PATIENCE);
  mine.answer = await send().catch(failure);
  redraw();
}

function outcome({ text, chosen, answer }) {
  if (answer.status === "needs_clarification") {
    const { about, unclear, candidates, labels } = answer;
    const choice = (candidate, n) => {
      const choices = JSON.stringify([...JSON.parse(chosen), { about, unclear, candidate }]);
      const onclick = () => (location.hash = address("query", { q: text, chosen: choices }));
      return h("button", { onclick }, labels[n] ?? candidate);
    };
    return [
      h("p", withCode(`${answer.explanation} ${answer.question}`)),
      h(".buttons", candidates.map(choice)),
    ];
  }
  if (answer.status !== "ok") {
    const near = answer.candidates ?? answer.nearest_matches ?? [];
    return [problem(answer), near.length > 0 && h("p", "Candidates: ", near.join(", "))];
  }
  const hash = answer.replay_hash;
  return [
    h("p.explanation", withCode(answer.explanation)),
    answer.undefined && h("p", answer.undefined),
    h(
      ".pair",
      answer.chart && h("figure", h("h3", answer.chart.title), drawChart(answer.chart, null)),
      answer.total_rows === 0 ? nothing("No row matches.") : h(".result", rows(answer)),
    ),
    h(
      ".hash",
      h("span.quiet", "Replay hash"),
      h("code", hash),
      h("button", { onclick: () => verify(hash) }, "Verify"),
    ),
    verdict(hash),
  ];
}

function rows({ data: { columns, rows }, total_rows = rows.length, replay_hash }) {
  const isNumber = (cell) => cell === null || /^-?\d+(\.\d+)?(e[-+]?\d+)?$/.test(cell);
  const numeric = columns.map((_, n) => rows.every((row) => isNumber(row[n])));
  const aligned = (row) =>
    row.map((cell, n) => (numeric[n] ? right(String(cell ?? "")) : String(cell ?? "")));
  const extent = `${number(rows.length)} of ${number(total_rows)} rows`;
  const isPart = rows.length < total_rows;
  return dataTable({
    name: `result ${replay_hash.slice(0, 12)}${isPart ? ` ${rows.length} of ${total_rows} rows` : ""}`,
    headings: aligned(columns),
    items: rows,
    row: aligned,
    foot: isPart && h("span.quiet", `${extent}. To see others, narrow the question or change its order.`),
  });
}

async function verify(hash) {
  const mine = verdicts.set(hash, null);
  const found = /^[0-9a-f]{12,64}$/.test(hash)
    ? call("query.replay", { hash }, PATIENCE).catch(failure)
    : { message: "A replay hash has 64 hex digits. Give at least the first 12." };
  queueMicrotask(redraw);
  mine.set(hash, await found);
  redraw();
}

function verdict(hash, withPlan = false) {
  if (!verdicts.has(hash)) return null;
  const found = verdicts.get(hash);
  if (!found) return nothing("Running it again…");
  if (!found.replay) return problem(found);
  const [hue, word, meaning] = VERDICTS[found.replay];
  // The plan lets the reader see whether the hash belongs to what somebody claims.
  return h(
    `.verdict.${hue}`,
    h("p", h("b", word), ` ${meaning}`),
    withPlan && h("p.quiet", h("code", found.replay_hash.slice(0, 12)), ` ${found.explanation}`),
  );
}

function verifyCard(params) {
  const onsubmit = (event) => {
    event.preventDefault();
    const hash = event.target.elements.hash.value.replaceAll(/[\s`*_.…]/g, "").toLowerCase();
    location.hash = address("query", { ...params, hash });
    verify(hash);
  };
  const input = { name: "hash", required: true, autocomplete: "off", value: params.hash };
  return card(
    "Verify an answer",
    h(
      "form.ask",
      { onsubmit },
      h("input", { ...input, "aria-label": "Replay hash", placeholder: "Paste a replay hash" }),
      h("button", "Verify"),
    ),
    verdict(params.hash, true),
  );
}
