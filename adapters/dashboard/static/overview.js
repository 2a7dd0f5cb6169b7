import { breakLease } from "./actions.js";
import { agentTable } from "./agents.js";
import { approvalBox } from "./approvals.js";
import { budgetCard, learnBudgets } from "./budgets.js";
import { periodOf } from "./calendar.js";
import { h } from "./dom.js";
import { waiterFile } from "./leases.js";
import {
  address,
  between,
  capitalised,
  card,
  chartCard,
  leftOut,
  name,
  number,
  prose,
  timeZone,
} from "./parts.js";
import { call } from "./server.js";
import { dataTable, keyed } from "./tables.js";
import { learnWhy, taskTable } from "./tasks.js";

const WHERE_TO_LOOK = { agents: address("agents", { status: "blocked" }), conflicts: "#leases" };

export async function overview() {
  const [now, stats] = await Promise.all([
    call("overview.get", { limit: 8 }),
    call("stats.get", { charts: ["spend"], time_zone: timeZone }),
  ]);
  await Promise.all([learnBudgets(now.other_budgets, now.overrides), learnWhy(now.tasks)]);
  const counts = now.agent_counts;
  const open = Object.values(now.task_counts).reduce((a, b) => a + b);
  const shownOpen = now.tasks.filter((task) => task.state !== "failed").length;
  const isStuck = (task) => task.needs_person || task.state === "failed";
  const [stuck, moving] = [now.tasks.filter(isStuck), now.tasks.filter((task) => !isStuck(task))];
  const moreTasks = () => leftOut(shownOpen, open, "#tasks");
  const agentsOf = (status) => address("agents", { status });
  const agents = (listed, statuses, foot) =>
    agentTable(listed, { at: now.at, period: periodOf(now.budget), statuses, foot });
  const tiles = [
    ...["blocked", "working", "idle", "quiet"].map((status) =>
      tile(counts[status], status, agentsOf(status), status === "blocked" && counts.blocked > 0),
    ),
    tile(now.total_leases, now.total_leases === 1 ? "lease" : "leases", "#leases"),
    tile(open, open === 1 ? "task" : "tasks", "#tasks"),
  ];
  const moneyCanWait = now.needs_attention && !now.concerns.some(({ kind }) => kind === "budgets");
  return [
    h(`h1.headline.${now.needs_attention ? "urgent" : ""}`, headline(now)),
    now.is_empty && howToBegin(),
    now.approvals.length > 0 &&
      card(
        "Needs you",
        now.approvals.map((approval) => approvalBox(approval, now.at)),
        leftOut(now.approvals.length, now.total_approvals, "#approvals"),
      ),
    h(
      `.pair.${moneyCanWait ? "later" : ""}`,
      { "data-key": "money" },
      h(".stack", budgetCard(now), h(".tiles", tiles)),
      chartCard(stats.charts[0]),
    ),
    now.blocked.length > 0 &&
      card(
        "Blocked agents",
        agents(now.blocked, ["blocked"], leftOut(now.blocked.length, counts.blocked, agentsOf("blocked"))),
      ),
    stuck.length > 0 &&
      card("Tasks that need a person", taskTable(stuck, { foot: !moving.length && moreTasks() })),
    now.contended.length > 0 && card("Contended leases", queues(now)),
    moving.length > 0 && later(card("Tasks", taskTable(moving, { foot: moreTasks() }))),
    now.others.length > 0 &&
      later(
        card(
          "Everyone else",
          agents(
            now.others,
            ["working", "idle"],
            leftOut(now.others.length, counts.working + counts.idle, "#agents"),
          ),
        ),
      ),
  ];
}

/** On a phone, this comes after all that needs a person. */
function later(section) {
  section.classList.add("later");
  return section;
}

/** Each of its clauses leads to the page that has the details. */
function headline({ headline, concerns }) {
  const link = ({ kind, text }, n) => [
    n > 0 && (n === concerns.length - 1 ? " and " : ", "),
    h("a", { href: WHERE_TO_LOOK[kind] ?? `#${kind}` }, n === 0 ? capitalised(text) : text),
  ];
  return concerns.length ? [concerns.map(link), "."] : headline;
}

const howToBegin = () =>
  card(
    "How to begin",
    h("p", "Connect Claude Code, Codex or Gemini CLI, on the machine where it runs:"),
    h("pre", "towline connect claude"),
    h("p", "Or make a token for an agent of your own:"),
    h("pre", "towline token create NAME"),
  );

const tile = (count, label, href, urgent) =>
  h(`a.tile.${urgent ? "urgent" : ""}`, { href }, h("b", number(count)), label);

function queues({ contended, total_contended, at }) {
  const holder = (lease) =>
    h(
      ".override",
      { "data-key": lease.lease_id + lease.resource },
      h(
        "span",
        name(lease.label),
        h("span.quiet", ` for another ${between(at, lease.expires_at)}`),
        prose(lease.reason),
      ),
      breakLease(lease),
    );
  const waiter = ({ label, since }) => h("div", name(label), h("span.quiet", ` ${between(since, at)}`));
  const row = (queue) => {
    const rest = address("leases", { search: queue.resource });
    return keyed(queue.resource, [
      h("code", queue.resource),
      [queue.waiters.map(waiter), leftOut(queue.waiters.length, queue.total_waiters, rest)],
      [queue.holders.map(holder), leftOut(queue.holders.length, queue.total_holders, rest)],
    ]);
  };
  return dataTable({
    name: "waiters",
    headings: ["Resource", "In line", "Held by"],
    items: contended,
    row,
    foot: leftOut(contended.length, total_contended, "#leases"),
    download: waiterFile(),
  });
}
