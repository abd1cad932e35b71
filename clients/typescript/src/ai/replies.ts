/** Each call to a model: reserved before it is made, and journalled before anyone acts on it. */

import { createHash } from "node:crypto";
import type { LanguageModelMiddleware, wrapLanguageModel } from "ai";
import { RemitError } from "../errors.js";
import type { Run } from "../run.js";
import type { Calls } from "./calls.js";

export type Model = ReturnType<typeof wrapLanguageModel>;
type Question = Parameters<Model["doGenerate"]>[0];
type Reply = Awaited<ReturnType<Model["doGenerate"]>>;

export interface ReplyOptions {
  /** Names this conversation within the task. Give each message of a chat its own. */
  turn?: string;
  /** Of a million input and a million output tokens, in the budget's unit of money. */
  price?: [input: number, output: number];
  /** The prompt holds a stranger's words. */
  untrusted?: boolean;
}

const MAX_TOKENS = 4096; // of a reply, unless the caller says otherwise
const BYTES_PER_TOKEN = 2; // low, so that the reserve is enough
const TOKENS_PER_FILE = 2000;

export function journalling(
  run: Run,
  calls: Calls,
  options: ReplyOptions,
): LanguageModelMiddleware {
  const { turn = "turn", price: [perInput, perOutput] = [0, 0] } = options;
  const spend = (input: number, output: number) => ({
    tokens: input + output,
    money: Math.ceil((input * perInput + output * perOutput) / 1e6),
  });
  let replies = 0;
  return {
    specificationVersion: "v3",
    transformParams: async ({ params }) => ({
      ...params,
      maxOutputTokens: params.maxOutputTokens ?? MAX_TOKENS,
    }),
    async wrapGenerate({ doGenerate, params, model }) {
      await calls.requireSound();
      const name = `${turn}/${replies + 1}`;
      const asked = digestOfUsersWords(params);
      const reserve = spend(tokensIn([params.prompt, params.tools]), params.maxOutputTokens!);
      const make = async () => ({ asked, reply: fitToKeep(await doGenerate()) });
      const kept = await run.record(name, make, {
        reserve,
        used: ({ reply: { usage } }) =>
          usage.inputTokens.total
            ? spend(usage.inputTokens.total, usage.outputTokens.total ?? 0)
            : reserve,
        labels: { model: `${model.provider}:${model.modelId}` },
        untrusted: options.untrusted || readsOutsideRemit(params, calls),
      });
      if (kept.asked !== asked) {
        const next = "Give each message its own name, as in governed(run, model, { turn: id }).";
        throw new RemitError(
          "key_conflict",
          `${turn} has already run with another prompt. ${next}`,
        );
      }
      replies += 1; // only now: a try that failed must not shift later names
      const made = kept.reply.content.filter((part) => part.type === "tool-call");
      calls.steps = new Map(made.map((call, at) => [call.toolCallId, `${name}.${at + 1}`]));
      return kept.reply;
    },
  };
}

function digestOfUsersWords({ prompt }: Question): string {
  const said = prompt.filter((message) => message.role === "user").map((it) => it.content);
  return createHash("sha256").update(JSON.stringify(said)).digest("hex");
}

/** Whether a tool that is not Remit's may have shown the model something. */
function readsOutsideRemit({ prompt, tools = [] }: Question, calls: Calls): boolean {
  const own = tools.filter((tool) => !Object.hasOwn(calls.tools, tool.name));
  const parts = prompt.flatMap((message) => (message.role === "tool" ? message.content : []));
  const used = new Set(parts.map((part) => part.type === "tool-result" && part.toolName));
  return own.some((tool) => tool.type === "provider" || used.has(tool.name));
}

function tokensIn(value: unknown): number {
  if (typeof value !== "object" || value === null) {
    return Math.ceil(Buffer.byteLength(String(value ?? "")) / BYTES_PER_TOKEN);
  }
  if ("type" in value && value.type === "file") return TOKENS_PER_FILE;
  return Object.entries(value)
    .flat()
    .reduce<number>((sum, each) => sum + tokensIn(each), 0);
}

/** Call ids become distinct, files become base64, and half a character is replaced. */
function fitToKeep({ content, finishReason, usage, providerMetadata, warnings }: Reply): Reply {
  const ids = new Set<string>();
  const parts = content.map((part, at) => {
    if (part.type === "file" && typeof part.data !== "string") {
      return { ...part, data: Buffer.from(part.data).toString("base64") };
    }
    if (part.type !== "tool-call") return part;
    const toolCallId = part.toolCallId + (ids.has(part.toolCallId) ? `-${at}` : "");
    ids.add(toolCallId);
    return { ...part, toolCallId };
  });
  const reply = { content: parts, finishReason, usage, providerMetadata, warnings };
  const whole = (_: string, it: unknown) => (typeof it === "string" ? it.toWellFormed() : it);
  return JSON.parse(JSON.stringify(reply, whole));
}
