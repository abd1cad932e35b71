/** Govern an agent of the Vercel AI SDK: `generateText({ ...(await governed(run, model)) })`. */

import { simulateStreamingMiddleware, wrapLanguageModel, type ToolSet } from "ai";
import type { Run } from "../run.js";
import { Calls, type CallOptions } from "./calls.js";
import { journalling, type Model, type ReplyOptions } from "./replies.js";

export type GovernedOptions = CallOptions & ReplyOptions;

/**
 * The tools that the run's key is granted, and the model with its replies journalled. Use the two
 * together: a call is named by its place in a journalled reply, which is what a rerun repeats.
 */
export async function governed(
  run: Run,
  model: Model,
  options: GovernedOptions = {},
): Promise<{ model: Model; tools: ToolSet }> {
  const calls = new Calls(run, await run.tools(), options);
  // A reply is streamed only once it is whole and in the journal.
  const middleware = [simulateStreamingMiddleware(), journalling(run, calls, options)];
  return { model: wrapLanguageModel({ model, middleware }), tools: calls.tools };
}
