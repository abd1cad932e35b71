/** Run by tests/api/test_typescript.py, which serves the app and counts what was paid. */

import assert from "node:assert/strict";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { test } from "node:test";
import { generateText, stepCountIs } from "ai";
import { Ambiguous, Denied, Failed, Remit } from "remit";
import { governed } from "remit/ai";
import { scripted } from "./scripted.js";

const remit = new Remit();
const human = new Remit({ key: process.env.HUMAN_KEY });

test("a step is one effect, whatever its name holds", async () => {
  for (const skipped of [false, true]) {
    const step = (await remit.task("names")).step("a/../é?#%2F {run} $&");
    const done = await step.done("refund", { order_id: "A1", cents: 1 });
    assert.deepEqual([done.result, done.skipped], ["paid 1", skipped]);
    await assert.rejects(step.call("refund", { order_id: "A1", cents: 2 }), {
      code: "key_conflict",
    });
  }
});

test("each unhappy end has its own error", async () => {
  const run = await remit.task("unhappy");
  const onPending = async ({ key }: { key: string }) => {
    const body = { session: "unhappy", reason: "Too much." };
    await human.api.POST("/v1/operations/{key}/reject", { params: { path: { key } }, body });
  };
  const large = run.step("large").call("refund", { order_id: "A2", cents: 9000 }, { onPending });
  await assert.rejects(
    large,
    (it) => it instanceof Denied && /rejected: Too much/.test(it.message),
  );
  await assert.rejects(run.step("read").call("get_order", { order_id: "none" }), Failed);
  await assert.rejects(run.step("wire").call("wire", {}), Ambiguous);
  await assert.rejects(run.step("nan").call("refund", { cents: NaN }), { code: "bad_payload" });
  assert.throws(() => run.step(".."), { code: "invalid_request" });
  await remit.task("unhappy");
  await assert.rejects(run.step("late").call("get_order", { order_id: "A1" }), {
    code: "run_fenced",
  });
});

test("a task hands a child off, and then fails for good", async () => {
  const run = await remit.task("saga", { origin: { at: new Date().toISOString(), cause: "mail" } });
  await run.undoOnFailure();
  const child = await run.handOff("echo", { agent: "billing", input: [7] });
  assert.deepEqual([child.passed, child.verified, child.summary], [true, false, [7]]);
  await run.fail("No courier.");
  await assert.rejects(run.complete(), { code: "task_stopped" });
});

test("a wait can be given up, and its call withdrawn", async () => {
  const step = (await remit.task("impatient")).step("large");
  const [args, giveUp] = [{ order_id: "A2", cents: 9001 }, new AbortController()];
  const onPending = () => void setTimeout(() => giveUp.abort(), 50);
  await assert.rejects(step.call("refund", args, { onPending, signal: giveUp.signal }), {
    name: "AbortError",
  });
  await step.withdraw();
  assert.equal((await step.submit("refund", args)).outcome, "denied");
});

test("the journal keeps the first value, even if it is nothing", async () => {
  for (const made of [undefined, "second"]) {
    const child = await (await remit.task("journal")).child("part");
    assert.equal(await child.record("reply", () => made), null);
  }
});

test("a model does not hear of a doubt, and its later calls are not made", async () => {
  const model = scripted(
    [
      ["wire", {}],
      ["refund", { order_id: "A1", cents: 99 }],
    ],
    "Never said.",
  );
  const agent = await governed(await remit.task("doubt"), model);
  await assert.rejects(
    generateText({ ...agent, prompt: "Go.", stopWhen: stepCountIs(9) }),
    Ambiguous,
  );
});

test("a turn cannot be run again with another prompt", async () => {
  const ask = async (prompt: string) =>
    generateText({ ...(await governed(await remit.task("chat"), scripted("Hi."))), prompt });
  await ask("One.");
  await assert.rejects(ask("Two."), /another prompt/);
});

test("a broken stream resumes where it was, even before its first event", async (t) => {
  const answers = ["id: 7\n\n", 503, 'id: 8\nevent: e\ndata: {"type": "é"}\n\n'];
  const asked: unknown[] = [];
  const server = createServer((request, response) => {
    asked.push(request.url);
    const answer = answers.shift();
    typeof answer === "string" ? response.end(answer) : response.writeHead(503).end("<p>Away");
  });
  await new Promise<void>((listening) => server.listen(0, "127.0.0.1", listening));
  t.after(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  for await (const event of new Remit({ url }).events()) {
    assert.deepEqual(event, { type: "é", cursor: "8" });
    break;
  }
  assert.deepEqual(asked, ["/v1/events", "/v1/events?since=7", "/v1/events?since=7"]);
  await assert.rejects(new Remit({ url, patienceMs: 0 }).task("t"), { status: 503 });
});

test("a wrong setting is named at once", async () => {
  assert.throws(() => new Remit({ key: "" }), /REMIT_KEY/);
  assert.throws(() => new Remit({ url: "localhost:8700" }), /http:\/\//);
  await assert.rejects(new Remit({ key: "wrong" }).task("t"), { status: 401 });
  await assert.rejects(remit.events({ types: ["Executd"] }).next(), /no event's type/);
});
