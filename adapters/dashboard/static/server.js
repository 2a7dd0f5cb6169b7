// Calls to the server, and who is signed in.

import { post } from "./dom.js";

export const me = { name: null, role: null, user: null };
export const isOperator = () => me.role === "operator";

export const mayStop = (agent) => isOperator() || (agent.owner !== null && agent.owner === me.user);

export async function request(path, body = {}) {
  const response = await post(path, body).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (response?.ok && answer) return answer;
  throw Object.assign(new Error(answer?.message ?? "The server cannot be reached."), { code: answer?.code });
}

export const call = (operation, body) => request(`call/${operation}`, body);

const people = new Map();

/** The display name of a Slack user, asked for once. */
export function personName(user) {
  if (!people.has(user))
    people.set(
      user,
      request("person", { user }).then(
        ({ name }) => name,
        () => user,
      ),
    );
  return people.get(user);
}
