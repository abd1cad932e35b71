import { Ambiguous, Denied, Failed, RemitError } from "./errors.js";
import type { Schemas, Transport } from "./transport.js";

type Standing = Required<Schemas["Standing"]>;
type Ends<Name extends Standing["outcome"], Fields extends keyof Standing> = Pick<
  Standing,
  "key" | Fields
> & { outcome: Name };

/** How a call stands. Check `outcome`, and the other fields follow. */
export type Outcome<Result = unknown> =
  | (Ends<"done", "edited" | "skipped"> & { result: Result })
  | (Ends<"pending", "rule" | "roles" | "role_sets" | "needs" | "reason" | "binding"> & {
      status?: "accepted";
    })
  | Ends<"denied", "status" | "rule" | "reason">
  | (Ends<"failed", "reason"> & { status?: "bounced" })
  | Ends<"ambiguous", "attempt" | "reason">;

export type StepOptions = Omit<Schemas["Proposal"], "tool" | "args">;
type Args = Record<string, unknown>;

export interface WaitOptions {
  /** Called once if the call has to wait, as for a human in one of `roles`. */
  onPending?: (pending: Outcome & { outcome: "pending" }) => unknown;
  /** Stops the waiting, and not the call. To stop that, `withdraw` it. */
  signal?: AbortSignal;
}

/** A step's name is its identity within the task: one name, one effect. */
export class Step {
  readonly #transport: Transport;
  readonly #params: { path: { run: string; name: string } };
  readonly #options: StepOptions;

  constructor(transport: Transport, run: string, name: string, options: StepOptions) {
    this.#transport = transport;
    this.#params = named(run, name);
    this.#options = options;
  }

  /** Wait for the result, for days if a human takes days. Throw if there will be none. */
  async call<Result = unknown>(tool: string, args?: Args, options?: WaitOptions): Promise<Result> {
    return (await this.done<Result>(tool, args, options)).result;
  }

  /** As `call`, but it also says whether a human edited the call, or it had already happened. */
  async done<Result = unknown>(tool: string, args: Args = {}, options: WaitOptions = {}) {
    let outcome = await this.submit<Result>(tool, args, options);
    if (outcome.outcome === "pending") await options.onPending?.(outcome);
    while (outcome.outcome === "pending") outcome = await this.#wait(tool, args, options.signal);
    if (outcome.outcome === "denied") throw new Denied(tool, outcome);
    if (outcome.outcome === "failed") throw new Failed(tool, outcome);
    if (outcome.outcome === "ambiguous") throw new Ambiguous(tool, outcome);
    return outcome;
  }

  /** Say how the call stands, waiting for no human, and for a worker only briefly. */
  async submit<Result = unknown>(
    tool: string,
    args: Args = {},
    { signal }: { signal?: AbortSignal } = {},
  ): Promise<Outcome<Result>> {
    const request = { params: this.#params, body: { ...this.#options, tool, args }, signal };
    const propose = () => this.#transport.api.PUT("/v1/runs/{run}/steps/{name}", request);
    return (await this.#transport.ask(propose, signal)) as Outcome<Result>;
  }

  /** Take back a call of which nothing has been sent. */
  async withdraw(): Promise<void> {
    await this.#transport.api.DELETE("/v1/runs/{run}/steps/{name}", { params: this.#params });
  }

  async #wait<Result>(tool: string, args: Args, until?: AbortSignal): Promise<Outcome<Result>> {
    const request = { params: this.#params, body: { ...this.#options, tool, args } };
    const open = (signal: AbortSignal) =>
      this.#transport.api.POST("/v1/runs/{run}/wait/{name}", {
        ...request,
        signal,
        parseAs: "stream",
      });
    for await (const frame of this.#transport.frames(open, until)) {
      if (frame.event === "standing") return JSON.parse(frame.data!);
    }
    throw new RemitError("unreachable", "The wait ended with no answer.");
  }
}

/** A URL cannot hold these as a segment, however they are escaped. */
export function named(run: string, name: string) {
  if (typeof name !== "string" || ["", ".", ".."].includes(name) || !name.isWellFormed()) {
    throw new RemitError("invalid_request", `${JSON.stringify(name)} will not do as a name.`);
  }
  return { path: { run, name } };
}
