import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { get } from "node:https";
import { withDeadline } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";

export interface HealthCheck {
  url: string;
  /** Only our own server passes, not another that has taken its port. */
  ca: string;
  cert: string;
  key: string;
}

/** Says what is wrong, or gives undefined when the answer is 200. Never rejects. */
export function probe({ url, ...tls }: HealthCheck, parent: AbortSignal): Promise<string | undefined> {
  return withDeadline(5000, parent, async (signal) => {
    const request = get(url, { ...tls, agent: false, signal }).on("error", () => {});
    const [{ statusCode, socket }] = (await once(request, "response")) as [IncomingMessage];
    socket.destroy();
    return statusCode === 200 ? undefined : `${url} answered ${statusCode}`;
  }).catch((error: unknown) => `${url}: ${messageOf(error)}`);
}
