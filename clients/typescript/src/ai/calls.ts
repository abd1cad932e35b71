/** Making the calls that a model asks for, and telling it how they went. */

import { isDeepStrictEqual } from "node:util";
import { dynamicTool, jsonSchema, type ToolSet } from "ai";
import { Denied, Failed, RemitError } from "../errors.js";
import type { Run } from "../run.js";
import type { WaitOptions } from "../step.js";
import type { Schemas } from "../transport.js";

export type CallOptions = Pick<WaitOptions, "onPending">;
type Shown = Schemas["ToolShown"];
type Args = Record<string, unknown>;

const MODELS_FAULT = new Set([
  "unknown_tool",
  "invalid_arguments",
  "invalid_request",
  "bad_payload",
  "payload_too_large",
]);

export class Calls {
  readonly tools: ToolSet = {};
  /** The step for each call id in the latest reply. */
  steps = new Map<string, string>();
  #line: Promise<unknown> = Promise.resolve();
  #lastWrite?: { step: string; tool: string; args: Args; meant: Args };

  constructor(
    readonly run: Run,
    granted: Shown[],
    readonly options: CallOptions,
  ) {
    for (const tool of granted) {
      this.tools[tool.name] = dynamicTool({
        description: tool.description || undefined,
        inputSchema: jsonSchema(tool.args_schema),
        // One at a time, since policy may judge a call by what an earlier one noted.
        execute: (args, { toolCallId, abortSignal }) =>
          (this.#line = this.#line.then(() =>
            this.#make(toolCallId, tool, args as Args, abortSignal),
          )),
      });
    }
  }

  /**
   * The SDK shows a tool's error to the model and goes on, and the model might then make a write of
   * unknown fate again. So after one error, every later call and reply throws it too.
   */
  async requireSound(): Promise<void> {
    await this.#line;
  }

  async #make(callId: string, tool: Shown, args: Args, signal?: AbortSignal): Promise<string> {
    const step = this.steps.get(callId);
    if (!step) {
      const why = "Use the model that `governed` gives together with its tools.";
      throw new RemitError("not_journalled", `This call is in no journalled reply. ${why}`);
    }
    // A refused proposal leaves no operation, and after a deployment it might be accepted.
    const refused = await this.#refusal(step);
    if (refused) return refused;

    const last = this.#lastWrite;
    const meant = { ...defaultsOf(tool), ...args };
    const isRepeat = last?.tool === tool.name && isDeepStrictEqual(last.meant, meant);
    const call = isRepeat ? last : { step, tool: tool.name, args, meant };
    try {
      const waiting = { onPending: this.options.onPending, signal };
      const { result, edited } = await this.run.step(call.step).done(tool.name, call.args, waiting);
      if (tool.safety !== "read") this.#lastWrite = call;
      return [
        isRepeat ? "This same call was made before, and was not sent again. " : "",
        edited ? `A human changed the arguments to ${asText(edited)} first. Result: ` : "",
        asText(result ?? "Done."),
      ].join("");
    } catch (error) {
      if (error instanceof Denied) return `${error.message} It did not happen, and this is final.`;
      if (error instanceof Failed) return `${error.message} It did not happen.`;
      if (!(error instanceof RemitError && MODELS_FAULT.has(error.code))) throw error;
      return this.run.record(`${step}/refused`, () => `It was not tried: ${error.message}`);
    }
  }

  /** A task that takes no new step still answers for its old ones, but not for a missing entry. */
  async #refusal(step: string): Promise<string | undefined> {
    try {
      return (await this.run.recall<string>(`${step}/refused`))?.value;
    } catch (error) {
      const closed = ["task_finished", "task_stopped", "awaiting_verdict"];
      if (error instanceof RemitError && closed.includes(error.code)) return undefined;
      throw error;
    }
  }
}

function defaultsOf(tool: Shown): Args {
  const fields = Object.entries((tool.args_schema.properties ?? {}) as Record<string, Args>);
  return Object.fromEntries(
    fields.flatMap(([name, it]) => (it.default === undefined ? [] : [[name, it.default]])),
  );
}

function asText(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}
