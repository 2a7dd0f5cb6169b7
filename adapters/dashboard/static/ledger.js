import { dialog, h, right, table } from "./dom.js";
import {
  address,
  card,
  choices,
  dollars,
  exactDollars,
  facts,
  heading,
  moment,
  name,
  nothing,
  number,
  periods,
  pill,
  timeZone,
} from "./parts.js";
import { call, personName } from "./server.js";

// In the order in which a drill-down goes through them.
const DIMENSIONS = {
  agent: "Agent",
  identity: "Identity",
  model: "Model",
  task: "Task",
  project: "Project",
  owner: "Owner",
  day: "Day",
};

export async function ledger(params) {
  const [period, by] = [Number(params.period ?? 18000), params.by ?? "agent"];
  const { agent, identity, model, project, owner, task, day } = params;
  const selection = {
    agent,
    identity,
    model,
    project,
    owner,
    task_id: task && Number(task),
    ...(day ? wholeDay(day) : { period_seconds: period }),
  };
  const [report, journal] = await Promise.all([
    call("spend.report", { ...selection, by, time_zone: timeZone, limit: 15 }),
    call("ledger.entries", { ...selection, cursor: params.cursor, limit: 25 }),
  ]);
  const here = (changes) => address("ledger", { ...params, cursor: null, ...changes });
  const dimensions = Object.keys(DIMENSIONS);
  const next = dimensions.slice(dimensions.indexOf(by) + 1).find((each) => !params[each]) ?? by;
  const largest = Math.max(...report.rows.map((row) => row.usd));
  const group = async (row) => [
    h(
      "a.name",
      { href: here({ [by]: row.key, by: next }) },
      by === "owner" ? await personName(row.key) : (row.name ?? row.key),
    ),
    h(".meter.hue0", h("i", { style: { width: `${Math.max(0, (100 * row.usd) / largest || 0)}%` } })),
    ...[row.responses, row.input_tokens, row.output_tokens].map((count) => right(number(count))),
    right(dollars(row.usd)),
  ];
  const groups = await Promise.all(report.rows.map(group));
  if (Number(report.other_usd)) {
    groups.push([
      h("span.quiet", report.truncated ? "All the rest" : `With no ${by}`),
      "",
      "",
      "",
      "",
      right(dollars(report.other_usd)),
    ]);
  }
  const filter = (each) =>
    params[each] &&
    h(
      "a.chip",
      { href: here({ [each]: null, by: each }), "aria-label": `Remove ${each} ${params[each]}` },
      `${each}: ${params[each]} ×`,
    );
  return [
    heading("Ledger", !day && periods("ledger", params, period)),
    card(
      "Total",
      h(
        ".amount",
        h("b", dollars(report.total_usd)),
        h(
          "span.quiet",
          `${number(report.responses)} response${report.responses === 1 ? "" : "s"}`,
          Number(report.notional_usd) > 0 && `, ${dollars(report.notional_usd)} on flat-rate plans`,
        ),
        dimensions.map(filter),
      ),
      choices("Group by", DIMENSIONS, by, (each) => here({ by: each })),
      groups.length > 0 &&
        table(
          [DIMENSIONS[by], "", right("Responses"), right("Tokens in"), right("Tokens out"), right("Spent")],
          groups,
        ),
    ),
    card(
      "Entries",
      journal.entries.length
        ? table(
            ["When", "Agent", "Model", "Kind", right("Tokens in"), right("Tokens out"), right("Amount")],
            journal.entries.map(entryRow),
          )
        : nothing("Nothing was spent in this period."),
      h(
        ".pager",
        params.cursor && h("a", { href: here({}) }, "Latest"),
        journal.cursor && h("a", { href: here({ cursor: journal.cursor }) }, "Older"),
      ),
    ),
  ];
}

function wholeDay(day) {
  const since = new Date(`${day}T00:00`);
  return { since, until: new Date(since.getFullYear(), since.getMonth(), since.getDate() + 1) };
}

function entryRow(entry) {
  const row = [
    moment(entry.at, true),
    name(entry.identity ?? entry.agent),
    [name(entry.model), entry.estimated && pill("warn", "estimated")],
    entry.kind,
    ...[entry.input_tokens, entry.output_tokens].map((count) => right(count != null && number(count))),
    right(h("button.link", { onclick: () => showEntry(entry) }, exactDollars(entry.amount))),
  ];
  return Object.assign(row, { key: entry.entry_id });
}

function showEntry(entry) {
  const listed = (values) =>
    values && Object.entries(values).map(([unit, value]) => h("div", `${unit}: ${value}`));
  const body = facts({
    Amount: exactDollars(entry.amount),
    When: moment(entry.at, true),
    Debit: entry.debit,
    Credit: entry.credit,
    Agent: entry.identity ?? entry.agent,
    Task: entry.task_id,
    Project: entry.project,
    Provider: entry.provider,
    Model: entry.model,
    Response: entry.response,
    Corrects: entry.corrects,
    Usage: listed(entry.usage),
    Rates: entry.rates
      ? [listed(entry.rates), h("span.quiet", "Dollars per million tokens, or per thousand requests")]
      : "The reporter stated the cost.",
  });
  dialog({ title: `Entry ${entry.entry_id}`, body, no: "Close" });
}
