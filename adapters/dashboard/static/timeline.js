import { statusPill } from "./agents.js";
import { legend } from "./chart.js";
import { h, right } from "./dom.js";
import {
  address,
  card,
  chartCard,
  duration,
  heading,
  moment,
  nothing,
  pager,
  periods,
  searchBox,
  timeZone,
} from "./parts.js";
import { call } from "./server.js";
import { byOffset, dataTable } from "./tables.js";

const PAGE = 50;
const STATES = ["working", "blocked", "idle"];

export async function timeline(params) {
  const period_seconds = Number(params.period ?? 3600);
  const [found, stats] = await Promise.all([
    call("timeline.get", {
      period_seconds,
      search: params.search,
      offset: Number(params.offset ?? 0),
      limit: PAGE,
    }),
    params.search
      ? null
      : call("stats.get", { period_seconds, time_zone: timeZone, charts: ["states", "transitions"] }),
  ]);
  const [start, end] = [Date.parse(found.since), Date.parse(found.until)];
  const share = (milliseconds) => `${((100 * milliseconds) / (end - start)).toFixed(2)}%`;
  const span = ({ state, since, until }) => {
    const length = Date.parse(until) - Date.parse(since);
    return h(`i.${state}`, {
      title: `${state}, ${duration(length / 1000)}`,
      style: { left: share(Date.parse(since) - start), width: share(length) },
    });
  };
  const lane = (agent) => {
    const totals = Object.entries(agent.seconds)
      .map(([state, seconds]) => `${state} ${duration(seconds)}`)
      .join(", ");
    return h(
      ".lane",
      { "data-key": agent.identity },
      h(
        "a.name",
        {
          href: address("ledger", { identity: agent.identity, by: "model", period: period_seconds }),
          title: agent.identity,
        },
        agent.identity,
      ),
      h(".track", { role: "img", "aria-label": totals }, agent.spans.map(span)),
      h("span", { title: totals }, statusPill(agent)),
    );
  };
  const tick = (n) => moment(new Date(start + ((end - start) * n) / 3).toISOString(), end - start < 600_000);
  return [
    heading(
      "Timeline",
      searchBox("timeline", params, "Find an agent"),
      periods("timeline", params, period_seconds),
    ),
    stats && h(".pair", { "data-key": "charts" }, stats.charts.map(chartCard)),
    card(
      "Agents",
      found.agents.length
        ? [
            h(".legend", legend(STATES)),
            h(".lanes", h(".lane", h("span"), h(".ticks", [0, 1, 2, 3].map(tick))), found.agents.map(lane)),
            h(
              "details",
              h("summary", "Numbers"),
              numbers(found.agents, { period_seconds, search: params.search }),
            ),
          ]
        : nothing(params.search ? "No agent of this period matches." : "No agent was active in this period."),
      pager("timeline", params, PAGE, found.total),
    ),
  ];
}

function numbers(items, asked) {
  const time = (seconds = 0) => right(h("data", { value: seconds }, duration(seconds)));
  const load = async (offset, limit) => (await call("timeline.get", { ...asked, offset, limit })).agents;
  return dataTable({
    name: "time in each state",
    headings: ["Agent", "Now", ...STATES.map((state) => right(`Time ${state}`))],
    items,
    row: (agent) => [agent.identity, statusPill(agent), ...STATES.map((state) => time(agent.seconds[state]))],
    download: {
      headings: ["Agent", "Now", ...STATES.map((state) => `Seconds ${state}`)],
      pages: () => byOffset(load, PAGE),
    },
  });
}
