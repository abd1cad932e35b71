/** Reaching the server, and outlasting the times when it is away. */

import { setTimeout as sleep } from "node:timers/promises";
import createClient, { type Client } from "openapi-fetch";
import { RemitError } from "./errors.js";
import { framesIn, type Frame } from "./frames.js";
import type { components, paths } from "./schema.js";

export type Schemas = components["schemas"];

export interface Connection {
  /** The default is `REMIT_URL`, or else `http://127.0.0.1:8700`. */
  url?: string;
  /** From `remit key ACTOR`. The default is `REMIT_KEY`. */
  key?: string;
  /** How long to keep trying while the server is away. The default is two minutes. */
  patienceMs?: number;
}

const PASSING = new Set([429, 502, 503, 504]);
const SILENCE_MS = 35_000; // a stream has a heartbeat every 10 s

export class Transport {
  /** Throws `RemitError` for any answer but a success, and sends nothing twice. */
  readonly api: Client<paths>;
  readonly #patienceMs: number;

  constructor({ url, key = process.env.REMIT_KEY, patienceMs = 120_000 }: Connection) {
    const baseUrl = url ?? process.env.REMIT_URL ?? "http://127.0.0.1:8700";
    if (!/^https?:\/\/[^/]/.test(baseUrl)) {
      throw new RemitError("bad_setting", "Remit's url must begin with http:// or https://.");
    }
    if (!key || !/^[!-~]+$/.test(key.trim())) {
      throw new RemitError("bad_setting", "Give a key, or set REMIT_KEY. See: remit key ACTOR");
    }
    this.#patienceMs = patienceMs;
    const headers = { Authorization: `Bearer ${key.trim()}` };
    this.api = createClient<paths>({ baseUrl, headers, bodySerializer: exactJson, fetch: send });
  }

  /** For a request that is safe to repeat. It gives the answer's body. */
  async ask<T>(request: () => Promise<{ data?: T }>, signal?: AbortSignal): Promise<T> {
    const patience = new Patience(this.#patienceMs, signal);
    for (;;) {
      try {
        return (await request()).data as T;
      } catch (error) {
        await patience.outlast(error);
      }
    }
  }

  /** Server-sent events, with no end: a stream that breaks, ends or falls silent is opened again. */
  async *frames(
    open: (signal: AbortSignal) => Promise<{ response: Response }>,
    signal?: AbortSignal,
  ): AsyncGenerator<Frame, never> {
    const patience = new Patience(this.#patienceMs, signal);
    for (;;) {
      const closing = new AbortController();
      const close = () => closing.abort();
      const silence = setTimeout(close, SILENCE_MS);
      signal?.addEventListener("abort", close);
      try {
        signal?.throwIfAborted();
        const { response } = await open(closing.signal);
        let isFirst = true;
        for await (const frame of framesIn(response.body!)) {
          if (frame.event === "error") throw problemIn(frame.data ?? "");
          if (!isFirst) patience.renew(); // a greeting and then an error are no recovery
          isFirst = false;
          silence.refresh();
          yield frame;
        }
        throw new RemitError("unreachable", "Remit closed the stream.");
      } catch (error) {
        await patience.outlast(error);
      } finally {
        clearTimeout(silence);
        signal?.removeEventListener("abort", close);
        close();
      }
    }
  }
}

class Patience {
  #failures = 0;
  #sinceMs = 0;

  constructor(
    readonly limitMs: number,
    readonly signal?: AbortSignal,
  ) {}

  renew(): void {
    this.#failures = 0;
  }

  /** Pause before the next try, or throw if there should be none. */
  async outlast(error: unknown): Promise<void> {
    this.signal?.throwIfAborted();
    // Anything else was thrown while a body was being read, so the connection broke.
    const known = error instanceof RemitError ? error : unreachable(error);
    if (this.#failures === 0) this.#sinceMs = performance.now();
    const mayPass = known.code === "unreachable" || PASSING.has(known.status);
    if (!mayPass || performance.now() - this.#sinceMs >= this.limitMs) throw known;
    const pauseMs = Math.min(100 * 2 ** this.#failures++, 5_000) * (1 + Math.random() / 4);
    await sleep(pauseMs, undefined, { signal: this.signal });
  }
}

async function send(request: Request): Promise<Response> {
  const response = await fetch(request, { redirect: "manual" }).catch((error) => {
    throw unreachable(error, new URL(request.url).origin);
  });
  if (!response.ok) throw problemIn(await response.text(), response.status);
  return response;
}

function unreachable(cause: unknown, where = "Remit"): RemitError {
  return new RemitError("unreachable", `No answer came from ${where}.`, 0, { cause });
}

function problemIn(text: string, status?: number): RemitError {
  try {
    const problem: Schemas["Problem"] & { status?: number } = JSON.parse(text);
    if (problem.code) return new RemitError(problem.code, problem.detail, status ?? problem.status);
  } catch {
    // A proxy's own page, perhaps.
  }
  return new RemitError("http_error", `HTTP ${status}: ${text.slice(0, 200)}`, status);
}

/** `JSON.stringify` alone would turn NaN into null, and a Map into an empty object. */
function exactJson(body: unknown): string {
  try {
    return JSON.stringify(body, (name, value) => {
      const isLost = value instanceof Map || value instanceof Set || typeof value === "function";
      if (isLost || (typeof value === "number" && !Number.isFinite(value))) {
        throw new TypeError(`${name} has no spelling in JSON`);
      }
      return value;
    });
  } catch (cause) {
    throw new RemitError("bad_payload", `Nothing was sent: ${(cause as Error).message}`);
  }
}
