import type { LogOptions } from "../../../sdk/provider.ts";
import { HttpError } from "../http-error.ts";

export interface LogQuery extends Omit<LogOptions, "signal"> {
  limitBytes: number | undefined;
}

const rfc3339 = /^(\d{4}-\d\d-\d\d)T([01]\d|2[0-3]):\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/;

/** As the kubelet does, throws a 400 for what cannot be read and a 422 for what makes no sense. */
export function parseLogQuery(query: URLSearchParams, nowMs: number): LogQuery {
  const tailLines = integer(query, "tailLines");
  const limitBytes = integer(query, "limitBytes");
  const sinceSeconds = integer(query, "sinceSeconds");
  const sinceTime = time(query, "sinceTime");
  if (tailLines !== undefined && tailLines < 0) throw invalid("tailLines must be 0 or more");
  if (limitBytes !== undefined && limitBytes < 1) throw invalid("limitBytes must be 1 or more");
  if (sinceSeconds !== undefined && sinceSeconds < 1) throw invalid("sinceSeconds must be 1 or more");
  if (sinceSeconds !== undefined && sinceTime) throw invalid("at most one of sinceTime and sinceSeconds may be given");
  if ((query.get("stream") || "All") !== "All") {
    throw new HttpError(400, "stream must be All: farlet does not serve stdout and stderr apart");
  }
  return {
    follow: flag(query, "follow"),
    previous: flag(query, "previous"),
    timestamps: flag(query, "timestamps"),
    tailLines,
    limitBytes,
    since: sinceSeconds === undefined ? sinceTime : new Date(Math.max(0, nowMs - sinceSeconds * 1000)),
  };
}

/** Kubernetes takes every value but `false` and `0` for true. */
function flag(query: URLSearchParams, name: string): boolean {
  return !/^(false|0)$/i.test(query.get(name) ?? "false");
}

function integer(query: URLSearchParams, name: string): number | undefined {
  const text = query.get(name);
  if (text === null) return undefined;
  if (!/^[+-]?\d{1,19}$/.test(text)) throw undecodable(`${name} must be a whole number`);
  return Math.min(Number(text), Number.MAX_SAFE_INTEGER) || 0;
}

function time(query: URLSearchParams, name: string): Date | undefined {
  const text = query.get(name);
  if (!text) return undefined;
  const day = rfc3339.exec(text)?.[1];
  const date = new Date(text);
  // JavaScript would roll 30 February over into March.
  if (day === undefined || Number.isNaN(date.getTime()) || !new Date(day).toISOString().startsWith(day)) {
    throw undecodable(`${name} must be an RFC 3339 time`);
  }
  return date;
}

function undecodable(cause: string): HttpError {
  return new HttpError(400, `Unable to decode query: ${cause}`);
}

function invalid(cause: string): HttpError {
  return new HttpError(422, `Invalid request: ${cause}`);
}
