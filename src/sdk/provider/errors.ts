import { shareAcrossCopies } from "../../data/across-copies.ts";

/** The pod can never run here. It is shown with this reason and not tried again until its spec changes. */
export class PodRefusedError extends Error {
  static {
    shareAcrossCopies(this, "PodRefusedError");
  }

  override readonly name = "PodRefusedError";
  readonly reason: string;

  constructor(message: string, reason = "Refused") {
    super(message);
    this.reason = reason;
  }
}

/** A passing error with a reason of its own for `kubectl get`, such as `CreateContainerConfigError`. */
export class WaitingError extends Error {
  static {
    shareAcrossCopies(this, "WaitingError");
  }

  override readonly name = "WaitingError";
  readonly reason: string;

  constructor(message: string, reason: string) {
    super(message);
    this.reason = reason;
  }
}
