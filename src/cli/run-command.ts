import { run } from "../app/run.ts";
import { untilAborted } from "../async/abort.ts";
import type { Logger } from "../telemetry/log.ts";
import { version } from "../version.ts";
import { configEdits } from "./config-edits.ts";
import { configOf, type ConfigOptions } from "./config-options.ts";
import { limitHeapGrowth } from "./heap-growth.ts";

/** Runs until the signal aborts, and throws a fatal error. */
export async function runCommand(options: ConfigOptions, log: Logger, signal: AbortSignal): Promise<void> {
  const config = await configOf(options, signal);
  limitHeapGrowth();

  log.info({ version, stateDir: config.stateDir }, "starting");
  const running = run(config, log, { edits: (until) => configEdits(options.config, config, log, until) });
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
