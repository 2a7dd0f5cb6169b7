import { breakLease } from "./actions.js";
import { conflictCards } from "./conflicts.js";
import { h, right } from "./dom.js";
import {
  card,
  chartCard,
  heading,
  moment,
  name,
  nothing,
  number,
  pager,
  periods,
  prose,
  searchBox,
  timeZone,
} from "./parts.js";
import { call } from "./server.js";
import { LARGEST_PAGE, byOffset, dataTable, keyed } from "./tables.js";

const PAGE = 25;

const list = (search, paging) => call("leases.list", { search, ...paging });

export async function leases(params) {
  const period_seconds = Number(params.period ?? 18000);
  const [stats, found, conflicts] = await Promise.all([
    call("stats.get", { period_seconds, time_zone: timeZone, charts: ["churn", "bottlenecks"] }),
    list(params.search, { offset: Number(params.offset ?? 0), limit: PAGE }),
    params.search ? [] : conflictCards(params),
  ]);
  return [
    heading(
      "Leases",
      searchBox("leases", params, "Find a resource"),
      periods("leases", params, period_seconds),
    ),
    ...conflicts,
    !params.search && h(".pair.later", { "data-key": "charts" }, stats.charts.map(chartCard)),
    found.total_waiters > 0 && card("Waiting", await waiting(found, params)),
    card("In force", inForce(found, params)),
  ];
}

const cells = (each) => [
  h("code", each.resource),
  name(each.label),
  each.mode,
  prose(each.reason),
  right(moment(each.since)),
];

export const waiterFile = (search) => ({
  name: "waiters",
  headings: ["Resource", "Agent", "Mode", "Reason", right("Since")],
  row: cells,
  async *pages() {
    yield (await list(search, { limit: LARGEST_PAGE })).waiters;
  },
});

/** The operation's offset counts leases. It gives waiters only from the head of the line. */
async function waiting(found, params) {
  const [offset, total] = [Number(params.waiting ?? 0), found.total_waiters];
  const { waiters } = offset
    ? await list(params.search, { limit: Math.min(offset + PAGE, LARGEST_PAGE) })
    : found;
  const file = waiterFile(params.search);
  const foot = pager("leases", params, PAGE, Math.min(total, LARGEST_PAGE), "waiting");
  return [
    dataTable({ ...file, items: waiters.slice(offset), foot, download: file }),
    total > LARGEST_PAGE &&
      nothing(`${number(total)} are waiting in all. Search for a resource to see the others.`),
  ];
}

function inForce(found, params) {
  const foot = pager("leases", params, PAGE, found.total);
  if (!found.leases.length)
    return [nothing(params.search ? "No lease matches that." : "Nobody holds a lease."), foot];
  const load = async (offset, limit) => (await list(params.search, { offset, limit })).leases;
  return dataTable({
    name: "leases",
    headings: ["Resource", "Holder", "Mode", "Reason", right("Since"), right("Until"), ""],
    items: found.leases,
    row: (lease) =>
      keyed(`${lease.lease_id} ${lease.resource}`, [
        ...cells(lease),
        right(moment(lease.expires_at)),
        right(breakLease(lease)),
      ]),
    foot,
    download: { pages: () => byOffset(load) },
  });
}
