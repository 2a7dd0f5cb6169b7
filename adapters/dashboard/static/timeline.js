import { legend } from "./chart.js";
import { h } from "./dom.js";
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
  pill,
  searchBox,
  timeZone,
} from "./parts.js";
import { call } from "./server.js";

const PAGE = 50;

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
        { href: address("ledger", { identity: agent.identity, by: "model" }), title: agent.identity },
        agent.identity,
      ),
      h(".track", { role: "img", "aria-label": totals }, agent.spans.map(span)),
      h("span", { title: totals }, agent.quiet ? pill("idle", "quiet") : pill(agent.state)),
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
            h(".legend", legend(["working", "blocked", "idle"])),
            h(".lanes", h(".lane", h("span"), h(".ticks", [0, 1, 2, 3].map(tick))), found.agents.map(lane)),
          ]
        : nothing(params.search ? "No agent of this period matches." : "No agent was active in this period."),
      pager("timeline", params, PAGE, found.total),
    ),
  ];
}
