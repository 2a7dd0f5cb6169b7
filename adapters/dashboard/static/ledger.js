import { dayName, periodName, periodPicker, stretchOf, zoneNote, zoneOf } from "./calendar.js";
import { h, right } from "./dom.js";
import { entriesCard, loadEntries } from "./entries.js";
import { learnPeople, learnTasks, personName, taskName } from "./names.js";
import { address, card, choices, counted, dollars, heading, money, number } from "./parts.js";
import { call } from "./server.js";
import { LARGEST_PAGE, dataTable, keyed } from "./tables.js";

const GROUPS = 25;
const ENTRIES = 25;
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
const NAMES = { owner: personName, task: taskName, day: dayName };

const nameOf = (dimension, key) => NAMES[dimension]?.(key) ?? key;

export async function ledger(params) {
  const [by, offset] = [params.by ?? "agent", Number(params.offset ?? 0)];
  const { agent, identity, model, project, owner, task } = params;
  const selection = {
    agent,
    identity,
    model,
    project,
    owner,
    task_id: task && Number(task),
    ...stretchOf(params),
  };
  const [report, journal] = await Promise.all([
    loadReport({ ...selection, by, offset, limit: GROUPS }),
    loadEntries({ ...selection, cursor: params.cursor, limit: ENTRIES }),
    learnPeople([owner]),
    learnTasks([task]),
  ]);
  const here = (changes) => address("ledger", { ...params, cursor: null, offset: null, ...changes });
  const narrowed = Object.keys(DIMENSIONS).filter((each) => params[each]);
  const chip = (each) =>
    h(
      "a.chip",
      {
        href: here({ [each]: null, by: each }),
        "aria-label": `Remove ${each} ${nameOf(each, params[each])}`,
      },
      `${each}: ${nameOf(each, params[each])} ×`,
    );
  // What is booked during a download is left out of it, so that its pages add up.
  const download = { ...selection, period_seconds: null, since: report.since, until: report.until };
  const title = [periodName(params), ...narrowed.map((each) => nameOf(each, params[each]))].join(" ");
  return [
    heading("Ledger", periodPicker(params, here)),
    card(
      "Total",
      h(
        ".amount",
        h("b", dollars(report.total_usd)),
        h(
          "span.quiet",
          `${periodName(params)} · ${number(report.responses)} response${report.responses === 1 ? "" : "s"}`,
          Number(report.notional_usd) > 0 && `, ${dollars(report.notional_usd)} on flat-rate plans`,
        ),
        narrowed.map(chip),
      ),
      zoneNote(params, here),
      choices("Group by", DIMENSIONS, by, (each) => here({ by: each })),
      groups(report, { params, here, download, title }),
    ),
    entriesCard(journal, { params, download, title, zone: zoneOf(params) }),
  ];
}

async function loadReport(asked) {
  const report = await call("spend.report", asked);
  if (asked.by === "owner") await learnPeople(report.rows.map(({ key }) => key));
  const named = (row) => ({ ...row, name: asked.by === "task" ? row.name : nameOf(asked.by, row.key) });
  return { ...report, rows: report.rows.map(named) };
}

function groups(report, { params, here, download, title }) {
  const [{ by }, offset] = [report, Number(params.offset ?? 0)];
  const dimensions = Object.keys(DIMENSIONS);
  const after = dimensions.indexOf(by) + 1;
  const next = [...dimensions.slice(after), ...dimensions].find((each) => each !== by && !params[each]) ?? by;
  const largest = Math.max(...report.rows.map((row) => row.usd));
  const figures = (group) => [group.responses, group.input_tokens, group.output_tokens].map(counted);
  const row = (group) =>
    keyed(group.key, [
      group.key
        ? h("a.name", { href: here({ [by]: group.key, by: next }) }, group.name)
        : h("span.quiet", group.name),
      group.key &&
        h(".meter.hue0", h("i", { style: { width: `${Math.max(0, (100 * group.usd) / largest || 0)}%` } })),
      ...figures(group),
      right(money(group.usd)),
    ]);
  const isPaged = report.truncated || offset > 0;
  const rest = { name: isPaged ? "All that is not on this page" : `With no ${by}`, usd: report.other_usd };
  const items = Number(report.other_usd) ? [...report.rows, rest] : report.rows;
  const step = (label, to) => h("a", { href: here({ offset: to, cursor: params.cursor }) }, label);
  const counts = [right("Responses"), right("Tokens in"), right("Tokens out")];
  return (
    items.length > 0 &&
    dataTable({
      name: `spend by ${by} ${title}`,
      headings: [DIMENSIONS[by], "", ...counts, right("Spent")],
      items,
      row,
      foot: h(
        ".pager",
        offset > 0 && step("Previous", Math.max(0, offset - GROUPS)),
        report.truncated && step("Next", offset + GROUPS),
      ),
      download: {
        headings: [DIMENSIONS[by], ...counts, "Spent (USD)", "Of which on flat-rate plans (USD)"],
        row: (group) => [
          (by === "day" && group.key) || group.name,
          ...figures(group),
          group.usd,
          group.notional_usd,
        ],
        pages: () => everyGroup({ ...download, by }),
      },
    })
  );
}

// Sums of money are exact, in billionths of a dollar.
const toNanos = (usd) => BigInt(usd.replace(/\.(\d+)$/, (_, fraction) => fraction.padEnd(9, "0")));
const EXACT = new Intl.NumberFormat("en", {
  useGrouping: false,
  minimumFractionDigits: 2,
  maximumFractionDigits: 9,
});
const toUsd = (nanos) => EXACT.format(`${nanos}e-9`);

/** A last row has the spend that is in no group, so that the file adds up to the total. */
async function* everyGroup(asked) {
  const rows = [];
  let page;
  do {
    page = await loadReport({ ...asked, offset: rows.length, limit: LARGEST_PAGE });
    rows.push(...page.rows);
  } while (page.truncated);
  const left = (total, key, read = BigInt) => rows.reduce((rest, row) => rest - read(row[key]), read(total));
  const rest = { name: `With no ${asked.by}` };
  for (const key of ["responses", "input_tokens", "output_tokens"]) rest[key] = left(page[key], key);
  rest.usd = toUsd(left(page.total_usd, "usd", toNanos));
  rest.notional_usd = toUsd(left(page.notional_usd, "notional_usd", toNanos));
  yield Number(rest.usd) || rest.responses ? [...rows, rest] : rows;
}
