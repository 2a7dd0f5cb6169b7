// Calls to the server, and who is signed in.

import { post } from "./dom.js";

const PATIENCE_SECONDS = 60;
export const NO_ANSWER = "The server does not answer.";

// `now` is by the server's clock, as of the latest draw. The browser's own may be wrong.
export const me = { id: null, name: null, role: null, user: null, budget_zone: null, now: null };
export const isOperator = () => me.role === "operator";

export const mayStop = (agent) => isOperator() || (agent.owner !== null && agent.owner === me.user);

export const redraw = () => dispatchEvent(new Event("refresh"));

/** Runs `forget` when the person changes. Whatever keeps something between draws must use this. */
export const whenPersonChanges = (forget) => addEventListener("person-changed", forget);

/** A failure has the server's `code`, or none if no answer came. `key` makes a repeated write act once. */
export async function request(path, body = {}, { key, seconds = PATIENCE_SECONDS } = {}) {
  // The session says who is signed in. Everything else is done only as the person whom this tab shows.
  const shown = path !== "session" && me.id;
  const headers = { ...(shown && { "Towline-Shown-As": shown }), ...(key && { "Idempotency-Key": key }) };
  const signal = AbortSignal.timeout(seconds * 1000);
  const response = await post(path, body, { headers, signal }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (response?.ok && answer) return answer;
  if (["someone_else", "unauthenticated"].includes(answer?.code) && shown && shown === me.id)
    dispatchEvent(new CustomEvent("session-ended", { detail: answer }));
  throw Object.assign(new Error(answer?.message ?? NO_ANSWER), { code: answer?.code });
}

export const call = (operation, body, options) => request(`call/${operation}`, body, options);
