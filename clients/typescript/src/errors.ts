import type { Outcome } from "./step.js";

/** Branch on `code`. `status` is the HTTP status, or 0 if the server gave none. */
export class RemitError extends Error {
  constructor(
    readonly code: string,
    detail: string,
    readonly status = 0,
    options?: ErrorOptions,
  ) {
    super(detail, options);
    this.name = new.target.name;
  }
}

/** The call will not happen: policy denied it, or it was rejected, expired or withdrawn. */
export class Denied extends RemitError {
  constructor(
    tool: string,
    readonly outcome: Outcome & { outcome: "denied" },
  ) {
    const { status, rule, reason } = outcome;
    const how = status === "denied" ? `denied by ${rule}` : status;
    super("denied", `${tool} was ${how}${reason ? `: ${reason}` : "."}`);
  }
}

/** The call was tried, and certainly did not happen. */
export class Failed extends RemitError {
  constructor(
    tool: string,
    readonly outcome: Outcome & { outcome: "failed" },
  ) {
    super("failed", `${tool} failed: ${outcome.reason}`);
  }
}

/** The call may have happened. Nothing is sent again until a human settles that. */
export class Ambiguous extends RemitError {
  constructor(
    tool: string,
    readonly outcome: Outcome & { outcome: "ambiguous" },
  ) {
    const next = `remit resolve ${outcome.key.slice(0, 8)} --happened | --did-not-happen`;
    super(
      "ambiguous",
      `${tool} is ambiguous: ${outcome.reason}\nCheck the receiver, then: ${next}`,
    );
  }
}
