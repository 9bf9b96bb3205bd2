export interface ActionOptions {
  purpose: "probe" | "hook";
  signal: AbortSignal;
  timeoutSeconds?: number;
  /** Where a GET is really sent, also after a redirect. */
  route?(this: void, url: URL): URL;
}
