// An agent on Vercel's AI SDK. It prints each piece of text, and then its last answer and any error, as JSON.
import { readFile, writeFile } from "node:fs/promises";
import { anthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [api, prompt, providerOptions = "{}"] = process.argv.slice(2);
const model = {
  responses: () => openai("gpt-5.5"),
  chat: () => openai.chat("gpt-5.5"),
  messages: () => anthropic("claude-opus-5-5"),
}[api]();

const tools = {
  edit: tool({
    inputSchema: z.object({ path: z.string(), old: z.string(), new: z.string() }),
    execute: async (edit) => {
      await writeFile(edit.path, (await readFile(edit.path, "utf8")).replace(edit.old, edit.new));
      return "Done.";
    },
  }),
  delegate: tool({
    inputSchema: z.object({ task: z.string() }),
    execute: async ({ task }) => (await generateText({ model, prompt: task })).text,
  }),
};

const options = { model, prompt, tools, stopWhen: stepCountIs(5), providerOptions: JSON.parse(providerOptions) };
const result = streamText({ ...options, onError() {} });
let text = "";
let error;
for await (const part of result.fullStream) {
  if (part.type === "start-step") text = "";
  if (part.type === "text-delta") {
    text += part.text;
    console.log(JSON.stringify(part.text));
  }
  if (part.type === "error") error ??= { message: part.error.message, retryable: part.error.isRetryable };
}
console.log(JSON.stringify({ text, error }));
