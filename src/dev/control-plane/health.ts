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
  return withDeadline(
    5000,
    parent,
    (signal) =>
      new Promise<string | undefined>((resolve, reject) => {
        get(url, { ...tls, agent: false, signal }, ({ statusCode, socket }) => {
          resolve(statusCode === 200 ? undefined : `${url} answered ${statusCode}`);
          socket.destroy();
        }).on("error", reject);
      }),
  ).catch((error: unknown) => `${url}: ${messageOf(error)}`);
}
