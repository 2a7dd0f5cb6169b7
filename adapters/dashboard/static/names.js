// Operations give people and tasks by id. A page learns their names before it draws them.

import { request, whenPersonChanges } from "./server.js";

const KEPT_SECONDS = 60;
const AT_ONCE = 1000;

const known = { people: new Map(), tasks: new Map() };
whenPersonChanges(() => Object.values(known).forEach((names) => names.clear()));

async function learn(kind, ids) {
  const isStale = (id) => !(known[kind].get(String(id))?.until > Date.now());
  const wanted = [...new Set(ids)].filter((id) => id && isStale(id));
  while (wanted.length) {
    const found = await request("names", { [kind]: wanted.splice(0, AT_ONCE) });
    const until = Date.now() + KEPT_SECONDS * 1000;
    for (const [id, name] of Object.entries(found[kind])) known[kind].set(id, { name, until });
  }
}

const isPerson = (id) => typeof id === "string" && /^[UW][A-Z0-9_]{1,30}$/.test(id);

export const learnPeople = (users) => learn("people", users.filter(isPerson));
export const learnTasks = (ids) => learn("tasks", ids.map(Number));
export const personName = (user) => user && (known.people.get(user)?.name ?? user);
export const taskName = (id) => id && (known.tasks.get(String(id))?.name ?? `#${id}`);

const keysOf = (kind, scopes) => scopes.map((scope) => scope.match(`^${kind}:(.+)`)?.[1]);

/** A scope is what a budget, a pause or a bypass covers: `fleet`, `owner:U123`, `task:7`, `agent:claude`. */
export const learnScopes = (scopes) =>
  Promise.all([
    learnPeople(keysOf("owner", scopes)),
    learnTasks(keysOf("task", scopes).filter((id) => /^\d+$/.test(id))),
  ]);

const OWNER = /\bowner ([UW][A-Z0-9]{2,30})\b/g;

/** For the server's sentences, which write a person's budget as `owner U123`. */
export const learnOwnersIn = (texts) =>
  learnPeople([...texts.join(" ").matchAll(OWNER)].map(([, user]) => user));
export const withOwnersNamed = (text) => text?.replaceAll(OWNER, (_, user) => `owner ${personName(user)}`);

export function scopeName(scope) {
  const [, kind, key] = scope.match(/^(agent|owner|task|project|model):(.+)$/s) ?? [];
  if (kind === "owner") return `${personName(key)}'s agents`;
  if (kind === "task") return `task ${taskName(key)}`;
  return kind ? `${kind} ${key}` : scope === "fleet" ? "the fleet" : scope;
}
