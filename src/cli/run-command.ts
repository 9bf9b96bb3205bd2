import { setFlagsFromString } from "node:v8";
import { builtIn } from "../built-in.ts";
import { loadConfigFile } from "../config/file.ts";
import { resolvePath } from "../config/paths.ts";
import { untilAborted } from "../kube/abort.ts";
import type { Logger } from "../kube/log.ts";
import { longestTimerMs, withDeadline } from "../kube/time.ts";
import { run } from "../kubelet/run.ts";
import { version } from "../version.ts";

export interface RunOptions {
  config: string;
  kubeconfig?: string;
  context?: string;
}

/** Runs until the signal aborts, and throws a fatal error. */
export async function runCommand(options: RunOptions, log: Logger, signal: AbortSignal): Promise<void> {
  // By default V8 lets the heap grow to four times what is live, and nearly all that is live here are cached pods.
  setFlagsFromString("--heap-growing-percent=40");
  // Reading from a pipe, or importing a provider, can wait for long: a signal must end that too.
  const config = await withDeadline(longestTimerMs, signal, () => loadConfigFile(options.config, builtIn));
  if (options.kubeconfig) config.kubeconfig = resolvePath(".", options.kubeconfig);
  if (options.context) config.context = options.context;

  log.info({ version, stateDir: config.stateDir }, "starting");
  const running = run(config, log);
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
