// Buttons that change something. Hiding one is a courtesy: the server checks rights on every call.

import { action, field } from "./acting.js";
import { h } from "./dom.js";
import { scopeName } from "./names.js";
import { dollars, duration, exactDollars, moment } from "./parts.js";
import { isOperator, mayStop } from "./server.js";

const LINE_CHARS = 2000;
const ANSWER_CHARS = 3000;
const TEXT_CHARS = 100_000;

const reasonField = (required) =>
  field(required ? "Reason" : "Reason (optional)", "reason", { required, most: LINE_CHARS });
const textField = (label, name, options) => field(label, name, { tag: "textarea", rows: 4, ...options });

const forOperators =
  (make) =>
  (...given) =>
    isOperator() && make(...given);

export const per = (budget) => `per ${budget.period ?? duration(budget.window_seconds)}`;

export const setLimit = forOperators((budget) =>
  action("Set limit", {
    about: `for ${scopeName(budget.scope)}, ${per(budget)}`,
    operation: "budgets.set",
    form: () => [
      h(
        "p",
        budget.limit_usd === null ? "There is no limit now." : `It is ${dollars(budget.limit_usd)} now.`,
      ),
      field("Dollars", "limit", { reads: "dollars", hint: "Such as 200, $1,000, 49.50 or 2k." }),
    ],
    args: ({ limit }) => ({
      scope: budget.scope,
      limit_usd: limit,
      ...(budget.period ? { period: budget.period } : { window_seconds: budget.window_seconds }),
    }),
    done: (set) =>
      `The limit for ${scopeName(set.scope)} is now ${exactDollars(set.limit_usd)} ${per(set)}. ${set.note ?? ""}`,
  }),
);

// The server's own sentence gives the time in the server's zone.
const begun = (did) => (answer) =>
  answer.status !== "ok"
    ? answer.message
    : [
        `You ${did} ${scopeName(answer.override.target)}`,
        answer.until && [" until ", moment(answer.until)],
        ".",
      ];

export const bypass = forOperators(() =>
  action("Bypass", {
    about: "the budget",
    operation: "budgets.bypass",
    form: () => [
      h("p", "New work starts whatever the budgets say. Its spend is still booked."),
      field("For how long", "seconds", { reads: "bypass", value: "30m", hint: "Such as 30m, 2h or 1d." }),
      reasonField(true),
    ],
    args: ({ seconds, reason }) => ({ duration_seconds: seconds, reason }),
    done: begun("bypassed the budget for"),
  }),
);

const pause = (agent) =>
  action(agent ? "Pause" : "Pause the fleet", {
    about: agent,
    operation: "fleet.pause",
    danger: !agent,
    form: () => [
      h("p", "No new task or prompt starts. Running work goes on."),
      field("For how long (optional)", "seconds", {
        reads: "pause",
        required: false,
        hint: "Such as 30m, 2h or 1d. Without it, until someone resumes.",
      }),
      reasonField(false),
    ],
    args: ({ seconds, reason }) => ({ agent, duration_seconds: seconds, reason }),
    done: begun("paused"),
  });

const resume = (agent, since) =>
  action("Resume", {
    about: agent ?? "the fleet",
    operation: "fleet.resume",
    args: () => ({ agent, since }),
  });

const stop = (about, target) =>
  action(about ? "Stop" : "Stop the fleet", {
    about,
    operation: "agents.stop",
    danger: true,
    form: () => [h("p", "Running work ends at its next step."), reasonField(false)],
    args: ({ reason }) => ({ ...target, reason }),
    done: (answer) => answer.message ?? "It stops at its next step.",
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
      done: () => "The agent has your answer.",
      ...more,
    });
  if (kind === "question") {
    const form = () => textField("Answer", "answer", { most: ANSWER_CHARS });
    return [
      options.map((answer) => give(answer, () => ({ answer }))),
      give("Reply", (typed) => typed, { form }),
    ];
  }
  const denial = ({ reason }) => ({ allow: false, answer: reason });
  return [
    whole && give("Allow", () => ({ allow: true })),
    give("Deny", denial, { form: () => reasonField(false), danger: true }),
  ];
}

/** It ends the one that is shown, and not another that has replaced it since. */
export const endOverride = forOperators(({ kind, target, since }) => {
  const [, of, key] = target.match(/^(\w+):?(.*)$/);
  if (kind === "pause") return resume(key || null, since);
  const args = () => ({ since, ...{ agent: { agent: key }, task: { task_id: Number(key) } }[of] });
  return action("End", {
    about: `the bypass for ${scopeName(target)}`,
    operation: "budgets.end_bypass",
    args,
  });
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
    args: ({ reason }) => ({ lease_id: lease.lease_id, reason }),
    done: (answer) => answer.message ?? "The lease is broken.",
  }),
);

export const message = (to) =>
  action("Message", {
    about: to,
    operation: "messages.tell",
    form: () =>
      textField("Message", "text", {
        most: TEXT_CHARS,
        hint: "It goes to the agent's inbox, and shows in the team channel.",
      }),
    args: ({ text }) => ({ to, text }),
    done: () => "It is in the agent's inbox.",
  });

export const stopTask = ({ task_id, state }) =>
  ["taken", "needs_input", "halted"].includes(state) && stop(`task ${task_id}`, { task_id });

export const retryTask = forOperators(
  ({ task_id, state }) =>
    ["failed", "cancelled", "stopped"].includes(state) &&
    action(state === "stopped" ? "Go on" : "Retry", {
      about: `${state === "stopped" ? "with " : ""}task ${task_id}`,
      operation: "tasks.retry",
      args: () => ({ task_id }),
      done: (answer) => answer.message ?? (state === "stopped" ? "It goes on." : "It is back in the queue."),
    }),
);

export const cancelTask = forOperators(
  ({ task_id, state, title }) =>
    !["done", "failed", "cancelled"].includes(state) &&
    action("Cancel", {
      about: `task ${task_id}`,
      operation: "tasks.cancel",
      danger: true,
      form: () => [h("p", title), reasonField(false)],
      args: ({ reason }) => ({ task_id, reason }),
      done: (answer) => answer.message ?? "The task is cancelled.",
    }),
);
