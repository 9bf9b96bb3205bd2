import type { Socket } from "node:net";

/** Throws in Go's words. The signal ends the attempt, and later the connection. */
export type Connect = (this: void, to: { host: string; port: number; signal: AbortSignal }) => Promise<Socket>;

export interface ActionOptions {
  purpose: "probe" | "hook";
  signal: AbortSignal;
  timeoutSeconds?: number;
  /** Where a GET is really sent, also after a redirect. */
  route?(this: void, url: URL): URL;
}
