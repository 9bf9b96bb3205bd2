import type { Http2Session } from "node:http2";
import { ignoringErrors } from "../../data/errors.ts";

/** No process at the site acts for a connection later than this after farlet has left it, however late its bytes come. */
export const leaseMs = 20_000;
const pingEveryMs = 2000;

/** Calls `expire` once the last ping that was answered is as old as the lease. */
export function holdLease(session: Http2Session, expire: () => void): void {
  let [expiry, next]: (NodeJS.Timeout | undefined)[] = [];
  function renew(from: number): void {
    clearTimeout(expiry);
    expiry = setTimeout(expire, from + leaseMs - performance.now());
    next = setTimeout(() => {
      const sentAt = performance.now();
      ignoringErrors(() => session.ping((error) => error ?? renew(sentAt)));
    }, pingEveryMs);
  }
  renew(performance.now());
  session.once("close", () => [expiry, next].forEach(clearTimeout));
}
