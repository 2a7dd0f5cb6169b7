import { createHash } from "node:crypto";

import canonicalize from "canonicalize";

import type { Towline } from "./client.js";
import type { ComputationAnswer, QueryAnswer } from "./generated.js";

type Answer = QueryAnswer | ComputationAnswer;

/** SHA-256 over RFC 8785, in hexadecimal. */
export function hash(value: unknown): string {
  return createHash("sha256")
    .update(canonicalize(value) ?? "")
    .digest("hex");
}

/** The hashes that a whole answer should carry. `data_hash` and `contract_hash` are taken as given. */
export function recomputeHashes(answer: Answer): Record<string, string> {
  const [plan, result] =
    answer.kind === "query"
      ? [hash(answer.plan), hash({ ...answer.data, total_rows: answer.total_rows })]
      : [hash(answer.invocation), hash({ value: answer.value })];
  const replay_hash = hash({ plan, data: answer.data_hash, result, contract: answer.contract_hash });
  return answer.kind === "query"
    ? { plan_hash: plan, result_hash: result, replay_hash }
    : { invocation_hash: plan, computation_hash: result, replay_hash };
}

/**
 * Whether an answer is what its hashes say. Hashes cover the whole result, so an answer that was cut to
 * fit a model needs the client that asked: the rest is fetched, and what was shown must be its beginning.
 */
export async function verify(answer: Answer, client?: Towline): Promise<boolean> {
  if (carries(answer, recomputeHashes(answer))) return true;
  const whole = await client?.call("query.result", { result_id: answer.result_id });
  return whole?.status === "ok" && carries(answer, recomputeHashes(whole)) && beginsWith(whole, answer);
}

function carries(answer: Answer, hashes: Record<string, string>): boolean {
  return Object.entries(hashes).every(([name, value]) => Reflect.get(answer, name) === value);
}

function beginsWith(whole: Answer, shown: Answer): boolean {
  const content = (answer: Answer) =>
    answer.kind === "query" ? [answer.plan, answer.data, answer.total_rows] : [answer.invocation, answer.value];
  const [plan, ...rest] = content(shown);
  const [wholePlan, ...wholeRest] = content(whole);
  const resultFits = shown.truncated ? isPrefix(rest, wholeRest) : hash(rest) === hash(wholeRest);
  return resultFits && (plan === null || hash(plan) === hash(wholePlan));
}

function isPrefix(part: unknown, whole: unknown): boolean {
  if (typeof part !== "object" || part === null) return part === whole;
  if (typeof whole !== "object" || whole === null) return false;
  return Object.entries(part).every(([key, value]) => isPrefix(value, Reflect.get(whole, key)));
}
