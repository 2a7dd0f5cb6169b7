import { h, right } from "./dom.js";
import { card, moment, name, pager } from "./parts.js";
import { call } from "./server.js";
import { byOffset, dataTable } from "./tables.js";

const PAGE = 25;

const list = (offset, limit) => call("conflicts.list", { offset, limit });

const side = (each) => [
  h("code", each.branch),
  ` ${each.does}`,
  each.identity && h("div", name(each.identity), each.task_id && ` on task ${each.task_id}`),
];

/** What will collide, and the files that branches only share. A card with nothing to show is left out. */
export async function conflictCards(params) {
  const [offset, sharedOffset] = [Number(params.conflicts ?? 0), Number(params.shared ?? 0)];
  const found = await list(offset, PAGE);
  const { shared } = sharedOffset === offset ? found : await list(sharedOffset, PAGE);
  const everyOne = (key) => ({ pages: () => byOffset(async (...paging) => (await list(...paging))[key]) });
  return [
    found.total > 0 &&
      card(
        "Conflicts between branches",
        dataTable({
          name: "conflicts",
          headings: ["File", "Repository", "One branch", "The other", right("Since")],
          items: found.conflicts,
          row: (each) => [
            h("code", { title: each.summary }, each.path),
            each.project,
            ...each.sides.map((one) => h(".side", side(one))),
            right(moment(each.since)),
          ],
          foot: pager("leases", params, PAGE, found.total, "conflicts"),
          download: everyOne("conflicts"),
        }),
      ),
    found.total_shared > 0 &&
      card(
        "Changed on several branches, without a conflict",
        dataTable({
          name: "shared files",
          headings: ["File", "Repository", "Branches"],
          items: shared,
          row: (each) => [h("code", each.path), each.project, each.branches.join(", ")],
          foot: pager("leases", params, PAGE, found.total_shared, "shared"),
          download: everyOne("shared"),
        }),
      ),
  ];
}
