import { setFlagsFromString } from "node:v8";
import { run } from "../app/run.ts";
import { untilAborted } from "../async/abort.ts";
import type { Logger } from "../telemetry/log.ts";
import { version } from "../version.ts";
import { configEdits } from "./config-edits.ts";
import { configOf, type ConfigOptions } from "./config-options.ts";

/** Runs until the signal aborts, and throws a fatal error. */
export async function runCommand(options: ConfigOptions, log: Logger, signal: AbortSignal): Promise<void> {
  // By default V8 lets the heap grow to four times what is live, and nearly all that is live here are cached pods.
  setFlagsFromString("--heap-growing-percent=40");
  const config = await configOf(options, signal);

  log.info({ version, stateDir: config.stateDir }, "starting");
  const running = run(config, log, { edits: (until) => configEdits(options.config, log, until) });
  // What rejects `ready` rejects `done` as well.
  running.ready.then(
    () => signal.aborted || log.info({}, "ready"),
    () => {},
  );
  await Promise.race([running.done, untilAborted(signal)]);
  log.info({}, "stopping; pods keep running");
  await running.stop();
  await running.done;
}
