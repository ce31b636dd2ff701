// A chat page made of the real `useStream` hook, in a DOM without a browser.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { JSDOM } from "jsdom";

const { window } = new JSDOM("", { url: "http://localhost/" });
Object.assign(globalThis, { window, document: window.document });
globalThis.navigator ??= window.navigator;
const { createElement, useState } = await import("react");
const { createRoot } = await import("react-dom/client");
const { Client } = await import("@langchain/langgraph-sdk");
const { useStream } = await import("@langchain/langgraph-sdk/react");

const server = { apiUrl: process.env.SIGNOFF_URL, apiKey: process.env.SIGNOFF_KEY };
export const client = new Client(server);
export const saying = (content) => ({ messages: [{ id: crypto.randomUUID(), type: "human", content }] });

export async function until(condition) {
  for (const giveUp = Date.now() + 60_000; !(await condition()); await sleep(20)) {
    assert.ok(Date.now() < giveUp, `never came true: ${condition}`);
  }
}

export async function openPage({ threadId = null, ...options } = {}) {
  const page = {
    said: () => page.stream.messages.map((message) => message.content),
    async send(values, how) {
      await page.stream.submit(values, how);
      await page.settled();
    },
    async settled() {
      await sleep(50); // React renders on a later turn.
      await until(() => !page.stream.isLoading);
      assert.ifError(page.stream.error);
    },
  };
  function Chat() {
    const [thread, onThreadId] = useState(threadId);
    page.thread = thread;
    page.stream = useStream({ ...server, assistantId: "agent", threadId: thread, onThreadId, ...options });
    page.stream.messages; // The hook asks for the stream modes of what is read while it renders.
    page.stream.toolProgress;
    return null;
  }
  createRoot(document.createElement("div")).render(createElement(Chat));
  await until(() => page.stream && !page.stream.isThreadLoading);
  return page;
}
