import { cancelTask, retryTask, stopTask } from "./actions.js";
import { ALL_TIME } from "./calendar.js";
import { dialog, h, right, toast } from "./dom.js";
import { learnOwnersIn, learnTasks, taskName, withOwnersNamed } from "./names.js";
import {
  address,
  card,
  dollars,
  facts,
  heading,
  inWords,
  moment,
  money,
  name,
  nothing,
  pager,
  pill,
  prose,
} from "./parts.js";
import { call } from "./server.js";
import { byOffset, dataTable, keyed } from "./tables.js";

const PAGE = 100;
const ENDED_PAGE = 20;
const ENDED = { states: ["done", "failed", "cancelled"], newest_first: true };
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
    call("tasks.list", { ...ENDED, limit: ENDED_PAGE, offset: Number(params.ended ?? 0) }),
  ]);
  const listed = [...ended.tasks, ...open.tasks];
  const waiting = listed.filter((task) => task.after.length > 0);
  await Promise.all([learnTasks(waiting.flatMap((task) => task.after)), learnWhy(listed)]);
  const openPager = pager("tasks", params, PAGE, open.total);
  const endedPager = pager("tasks", params, ENDED_PAGE, ended.total, "ended");
  return [
    heading("Tasks"),
    waiting.length > 0 &&
      card("What waits for what", graph(listed), h("details", h("summary", "As a table"), waits(waiting))),
    card(
      "Open",
      open.tasks.length
        ? taskTable(open.tasks, { foot: openPager })
        : [nothing("There are no open tasks."), openPager],
    ),
    ended.total > 0 && card("Ended", taskTable(ended.tasks, { foot: endedPager, ended: true })),
  ];
}

const waits = (items) =>
  dataTable({
    name: "what waits for what",
    headings: ["Task", "State", "Waits for"],
    items,
    row: (task) => [`#${task.task_id} ${task.title}`, statePill(task), task.after.map(taskName).join(", ")],
  });

// A task that the gate holds back is ready only in name.
function statePill({ state, waits_for, needs_person }) {
  if (state === "ready" && ["budget", "pause"].includes(waits_for)) return pill("warn", "held");
  return needs_person && state === "waiting" ? pill("warn", "stuck") : pill(HUES[state], inWords(state));
}

export const learnWhy = (listed) => learnOwnersIn(listed.map((task) => task.why));

const why = (task) => [
  withOwnersNamed(task.why),
  task.resumes_at && [" It can start at ", moment(task.resumes_at), "."],
];

/** The download has every open task, or every one that has `ended`. */
export function taskTable(items, { foot, ended }) {
  const row = (task) =>
    keyed(task.task_id, [
      h("button.link", { onclick: () => showTask(task.task_id) }, `#${task.task_id}`),
      [prose(task.title), task.why && h(".quiet.why", why(task))],
      statePill(task),
      (task.taken_by_label ?? task.assignee) && name(task.taken_by_label ?? task.assignee),
      right(money(task.cost_usd)),
      ended ? right(moment(task.changed_at)) : right(money(task.estimate_usd)),
      right(stopTask(task), retryTask(task), cancelTask(task)),
    ]);
  const load = async (offset, limit) =>
    (await call("tasks.list", { ...(ended && ENDED), offset, limit })).tasks;
  return dataTable({
    name: ended ? "ended tasks" : "open tasks",
    headings: ["Task", "Title", "State", "Agent", right("Cost"), right(ended ? "Ended" : "Estimate"), ""],
    items,
    row,
    foot,
    download: { pages: () => byOffset(load) },
  });
}

async function showTask(task_id) {
  const load = async () => {
    const task = await call("tasks.get", { task_id });
    await Promise.all([learnTasks(task.after), learnWhy([task])]);
    return task;
  };
  const task = await load().catch((error) => toast(error.message));
  if (!task) return;
  const href = address("ledger", { task: task_id, by: "model", period: ALL_TIME });
  const body = facts({
    Title: task.title,
    State: [statePill(task), " ", why(task)],
    Agent: task.taken_by_label ?? task.assignee,
    After: task.after.map(taskName).join("\n"),
    Made: [moment(task.created_at), ` by ${task.creator_label}`],
    Estimate: dollars(task.estimate_usd),
    Spent: h("a", { href, onclick: () => box.close() }, dollars(task.cost_usd)),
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
      h("b", task.title ? `#${task.task_id} ${task.title}` : taskName(task.task_id)),
      h(
        "span.quiet",
        task.state ? statePill(task).textContent : "not on this page",
        task.taken_by_label && ` · ${task.taken_by_label}`,
      ),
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
