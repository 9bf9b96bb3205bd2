import { builtIn } from "../built-in.ts";
import { loadConfigFile } from "../config/file.ts";
import { resolvePath } from "../config/paths.ts";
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
  await Promise.race([running.done, aborted(signal)]);
  log.info({}, "stopping; pods keep running");
  await running.stop();
  await running.done;
}

function aborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    else signal.addEventListener("abort", () => resolve(), { once: true });
  });
}
