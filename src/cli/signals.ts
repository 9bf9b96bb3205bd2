import { constants } from "node:os";

/** Under `npm start` one Ctrl-C arrives twice: from the terminal, and passed on by npm. */
const sameRequestMs = 1000;

/** Aborts `stop` at the first signal, and calls `exit` if someone asks again later. */
export function watchSignals(
  source: NodeJS.EventEmitter,
  stop: AbortController,
  exit: (code: number) => void,
  now = (): number => performance.now(),
): void {
  let firstAt: number | undefined;
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    source.on(name, () => {
      if (firstAt === undefined) {
        stop.abort(new Error(`stopped by ${name}`));
        firstAt = now();
      } else if (name !== "SIGHUP" && now() - firstAt > sameRequestMs) {
        // A terminal that closes is not impatient.
        exit(128 + constants.signals[name]);
      }
    });
  }
}
