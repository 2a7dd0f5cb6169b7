import { message, steerAgent } from "./actions.js";
import { h, right } from "./dom.js";
import {
  address,
  between,
  card,
  choices,
  dollars,
  heading,
  money,
  nothing,
  pager,
  pill,
  prose,
} from "./parts.js";
import { call, me } from "./server.js";
import { byOffset, dataTable, keyed } from "./tables.js";

const PAGE = 50;
const STATUSES = { "": "All", blocked: "Blocked", working: "Working", idle: "Idle", quiet: "Quiet" };

export async function agents(params) {
  const status = params.status || null;
  const [found, { overrides }] = await Promise.all([
    call("agents.list", { status, limit: PAGE, offset: Number(params.offset ?? 0) }),
    call("budgets.list"),
  ]);
  const pauses = new Set(overrides.filter(({ kind }) => kind === "pause").map(({ target }) => target));
  const listed = found.agents.map((agent) => ({
    ...agent,
    paused: pauses.has(`agent:${agent.identity}`) || pauses.has(`agent:${agent.name}`),
  }));
  // The operation gives the latest heard from first, and rows must not move under the pointer.
  const rank = (agent) => Object.keys(STATUSES).indexOf(agent.status);
  listed.sort((a, b) => rank(a) - rank(b) || a.identity.localeCompare(b.identity));
  const foot = pager("agents", params, PAGE, found.total);
  return [
    heading(
      "Agents",
      choices("State", STATUSES, status ?? "", (each) => address("agents", { status: each })),
    ),
    card(
      status ? `${STATUSES[status]} agents` : "All agents",
      listed.length ? agentTable(listed, { at: me.now, statuses: [status], foot }) : [nothing("None."), foot],
    ),
  ];
}

export const statusPill = ({ status }) =>
  pill(["quiet", "revoked"].includes(status) ? "idle" : status, status);

const doing = ({ project, branch, task_id, step, step_at, turn_usd }, at) =>
  [
    [project, branch].filter(Boolean).join(" on "),
    task_id && `task #${task_id}`,
    step && `${step}, ${between(step_at, at)} ago`,
    Number(turn_usd) && `${dollars(turn_usd)} this turn`,
  ]
    .filter(Boolean)
    .join(" · ");

/** The download has every agent of `statuses`. With the ledger's `period`, the table shows what each spent. */
export function agentTable(items, { at, statuses, period, foot }) {
  const headings = ["Agent", "State", right("For"), "Doing"];
  const cells = (agent) => [
    h("a.name", { href: address("timeline", { search: agent.identity }) }, agent.identity),
    [statusPill(agent), agent.stop && pill("warn", agent.stop), agent.paused && pill("warn", "paused")],
    right(between(agent.status === "quiet" ? agent.last_seen_at : agent.since, at)),
    [prose(agent.reason), doing(agent, at) && h(".quiet", prose(doing(agent, at)))].filter(Boolean),
  ];
  const spent = ({ identity, spent_usd }) =>
    right(h("a", { href: address("ledger", { ...period, identity, by: "model" }) }, money(spent_usd)));
  const row = (agent) =>
    keyed(agent.identity, [
      ...cells(agent),
      ...(period ? [spent(agent)] : []),
      right(message(agent.identity), steerAgent(agent)),
    ]);
  async function* pages() {
    for (const status of statuses)
      yield* byOffset(async (offset, limit) => (await call("agents.list", { status, offset, limit })).agents);
  }
  return dataTable({
    name: `${statuses.join(" and ") || "all"} agents`,
    headings: [...headings, ...(period ? [right("Spent")] : []), ""],
    items,
    row,
    foot,
    download: { headings, row: cells, pages },
  });
}
