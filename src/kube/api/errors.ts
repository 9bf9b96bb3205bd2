import { shareAcrossCopies } from "../../data/across-copies.ts";
import type { Status } from "./types.ts";

/** The server answered, and the answer was no. */
export class ApiError extends Error {
  static {
    shareAcrossCopies(this, "ApiError");
  }

  override readonly name = "ApiError";
  readonly code: number;
  /** Such as `NotFound`. Empty if the answer was no Status, as when it came from a gateway. */
  readonly reason: string;
  readonly status: Status;
  readonly retryAfterMs: number | undefined;

  /** The origin of the server that gave it. */
  server: string | undefined;

  constructor(status: Status, retryAfterMs?: number) {
    super(status.message || `the API server answered ${status.code}`);
    this.code = status.code ?? 500;
    this.reason = status.reason ?? "";
    this.status = status;
    const seconds = status.details?.retryAfterSeconds;
    this.retryAfterMs = retryAfterMs ?? (seconds === undefined ? undefined : seconds * 1000);
  }
}

/** No whole answer came. A write may or may not have happened. */
export class NetworkError extends Error {
  static {
    shareAcrossCopies(this, "NetworkError");
  }

  override readonly name = "NetworkError";
}

/** The kubeconfig, a file that it names or its exec plugin is unusable. The message never holds a secret. */
export class KubeconfigError extends Error {
  override readonly name = "KubeconfigError";
}

export function isForbidden(error: unknown): error is ApiError {
  return error instanceof ApiError && error.code === 403;
}

/** The API server itself says that the object is absent. A gateway's 404 page proves no such thing. */
export function isNotFound(error: unknown): boolean {
  return error instanceof ApiError && error.code === 404 && error.reason === "NotFound";
}

/** A stale version, a failed precondition, or a name that is taken. */
export function isConflict(error: unknown): boolean {
  return error instanceof ApiError && error.code === 409;
}

/** For `catch`, where an object that is gone is as good as deleted. */
export function ignoreNotFound(error: unknown): undefined {
  if (!isNotFound(error)) throw error;
  return undefined;
}

/** For `catch`, where an object that is there already is as good as made. */
export function ignoreConflict(error: unknown): undefined {
  if (!isConflict(error)) throw error;
  return undefined;
}

/** For `catch`, where what may not be read is simply not known. */
export function ignoreForbidden(error: unknown): undefined {
  if (!isForbidden(error)) throw error;
  return undefined;
}

/** The version or continue token is older than the server remembers. */
export function isGone(error: unknown): boolean {
  return error instanceof ApiError && error.code === 410;
}

/** The version is newer than the server's watch cache has seen. */
export function isVersionTooLarge(error: unknown): boolean {
  if (!(error instanceof ApiError)) return false;
  return error.status.details?.causes?.some((cause) => cause.reason === "ResourceVersionTooLarge") ?? false;
}
