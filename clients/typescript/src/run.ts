import { RemitError } from "./errors.js";
import { named, Step, type StepOptions } from "./step.js";
import type { Schemas, Transport } from "./transport.js";

export interface RecordOptions<T> {
  /** The most that making the value may use. It also counts as a step. */
  reserve?: Schemas["Amount"];
  /** What it really used. Without this, all that was reserved. */
  used?: (made: T) => Schemas["Amount"];
  /** Such as the model's name. Stored in the clear. */
  labels?: Record<string, string>;
  /** Policy reads this as `context.untrusted` from here on. */
  untrusted?: boolean;
}

/** One try at a task. Every step is named, so running the same code again repeats nothing. */
export class Run {
  readonly session: string;
  readonly task: string;
  readonly number: number;
  /** The agent's state, `budget` and `spent` are as they stood when the run began. */
  readonly state: unknown;
  readonly budget: Schemas["Caps"];
  readonly spent: Schemas["Amount"];
  readonly #transport: Transport;
  readonly #id: string;

  constructor(transport: Transport, started: Schemas["Started"]) {
    this.#transport = transport;
    this.#id = started.run;
    this.session = started.session;
    this.task = started.task;
    this.number = started.number;
    this.state = started.state;
    this.budget = started.budget;
    this.spent = started.spent;
  }

  step(name: string, options: StepOptions = {}): Step {
    return new Step(this.#transport, this.#id, name, options);
  }

  /** The tools that this key may call, with JSON Schema for their arguments. */
  tools(): Promise<Schemas["ToolShown"][]> {
    return this.#ask((api) => api.GET("/v1/tools"));
  }

  /**
   * Journal what cannot be made again, such as a model's reply. Later runs get it back, and do
   * not call `make`. Every run gets the value as JSON keeps it, so a Date comes back as text.
   */
  async record<T>(name: string, make: () => T | PromiseLike<T>, options: RecordOptions<T> = {}) {
    const { used, reserve = used && {}, labels, untrusted } = options;
    const found = await this.recall<T>(name, reserve);
    if (found) return found.value;
    const made = await make();
    const body = { value: made ?? null, used: used?.(made), labels, untrusted };
    const request = { params: named(this.#id, name), body };
    return (await this.#ask((api) => api.PUT("/v1/runs/{run}/journal/{name}", request))).value as T;
  }

  /** What the journal holds under the name, if anything. If nothing, `reserve` is set aside. */
  async recall<T>(name: string, reserve?: Schemas["Amount"]): Promise<{ value: T } | undefined> {
    const request = { params: named(this.#id, name), body: reserve };
    try {
      const found = await this.#ask((api) => api.POST("/v1/runs/{run}/recall/{name}", request));
      return found as { value: T };
    } catch (error) {
      if (error instanceof RemitError && error.code === "unknown_entry") return undefined;
      throw error;
    }
  }

  /** Begin or resume a task under this one, out of this one's budget. */
  async child(task: string, options: Omit<Schemas["Child"], "task"> = {}): Promise<Run> {
    const request = this.#with({ ...options, task });
    const started = await this.#ask((api) => api.POST("/v1/runs/{run}/children", request));
    return new Run(this.#transport, started);
  }

  /** Have another agent's handler do a child task, and wait for its end. */
  async handOff(name: string, body: Schemas["HandOff"]): Promise<Schemas["ChildJudgement"]> {
    const request = { params: named(this.#id, name), body };
    for (;;) {
      const ended = await this.#ask((api) => api.PUT("/v1/runs/{run}/hand-offs/{name}", request));
      if (ended) return ended;
    }
  }

  /** Stop for a human, which throws `task_stopped`. Once they extend the task, it gives their note. */
  async escalate(question: string): Promise<string> {
    const request = this.#with({ question });
    return (await this.#ask((api) => api.POST("/v1/runs/{run}/escalate", request))).note;
  }

  /** Make the task a saga: if it fails or is cancelled, its writes are undone, latest first. */
  async undoOnFailure(): Promise<void> {
    await this.#ask((api) => api.POST("/v1/runs/{run}/undo-on-failure", this.#with(undefined)));
  }

  /** Give up the task and its children, for good. */
  async fail(reason: string): Promise<void> {
    await this.#ask((api) => api.POST("/v1/runs/{run}/fail", this.#with({ reason })));
  }

  /** Claim that the task is done, and wait for the verdict. Only a pass commits `state`. */
  complete(summary?: unknown, { state }: { state?: unknown } = {}) {
    return this.#ask((api) => api.POST("/v1/runs/{run}/complete", this.#with({ summary, state })));
  }

  #with<Body>(body: Body) {
    return { params: { path: { run: this.#id } }, body };
  }

  #ask<T>(request: (api: Transport["api"]) => Promise<{ data?: T }>): Promise<T> {
    return this.#transport.ask(() => request(this.#transport.api));
  }
}
