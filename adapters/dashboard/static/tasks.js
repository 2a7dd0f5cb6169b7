import { steerTask, stopTask } from "./actions.js";
import { dialog, h, right, table, toast } from "./dom.js";
import {
  address,
  card,
  dollars,
  facts,
  heading,
  leftOut,
  moment,
  name,
  nothing,
  pager,
  pill,
  prose,
} from "./parts.js";
import { call } from "./server.js";

const PAGE = 100;
const ENDED = 20;
const HUES = {
  waiting: "idle",
  ready: "hue0",
  taken: "working",
  needs_input: "blocked",
  halted: "warn",
  stopped: "warn",
  done: "hue2",
  failed: "blocked",
  cancelled: "idle",
};
const BOX = { width: 210, height: 58, across: 254, down: 70 };

export async function tasks(params) {
  const [open, ended] = await Promise.all([
    call("tasks.list", { limit: PAGE, offset: Number(params.offset ?? 0) }),
    call("tasks.list", { states: ["done", "failed", "cancelled"], newest_first: true, limit: ENDED }),
  ]);
  return [
    heading("Tasks"),
    card(
      "What waits for what",
      graph([...ended.tasks, ...open.tasks]) ?? nothing("No task waits for another."),
    ),
    card(
      "Open",
      open.tasks.length ? taskTable(open.tasks) : nothing("There are no open tasks."),
      pager("tasks", params, PAGE, open.total),
    ),
    ended.tasks.length > 0 && card("Ended", taskTable(ended.tasks), leftOut(ended.tasks.length, ended.total)),
  ];
}

export function taskTable(listed) {
  const row = (task) =>
    Object.assign(
      [
        h("button.link", { onclick: () => showTask(task.task_id) }, `#${task.task_id}`),
        [prose(task.title), task.why && h(".quiet", prose(task.why))],
        pill(HUES[task.state], task.state),
        name(task.taken_by_label ?? task.assignee),
        right(dollars(task.cost_usd)),
        right(dollars(task.estimate_usd)),
        right(stopTask(task), steerTask(task)),
      ],
      { key: task.task_id },
    );
  return table(["Task", "Title", "State", "Agent", right("Cost"), right("Estimate"), ""], listed.map(row));
}

async function showTask(task_id) {
  const task = await call("tasks.get", { task_id }).catch((error) => toast(error.message));
  if (!task) return;
  const body = facts({
    Title: task.title,
    State: [pill(HUES[task.state], task.state), " ", task.why],
    Agent: task.taken_by_label ?? task.assignee,
    After: task.after.map((id) => `#${id}`).join(", "),
    Made: [moment(task.created_at), ` by ${task.creator_label}`],
    Estimate: dollars(task.estimate_usd),
    Spent: h(
      "a",
      {
        href: address("ledger", { task: task_id, by: "model", period: 2592000 }),
        onclick: () => box.close(),
      },
      "See the ledger",
    ),
    Details: task.details,
    Result: task.result,
  });
  const box = dialog({ title: `Task ${task_id}`, body, no: "Close" });
}

/** Each task stands to the right of all that it waits for, and no higher than the first of them. */
function graph(listed) {
  const nodes = new Map();
  const known = new Map(listed.map((task) => [task.task_id, task]));
  const nextRow = [];
  const place = (id) => {
    if (!nodes.has(id)) {
      const task = known.get(id) ?? { task_id: id, after: [] };
      const before = task.after.map(place);
      const column = Math.max(-1, ...before.map((node) => node.column)) + 1;
      const row = Math.max(
        nextRow[column] ?? 0,
        before.length
          ? Math.min(...before.map((node) => node.row))
          : nextRow.length && Math.max(...nextRow) - 1,
      );
      nextRow[column] = row + 1;
      nodes.set(id, { task, before, column, row, x: column * BOX.across, y: row * BOX.down });
    }
    return nodes.get(id);
  };
  for (const task of listed.toSorted((a, b) => a.task_id - b.task_id))
    if (task.after.length) place(task.task_id);
  if (!nodes.size) return null;
  const edge = (from, to) => {
    const [x1, y1, x2, y2] = [from.x + BOX.width, from.y + BOX.height / 2, to.x - 2, to.y + BOX.height / 2];
    return h("path", {
      d: `M${x1} ${y1} H${x2 - 42} C${x2 - 18} ${y1} ${x2 - 30} ${y2} ${x2} ${y2} m-6 -4 l6 4 l-6 4`,
    });
  };
  const box = ({ task, x, y }) =>
    h(
      `button.node.${HUES[task.state] ?? "idle"}`,
      {
        "data-key": task.task_id,
        onclick: () => showTask(task.task_id),
        style: { left: `${x}px`, top: `${y}px`, width: `${BOX.width}px`, height: `${BOX.height}px` },
      },
      h("b", `#${task.task_id} `, task.title),
      h("span.quiet", task.state ?? "not on this page", task.taken_by_label && ` · ${task.taken_by_label}`),
    );
  const all = [...nodes.values()];
  const size = {
    width: (nextRow.length - 1) * BOX.across + BOX.width,
    height: (Math.max(...nextRow) - 1) * BOX.down + BOX.height,
  };
  return h(
    ".graph",
    h(
      "svg",
      { ...size, "aria-hidden": "true" },
      all.map((to) => to.before.map((from) => edge(from, to))),
    ),
    all.map(box),
  );
}
