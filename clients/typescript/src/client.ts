import { Run } from "./run.js";
import { Transport, type Connection, type Schemas } from "./transport.js";

export interface RemitEvent {
  /** Give it as `since` to go on after this event. */
  cursor: string;
  id: string;
  type: string;
  session: string;
  sequence: number;
  time_ms: number;
  actor: string;
  event: Record<string, unknown>;
}

export interface EventFilter {
  session?: string;
  /** Such as `remit.Executed`. */
  types?: string[];
  /** `now`, which is the default, `start`, or an event's `cursor`. */
  since?: string;
  signal?: AbortSignal;
}

export class Remit {
  /** Every route of the HTTP API, typed. It throws `RemitError`, and sends nothing twice. */
  readonly api: Transport["api"];
  readonly #transport: Transport;

  constructor(connection: Connection = {}) {
    this.#transport = new Transport(connection);
    this.api = this.#transport.api;
  }

  /** Begin or resume a task. Its earlier runs are refused from here on. */
  async task(task: string, options: Omit<Schemas["Start"], "task"> = {}): Promise<Run> {
    const start = () => this.api.POST("/v1/runs", { body: { ...options, task } });
    return new Run(this.#transport, await this.#transport.ask(start));
  }

  /** Committed events that the key may see. After a break it goes on from where it was. */
  async *events({ session, types, since, signal }: EventFilter = {}): AsyncGenerator<RemitEvent> {
    const open = (closing: AbortSignal) =>
      this.api.GET("/v1/events", {
        params: { query: { session, type: types, since } },
        signal: closing,
        parseAs: "stream",
      });
    for await (const frame of this.#transport.frames(open, signal)) {
      since = frame.id ?? since;
      if (frame.data) yield { ...JSON.parse(frame.data), cursor: since };
    }
  }
}
