// tests/sdk/test_typescript.py runs this in a project that has installed the packed archive, against a real server.
import assert from "node:assert/strict";
import { test } from "node:test";

import { generateText, stepCountIs, streamText } from "ai";
import { convertArrayToReadableStream, MockLanguageModelV4 } from "ai/test";

import { tools } from "towline/ai";
import { recomputeHashes, Towline, TowlineError, verify } from "towline";

const byRegion = { source: "sales", metric: "revenue", aggregation: "sum", group_by: "region" } as const;
const usage = {
  inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 1, text: 1, reasoning: 0 },
};
const finishReason = { unified: "tool-calls", raw: undefined } as const;

function modelThatAsks(input: unknown) {
  const call = { type: "tool-call", toolCallId: "1", toolName: "queryData", input: JSON.stringify(input) } as const;
  return new MockLanguageModelV4({
    doGenerate: async () => ({ content: [call], finishReason, usage, warnings: [] }),
    doStream: async () => ({ stream: convertArrayToReadableStream([call, { type: "finish", finishReason, usage }]) }),
  });
}

async function outcome(input: unknown, given = tools()) {
  const model = modelThatAsks(input);
  const result = await generateText({ model, tools: given, prompt: "?", stopWhen: stepCountIs(1) });
  return result.staticToolResults[0].output;
}

test("generateText and streamText get the exact answer", async () => {
  const request = { version: "1", kind: "query", spec: byRegion };
  const streamed = streamText({ model: modelThatAsks(request), tools: tools(), prompt: "?" });
  for (const answer of [await outcome(request), (await streamed.staticToolResults)[0].output]) {
    assert.ok("data" in answer);
    assert.deepEqual(answer.data.rows, [
      ["Süd 🚢", "600.20"],
      ["North", "570.20"],
    ]);
  }
});

test("a tool answers instead of throwing", async () => {
  assert.notEqual((await outcome({ spec: { nonsense: [] } })).status, "ok");
  const request = { version: "1", kind: "query", spec: byRegion };
  const away = await outcome(request, tools({ url: process.env.CLOSED_URL, retries: 0 }));
  assert.ok(away.status === "error" && away.code === "network_error" && away.retryable);
  const refused = await outcome(request, tools({ token: "wrong" }));
  assert.ok(refused.status === "error" && refused.code === "unauthenticated" && !refused.retryable);
});

test("hashes are recomputed as the server made them, and an altered answer is caught", async () => {
  const client = new Towline();
  const spec = { ...byRegion, metric: "ratio", aggregation: "avg" } as const;
  const answer = await client.call("query.run", { version: "1", kind: "query", spec });
  assert.ok(answer.status === "ok" && answer.kind === "query", JSON.stringify(answer));
  const { plan_hash, result_hash, replay_hash } = answer;
  assert.deepEqual(recomputeHashes(answer), { plan_hash, result_hash, replay_hash });
  answer.data.rows.pop();
  assert.equal(await verify(answer, client), false);

  const computed = await client.call("query.run", {
    version: "1",
    kind: "computation",
    spec: { module: "finance", function: "irr", args: [[-100, 39, 59, 55, 20]] },
  });
  assert.ok(computed.status === "ok" && (await verify(computed)));
});

test("an answer cut to fit a model is verified against the whole result", async () => {
  const client = new Towline();
  const answer = await client.call("query.run", { version: "1", kind: "query", spec: { ...byRegion, group_by: "n" } });
  assert.ok(answer.status === "ok" && answer.kind === "query" && answer.truncated);
  assert.equal(await verify(answer), false);
  assert.equal(await verify(answer, client), true);
  answer.data.rows[3][1] = "1.00";
  assert.equal(await verify(answer, client), false);
});

test("two clients contend for a lease", async () => {
  const [first, second] = [new Towline(), new Towline()];
  const holder = await first.register({ host: "node", session: "1" });
  await second.register({ host: "node", session: "2" });
  assert.equal((await first.call("leases.acquire", { resource: "deploy" })).status, "granted");
  const refusal = await second.call("leases.acquire", { resource: "deploy" });
  assert.ok(refusal.status === "held" && refusal.holders[0].holder === holder);
});

test("the gate fails open in an outage, but not for a bad token", async () => {
  const gate = await new Towline({ url: process.env.CLOSED_URL }).call("gate.check", {});
  assert.ok(gate.allowed && gate.degraded);
  await assert.rejects(new Towline({ token: "wrong" }).call("gate.check", {}), TowlineError);
});
