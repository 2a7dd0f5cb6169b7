import { bypass, endOverride, per, setLimit, steerFleet } from "./actions.js";
import { periodOf } from "./calendar.js";
import { h, right } from "./dom.js";
import { learnPeople, learnScopes, personName, scopeName } from "./names.js";
import {
  address,
  between,
  card,
  dollars,
  duration,
  heading,
  leftOut,
  moment,
  money,
  name,
  pill,
} from "./parts.js";
import { call, me } from "./server.js";
import { dataTable } from "./tables.js";

const STATES = {
  none: ["working", "within budget"],
  warn: ["warn", "nearly used up"],
  cap: ["cap", "used up"],
};
const PERIODS = { day: "today", week: "this week", month: "this month" };

export async function budgets() {
  const { budgets, overrides } = await listBudgets();
  const [budget, ...other_budgets] = budgets;
  return [heading("Budgets"), budgetCard({ budget, other_budgets, overrides, at: me.now })];
}

export const learnBudgets = (budgets, overrides) =>
  Promise.all([
    learnScopes([...budgets.map(({ scope }) => scope), ...overrides.map(({ target }) => target)]),
    learnPeople(overrides.map(({ owner }) => owner)),
  ]);

async function listBudgets() {
  const found = await call("budgets.list");
  await learnBudgets(found.budgets, found.overrides);
  return found;
}

export function budgetCard({ budget, other_budgets, total_other_budgets, overrides, total_overrides, at }) {
  const share = (amount) => `${Math.max(0, Math.min(100, (100 * amount) / budget.limit_usd || 0))}%`;
  const limited = budget.limit_usd !== null;
  const [hue, words] = STATES[budget.state];
  return card(
    "Budget",
    h(
      ".amount",
      h("a", { href: address("ledger", periodOf(budget)) }, dollars(budget.spent_usd)),
      h(
        "span.quiet",
        limited && `of ${dollars(budget.limit_usd)} `,
        PERIODS[budget.period] ?? `in the last ${duration(budget.window_seconds)}`,
      ),
      limited ? pill(hue, words) : pill("idle", "no limit"),
    ),
    limited &&
      h(
        `.meter.${hue}`,
        h("i", { style: { width: share(budget.spent_usd) } }),
        h("i.held", { style: { width: share(budget.held_usd) } }),
      ),
    h(
      "p.quiet",
      `Burning ${dollars(budget.burn_usd_per_hour)} an hour. Running tasks hold ${dollars(budget.held_usd)}.`,
    ),
    h("p", outlook(budget, at)),
    overrides.map(override),
    leftOut(overrides.length, total_overrides, "#budgets"),
    other_budgets.length > 0 &&
      otherBudgets(other_budgets, leftOut(other_budgets.length, total_other_budgets, "#budgets")),
    h(".buttons.foot", setLimit(budget), limited && bypass(), steerFleet(budget.overridden_by === "pause")),
  );
}

function outlook({ work_resumes_at, resumes_at, overridden_by }, at) {
  const when = (time) => [h("b", moment(time)), `, in ${between(at, time)}.`];
  if (work_resumes_at) return ["Work resumes at ", when(work_resumes_at)];
  if (overridden_by === "pause") return "No new work starts until someone resumes the fleet.";
  return resumes_at && [overridden_by && "Work goes on. ", "The budget has room again at ", when(resumes_at)];
}

const override = (each) =>
  h(
    ".override",
    { "data-key": `${each.kind} ${each.target} ${each.owner} ${each.since}` },
    h(
      "span",
      pill(each.kind === "pause" ? "cap" : "warn", each.kind),
      ` ${scopeName(each.target)}`,
      each.owner && ` of ${personName(each.owner)}`,
      `, by ${each.operator}`,
      each.until && [" until ", moment(each.until)],
      each.reason && `: ${each.reason}`,
    ),
    endOverride(each),
  );

const otherBudgets = (items, foot) =>
  dataTable({
    name: "budgets",
    headings: ["Other budget", "State", right("Spent"), right("Limit"), ""],
    items,
    row: (each) => [
      [name(scopeName(each.scope)), h("span.quiet", ` ${per(each)}`)],
      pill(...STATES[each.state]),
      right(money(each.spent_usd)),
      right(each.limit_usd !== null && money(each.limit_usd)),
      right(setLimit(each)),
    ],
    foot,
    download: {
      async *pages() {
        yield (await listBudgets()).budgets;
      },
    },
  });
