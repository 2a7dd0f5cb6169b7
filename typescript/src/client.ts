import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import type { Failure, Operations } from "./generated.js";

export interface Options {
  /** By default TOWLINE_URL, or the local server. */
  url?: string;
  /** By default TOWLINE_TOKEN. */
  token?: string;
  identity?: string;
  timeoutSeconds?: number;
  retries?: number;
}

export interface CallOptions {
  signal?: AbortSignal;
}

const GATE_TIMEOUT_SECONDS = 3;
const MAX_PAUSE_SECONDS = 5;

export class TowlineError extends Error {
  override readonly name = "TowlineError";

  /** `httpStatus` is missing where no answer came. */
  constructor(
    readonly failure: Failure,
    readonly httpStatus?: number,
    readonly retryAfterSeconds?: number,
  ) {
    super(failure.message);
  }

  get code(): string {
    return this.failure.code;
  }
}

export function failure(code: string, message: string, retryable: boolean): Failure {
  return { status: "error", code, message, retryable };
}

export class Towline {
  identity: string | undefined;
  readonly url: string;
  readonly #token: string;
  readonly #timeoutSeconds: number;
  readonly #retries: number;

  constructor(options: Options = {}) {
    const token = (options.token || process.env.TOWLINE_TOKEN || "").trim();
    if (!/^[!-~]+$/.test(token)) {
      const message = "There is no valid token. Set TOWLINE_TOKEN; `towline token create NAME` makes one.";
      throw new TowlineError(failure("unauthenticated", message, false), 401);
    }
    this.#token = token;
    this.url = (options.url || process.env.TOWLINE_URL || "http://127.0.0.1:7420").replace(/\/+$/, "");
    this.identity = options.identity;
    this.#timeoutSeconds = options.timeoutSeconds ?? 60;
    this.#retries = options.retries ?? 3;
  }

  /** Get an identity, and act as it from now on. */
  async register(input: Operations["agents.register"]["input"]): Promise<string> {
    this.identity = (await this.call("agents.register", input)).identity;
    return this.identity;
  }

  /** Call an operation. Retries share one idempotency key, so it takes effect once. */
  async call<Name extends keyof Operations>(
    operation: Name,
    input: Operations[Name]["input"],
    options: CallOptions = {},
  ): Promise<Operations[Name]["output"]> {
    const isGate = operation === "gate.check";
    const key = randomUUID();
    const waitSeconds = (input as { wait_seconds?: number } | null)?.wait_seconds;
    const deadline = performance.now() + 1000 * (waitSeconds ?? 0);
    for (let attempt = 0; ; attempt++) {
      const left = Math.max(0, (deadline - performance.now()) / 1000);
      const body = attempt > 0 && waitSeconds ? { ...input, wait_seconds: left } : input;
      try {
        const seconds = isGate ? GATE_TIMEOUT_SECONDS : this.#timeoutSeconds + (left || 0);
        return await this.#send(operation, JSON.stringify(body), key, seconds, options.signal);
      } catch (error) {
        if (!(error instanceof TowlineError)) throw error;
        if (isGate && (error.httpStatus ?? 500) >= 500) return openGate(error.message);
        if (!error.failure.retryable || attempt >= this.#retries) throw error;
        const pause = Math.min(error.retryAfterSeconds || 0.1 * 2 ** attempt, MAX_PAUSE_SECONDS);
        await sleep(1000 * pause, undefined, options);
      }
    }
  }

  async #send(operation: string, body: string, key: string, seconds: number, signal?: AbortSignal) {
    const timeout = AbortSignal.timeout(Math.ceil(1000 * seconds));
    let response: Response;
    let text: string;
    try {
      response = await fetch(`${this.url}/v1/${operation}`, {
        method: "POST",
        body,
        headers: {
          Authorization: `Bearer ${this.#token}`,
          "Content-Type": "application/json",
          "Idempotency-Key": key,
          ...(this.identity ? { "Towline-Agent": this.identity } : {}),
        },
        signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
      });
      text = await response.text();
    } catch {
      signal?.throwIfAborted();
      const code = timeout.aborted ? "timeout" : "network_error";
      throw new TowlineError(failure(code, `Cannot reach Towline at ${this.url}.`, true));
    }
    const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
    const answer = isJson ? JSON.parse(text) : undefined;
    if (response.ok && answer) return answer;
    const busy = [429, 502, 503, 504].includes(response.status);
    const message = `${this.url} answered ${response.status}, and not as Towline does.`;
    throw new TowlineError(
      answer?.status === "error" ? answer : failure(busy ? "service_unavailable" : "unexpected_answer", message, busy),
      response.status,
      Number(response.headers.get("Retry-After")),
    );
  }
}

function openGate(reason: string): Operations["gate.check"]["output"] {
  const unknown = { resumes_at: null, scope: null, paused: false, bypassed: false };
  return { allowed: true, state: "none", degraded: true, reason, ...unknown };
}
