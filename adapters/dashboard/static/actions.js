// Buttons that change something. Hiding one is a courtesy: the server checks rights on every call.

import { dialog, h, toast } from "./dom.js";
import { call, isOperator, mayStop } from "./server.js";

const field = (label, name, options = {}, tag = "input") =>
  h("label.field", label, h(tag, { name, required: true, autocomplete: "off", ...options }));
const reasonField = (required) =>
  field(required ? "Reason" : "Reason (optional)", "reason", { required, maxlength: 2000 });

/** `form` is what to ask first, if anything; `args` turns its values into the operation's input. */
function action(label, { about, operation, args, form, danger, done = "Done." }) {
  const perform = async (values) => {
    const answer = await call(operation, args(values));
    toast(answer.message ?? done);
    dispatchEvent(new Event("refresh"));
  };
  const submit = (filled) =>
    perform(Object.fromEntries(new FormData(filled))).catch((error) => error.message);
  const title = about ? `${label} ${about}` : label;
  const onclick = () =>
    form
      ? dialog({ title, body: form(), yes: label, danger, submit })
      : perform({}).catch((error) => toast(error.message));
  return h(`button.${danger ? "danger" : ""}`, { onclick, "aria-label": title }, label);
}

const forOperators =
  (make) =>
  (...given) =>
    isOperator() && make(...given);

export const setLimit = forOperators((budget) =>
  action("Set limit", {
    about: `for ${budget.scope}`,
    operation: "budgets.set",
    form: () => field("Dollars", "limit", { type: "number", min: 0, step: "any", value: budget.limit_usd }),
    args: ({ limit }) => ({
      scope: budget.scope,
      limit_usd: limit,
      ...(budget.period ? { period: budget.period } : { window_seconds: budget.window_seconds }),
    }),
    done: "The limit is set.",
  }),
);

export const bypass = forOperators(() =>
  action("Bypass", {
    about: "the budget",
    operation: "budgets.bypass",
    form: () => [
      h("p", "New work starts whatever the budgets say. Its spend is still booked."),
      field("Minutes", "minutes", { type: "number", min: 1, value: 30 }),
      reasonField(true),
    ],
    args: ({ minutes, reason }) => ({ duration_seconds: minutes * 60, reason }),
  }),
);

export const pause = (agent) =>
  action(agent ? "Pause" : "Pause the fleet", {
    about: agent,
    operation: "fleet.pause",
    danger: !agent,
    form: () => [h("p", "No new task or prompt starts. Running work goes on."), reasonField(false)],
    args: ({ reason }) => ({ agent, reason: reason || null }),
  });

export const resume = (agent) =>
  action("Resume", { about: agent ?? "the fleet", operation: "fleet.resume", args: () => ({ agent }) });

const stop = (about, target) =>
  action(about ? "Stop" : "Stop the fleet", {
    about,
    operation: "agents.stop",
    danger: true,
    form: () => [h("p", "Running work ends at its next step."), reasonField(false)],
    args: ({ reason }) => ({ ...target, reason: reason || null }),
    done: "It stops at its next step.",
  });

export const steerFleet = forOperators((isPaused) => [!isPaused && pause(null), stop(null, {})]);

export const steerAgent = (agent) =>
  mayStop(agent) && [
    (agent.paused ? resume : pause)(agent.identity),
    agent.state !== "idle" && !agent.stop && stop(agent.identity, { agent: agent.identity }),
  ];

export function answers({ approval_id, identity, kind, options, whole }) {
  const give = (label, args, more) =>
    action(label, {
      about: `for ${identity}`,
      operation: "approvals.answer",
      args: (values) => ({ approval_id, ...args(values) }),
      done: "The agent has your answer.",
      ...more,
    });
  if (kind === "question") {
    const form = () => field("Answer", "answer", { rows: 4 }, "textarea");
    return [options.map((answer) => give(answer, () => ({ answer }))), give("Reply", (typed) => typed, { form })];
  }
  const denial = ({ reason }) => ({ allow: false, answer: reason.trim() || null });
  return [
    whole && give("Allow", () => ({ allow: true })),
    give("Deny", denial, { form: () => reasonField(false), danger: true }),
  ];
}

export const endOverride = forOperators(({ kind, target }) => {
  const [, of, key] = target.match(/^(\w+):?(.*)$/);
  if (kind === "pause") return resume(key || null);
  const args = () => ({ agent: { agent: key }, task: { task_id: Number(key) } })[of] ?? {};
  return action("End", { about: `the bypass for ${target}`, operation: "budgets.end_bypass", args });
});

export const breakLease = forOperators((lease) =>
  action("Break", {
    about: `the lease on ${lease.resource}`,
    operation: "leases.break",
    danger: true,
    form: () => [
      h("p", `${lease.label} loses it at once, and is told. It may be in the middle of something.`),
      reasonField(false),
    ],
    args: ({ reason }) => ({ lease_id: lease.lease_id, reason: reason || null }),
    done: "The lease is broken.",
  }),
);

export const message = (to) =>
  action("Message", {
    about: to,
    operation: "messages.tell",
    form: () =>
      field("It goes to the agent's inbox, and shows in the team channel.", "text", { rows: 4 }, "textarea"),
    args: ({ text }) => ({ to, text }),
    done: "It is in the agent's inbox.",
  });

export const stopTask = ({ task_id, state }) =>
  ["taken", "needs_input", "halted"].includes(state) && stop(`task ${task_id}`, { task_id });

export const steerTask = forOperators(({ task_id, state, title }) => {
  const about = `task ${task_id}`;
  if (["failed", "cancelled", "stopped"].includes(state)) {
    return action("Retry", {
      about,
      operation: "tasks.retry",
      args: () => ({ task_id }),
      done: state === "stopped" ? "It goes on." : "It is back in the queue.",
    });
  }
  return (
    state !== "done" &&
    action("Cancel", {
      about,
      operation: "tasks.cancel",
      danger: true,
      form: () => [h("p", title), reasonField(false)],
      args: ({ reason }) => ({ task_id, reason: reason || null }),
      done: "The task is cancelled.",
    })
  );
});
