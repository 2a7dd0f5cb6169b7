import { breakLease } from "./actions.js";
import { h, right, table } from "./dom.js";
import {
  card,
  chartCard,
  heading,
  leftOut,
  moment,
  name,
  nothing,
  pager,
  periods,
  prose,
  searchBox,
  timeZone,
} from "./parts.js";
import { call } from "./server.js";

const PAGE = 25;

export async function leases(params) {
  const period_seconds = Number(params.period ?? 18000);
  const [stats, found] = await Promise.all([
    call("stats.get", { period_seconds, time_zone: timeZone, charts: ["churn", "bottlenecks"] }),
    call("leases.list", { resource: params.search, offset: Number(params.offset ?? 0), limit: PAGE }),
  ]);
  const common = (each) => [
    h("code", each.resource),
    name(each.label),
    each.mode,
    prose(each.reason),
    right(moment(each.since)),
  ];
  const held = (lease) =>
    Object.assign([...common(lease), right(moment(lease.expires_at)), right(breakLease(lease))], {
      key: `${lease.lease_id} ${lease.resource}`,
    });
  return [
    heading(
      "Leases",
      searchBox("leases", params, "Resource or path"),
      periods("leases", params, period_seconds),
    ),
    h(".pair", stats.charts.map(chartCard)),
    found.waiters.length > 0 &&
      card(
        "Waiting",
        table(["Resource", "Agent", "Mode", "Reason", right("Since")], found.waiters.map(common)),
        leftOut(found.waiters.length, found.total_waiters),
      ),
    card(
      "In force",
      found.leases.length
        ? table(
            ["Resource", "Holder", "Mode", "Reason", right("Since"), right("Until"), ""],
            found.leases.map(held),
          )
        : nothing(params.search ? "No lease overlaps that." : "Nobody holds a lease."),
      pager("leases", params, PAGE, found.total),
    ),
  ];
}
