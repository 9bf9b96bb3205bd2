import type { IncomingMessage, ServerResponse } from "node:http";

export interface ModuleContext {
  name: string;
  version: string;
  /** Where it is served on the base's port. */
  path: string;
}

/** What a module may export. */
export interface ModuleExports {
  start?: (context: ModuleContext) => unknown;
  /** `request.url` is without the module's path. */
  handle?: (request: IncomingMessage, response: ServerResponse) => unknown;
  stop?: () => unknown;
}
