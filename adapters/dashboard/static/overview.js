import { answers, breakLease, bypass, endOverride, message, setLimit, steerAgent, steerFleet } from "./actions.js";
import { h, right, table } from "./dom.js";
import {
  address,
  between,
  card,
  chartCard,
  dollars,
  duration,
  leftOut,
  moment,
  name,
  number,
  pill,
  prose,
  timeZone,
} from "./parts.js";
import { call } from "./server.js";
import { taskTable } from "./tasks.js";

const BUDGET_STATES = {
  none: ["working", "within budget"],
  warn: ["warn", "nearly used up"],
  cap: ["cap", "used up"],
};

const PERIODS = { day: "today", week: "this week", month: "this month" };

export async function overview() {
  const [now, stats] = await Promise.all([
    call("overview.get", { limit: 8 }),
    call("stats.get", { charts: ["spend"], time_zone: timeZone }),
  ]);
  const counts = now.agent_counts;
  const open = Object.values(now.task_counts).reduce((a, b) => a + b);
  const shownOpen = now.tasks.filter((task) => task.state !== "failed").length;
  const tiles = [
    tile(counts.blocked, "blocked", "timeline", counts.blocked > 0),
    tile(counts.working, "working", "timeline"),
    tile(counts.idle, "idle", "timeline"),
    tile(counts.quiet, "quiet", "timeline"),
    tile(now.total_leases, now.total_leases === 1 ? "lease" : "leases", "leases"),
    tile(open, open === 1 ? "task" : "tasks", "tasks"),
  ];
  return [
    h(`h1.headline.${now.needs_attention ? "urgent" : ""}`, now.headline),
    now.is_empty && howToBegin(),
    now.approvals.length > 0 &&
      card(
        "Needs you",
        now.approvals.map((approval) => approvalBox(approval, now.at)),
        leftOut(now.approvals.length, now.total_approvals),
      ),
    h(
      ".pair",
      { "data-key": "money" },
      h(".stack", budgetCard(now), h(".tiles", tiles)),
      chartCard(stats.charts[0]),
    ),
    now.blocked.length > 0 &&
      card(
        "Blocked agents",
        agentTable(now.blocked, now.at),
        leftOut(now.blocked.length, counts.blocked, "#timeline"),
      ),
    now.contended.length > 0 &&
      card("Contended leases", queues(now), leftOut(now.contended.length, now.total_contended, "#leases")),
    now.tasks.length > 0 && card("Tasks", taskTable(now.tasks), leftOut(shownOpen, open, "#tasks")),
    now.others.length > 0 &&
      card(
        "Everyone else",
        agentTable(now.others, now.at),
        leftOut(now.others.length, counts.working + counts.idle, "#timeline"),
      ),
  ];
}

const howToBegin = () =>
  card(
    "How to begin",
    h("p", "Connect Claude Code, Codex or Gemini CLI, on the machine where it runs:"),
    h("pre", "towline connect claude"),
    h("p", "Or make a token for an agent of your own:"),
    h("pre", "towline token create NAME"),
  );

// The key keeps a button with its own request when the list changes under the pointer.
const approvalBox = (approval, at) =>
  h(
    ".approval",
    { "data-key": approval.approval_id },
    h("p", name(approval.identity), ` asked ${between(approval.asked_at, at)} ago`, approval.tool && [": ", approval.tool]),
    h("pre", approval.text),
    !approval.whole && h("p.quiet", "This is not all of it, so it can be allowed only at the agent's keyboard."),
    h(".buttons", answers(approval)),
  );

const tile = (count, label, page, urgent) =>
  h(`a.tile.${urgent ? "urgent" : ""}`, { href: `#${page}` }, h("b", number(count)), label);

function budgetCard({ budget, other_budgets, total_other_budgets, overrides, total_overrides, at }) {
  const isPaused = overrides.some(({ kind, target }) => kind === "pause" && target === "fleet");
  const share = (amount) => `${Math.max(0, Math.min(100, (100 * amount) / budget.limit_usd || 0))}%`;
  const limited = budget.limit_usd !== null;
  const [hue, words] = BUDGET_STATES[budget.state];
  const override = (each) =>
    h(
      ".override",
      h(
        "span",
        pill(each.kind === "pause" ? "cap" : "warn", each.kind),
        ` ${each.target}, by ${each.operator}`,
        each.until && [" until ", moment(each.until)],
        each.reason && `: ${each.reason}`,
      ),
      endOverride(each),
    );
  const other = (each) => [
    [name(each.scope), h("span.quiet", ` per ${each.period ?? duration(each.window_seconds)}`)],
    pill(...BUDGET_STATES[each.state]),
    right(`${dollars(each.spent_usd)} of ${dollars(each.limit_usd)}`),
    right(setLimit(each)),
  ];
  return card(
    "Budget",
    h(
      ".amount",
      h("a", { href: address("ledger", { period: budget.window_seconds }) }, dollars(budget.spent_usd)),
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
    budget.resumes_at &&
      h(
        "p",
        budget.overridden_by ? "There is room again at " : "Work resumes at ",
        h("b", moment(budget.resumes_at)),
        `, in ${between(at, budget.resumes_at)}.`,
      ),
    overrides.map(override),
    leftOut(overrides.length, total_overrides),
    other_budgets.length > 0 &&
      table(["Narrower budget", "State", right("Spent"), ""], other_budgets.map(other)),
    leftOut(other_budgets.length, total_other_budgets),
    h(".buttons.foot", setLimit(budget), limited && bypass(), steerFleet(isPaused)),
  );
}

const doing = ({ project, branch, task_id, step, step_at, turn_usd }, at) =>
  [
    [project, branch].filter(Boolean).join(" on "),
    task_id && `task #${task_id}`,
    step && `${step}, ${between(step_at, at)} ago`,
    Number(turn_usd) && `${dollars(turn_usd)} this turn`,
  ]
    .filter(Boolean)
    .join(" · ");

function agentTable(agents, at) {
  const row = (agent) =>
    Object.assign(
      [
        h("a.name", { href: address("timeline", { search: agent.identity }) }, agent.identity),
        [
          pill(agent.state),
          agent.stop && pill("warn", agent.stop),
          agent.paused && pill("warn", "paused"),
          agent.quiet && pill("idle", "quiet"),
        ],
        right(between(agent.since, at)),
        [prose(agent.reason), h(".quiet", prose(doing(agent, at)))],
        right(
          h(
            "a",
            { href: address("ledger", { identity: agent.identity, by: "model" }) },
            dollars(agent.spent_usd),
          ),
        ),
        right(message(agent.identity), steerAgent(agent)),
      ],
      { key: agent.identity },
    );
  return table(["Agent", "State", right("For"), "Doing", right("Spent"), ""], agents.map(row));
}

function queues({ contended, at }) {
  const holder = (lease) =>
    h(
      ".override",
      h(
        "span",
        name(lease.label),
        h("span.quiet", ` for another ${between(at, lease.expires_at)}`),
        prose(lease.reason),
      ),
      breakLease(lease),
    );
  const waiter = ({ label, since }) => h("div", name(label), h("span.quiet", ` ${between(since, at)}`));
  const row = (queue) =>
    Object.assign(
      [
        h("code", queue.resource),
        [queue.waiters.map(waiter), leftOut(queue.waiters.length, queue.total_waiters)],
        [queue.holders.map(holder), leftOut(queue.holders.length, queue.total_holders)],
      ],
      { key: queue.resource },
    );
  return table(["Resource", "Waiting, first in line first", "Held by"], contended.map(row));
}
