// tests/server/sdk/test_javascript.py serves the agent, and runs this.
import assert from "node:assert/strict";
import { test } from "node:test";
import { client, openPage, saying, until } from "./page.js";

const AS_AGENT_CHAT_UI = { streamMode: ["values"], streamSubgraphs: true, streamResumable: true };
const deciding = (decision) => ({ command: { resume: { decisions: [decision] } } });
const newThread = async () => (await client.threads.create()).thread_id;
// The model stalls in the middle of its reply to "stall NAME" until some thread says "release NAME".
const release = async (name) => client.runs.wait(await newThread(), "agent", { input: saying(`release ${name}`) });

test("a background run is joined", async () => {
  const thread = await newThread();
  const run = await client.runs.create(thread, "agent", { input: saying("hi") });
  assert.equal((await client.runs.join(thread, run.run_id)).messages.at(-1).content, "heard hi");
});

test("a tool approval has agent-chat-ui's buttons, and the edited call reports its progress", async () => {
  const progress = [];
  const page = await openPage({ fetchStateHistory: true, onToolEvent: (told) => progress.push([told.event, told.name]) });
  await page.send(saying("pay"), AS_AGENT_CHAT_UI);
  const { action_requests, review_configs } = page.stream.interrupt.value;
  assert.deepEqual([action_requests[0].name, action_requests[0].args], ["pay", { amount: 5 }]);
  assert.deepEqual(review_configs[0].allowed_decisions, ["approve", "edit", "reject"]);
  await page.send({}, deciding({ type: "edit", edited_action: { name: "pay", args: { amount: 3 } } }));
  assert.match(page.said().at(-1), /^heard paid 3/);
  assert.deepEqual(progress, [["on_tool_start", "pay"], ["on_tool_end", "pay"]]);
});

test("a tool that runs in the browser sends its result with the strategy interrupt", async () => {
  const page = await openPage();
  await page.send(saying("pay"));
  await page.send(null, { multitaskStrategy: "interrupt", ...deciding({ type: "approve" }) });
  assert.equal(page.said().at(-1), "heard paid 5");
});

test("Mark as resolved closes the question and runs no tool", async () => {
  const page = await openPage({ fetchStateHistory: true });
  await page.send(saying("pay"), AS_AGENT_CHAT_UI);
  await page.send({}, { command: { goto: "__end__" } });
  assert.deepEqual(page.said(), ["pay", ""]);
  assert.equal(page.stream.interrupt, undefined);
  assert.equal((await client.threads.get(page.thread)).status, "idle");
});

test("agent-inbox's answer is taken, and it is told which node runs", async () => {
  const thread = await newThread();
  await client.runs.wait(thread, "agent", { input: saying("pay") });
  const nodes = [];
  for await (const { data } of client.runs.stream(thread, "agent", { ...deciding({ type: "approve" }), streamMode: "events" })) {
    if (data.event === "on_chain_start") nodes.push(data.metadata.langgraph_node);
  }
  assert.deepEqual(nodes, ["tools", "agent"]);
});

test("a page that is loaded again during a run shows the rest of it", async () => {
  const first = await openPage({ reconnectOnMount: true });
  await first.send(saying("hi"));
  first.stream.submit(saying("stall reload"));
  await until(() => first.said().length === 4);
  const again = await openPage({ reconnectOnMount: true, threadId: first.thread });
  await until(() => again.said().length === 4 || again.stream.error);
  await release("reload");
  await again.settled();
  assert.deepEqual(again.said(), ["hi", "heard hi", "stall reload", "heard stall reload"]);
});

for (const [name, options, how] of [
  ["leaving", {}, {}],
  ["cancelling", { reconnectOnMount: true }, {}],
  ["not-listening", { fetchStateHistory: true }, AS_AGENT_CHAT_UI],
]) {
  test(`a message that follows Stop is answered, where Stop means ${name}`, async () => {
    const page = await openPage(options);
    await page.send(saying("hi"), how);
    page.stream.submit(saying(`stall ${name}`), how);
    await until(() => page.said().length === 4);
    await page.stream.stop();
    await Promise.all([page.send(saying("again"), how), release(name)]);
    assert.deepEqual(page.said().slice(-2), ["again", "heard again"]);
  });
}

test("an open page sees a run that somebody else has started", async () => {
  const thread = await newThread();
  let text = "";
  for await (const { event, data } of client.threads.joinStream(thread, { streamMode: "run_modes" })) {
    if (event === "values" && !data.messages) await client.runs.create(thread, "agent", { input: saying("hi") });
    if (event === "messages") text += data[0].content;
    if (data.status === "run_done") break;
  }
  assert.equal(text, "heard hi");
});
