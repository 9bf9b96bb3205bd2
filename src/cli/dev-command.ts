import { join, resolve } from "node:path";
import { builtInProviders } from "../built-in.ts";
import type { Config } from "../config/config.ts";
import { loadConfigFile } from "../config/file.ts";
import { resolveConfig } from "../config/resolve.ts";
import { requireContainerHost, withApptainer } from "../dev/apptainer.ts";
import { prepareBase } from "../dev/base.ts";
import { startControlPlane, type ControlPlane } from "../dev/control-plane/start.ts";
import { defaultProviders, usableDefaults } from "../dev/default-nodes.ts";
import { endPods } from "../dev/end-pods.ts";
import { requireLinux } from "../dev/platform.ts";
import { ProgressDisplay } from "../dev/progress-display.ts";
import { runSession } from "../dev/session.ts";
import { startSlurm, type PrivateSlurm } from "../dev/slurm/start.ts";
import { defaultSlurmProvider, usesRealSlurm, withPrivateSlurm } from "../dev/with-slurm.ts";
import { messageOf } from "../kube/log.ts";
import { longestTimerMs, withDeadline } from "../kube/time.ts";
import type { Extra } from "./dev-extras.ts";
import { escapeControls } from "./log-text.ts";
import { createLogger } from "./logger.ts";

export interface DevOptions {
  dir?: string;
  config?: string;
  with?: Extra[];
  once?: boolean;
  binDir?: string;
}

/** What a shell reports for Ctrl-C. */
const interrupted = 130;

/** Gives the exit code once no process is left. Throws only before anything has started, as for a wrong configuration. */
export async function runDev(options: DevOptions, signal: AbortSignal): Promise<number> {
  requireLinux();
  const dir = resolve(options.dir ?? ".farlet");
  const stateDir = join(dir, "state");
  const once = options.once ?? false;
  const withSlurm = options.with?.includes("slurm") ?? false;
  const defaults = [...defaultProviders, ...(withSlurm ? [defaultSlurmProvider(dir)] : [])];
  const display = new ProgressDisplay(process.stdout, process.env);
  let config: Config | undefined;
  let plane: ControlPlane | undefined;
  let slurm: PrivateSlurm | undefined;
  let began = false;
  try {
    try {
      // Reading from a pipe, or importing a provider, can wait for long: a signal must end that too.
      config = await withDeadline(longestTimerMs, signal, () => loadConfig(options.config, defaults, stateDir));
      const search = { binDir: options.binDir, onProgress: display.progress, signal };
      plane = await startControlPlane({ dir, ...search });
      const withExample = options.config === undefined;
      const nodes = withExample
        ? await usableDefaults(config, dir, search)
        : { config: await withApptainer(config, search) };
      if (withSlurm) {
        // The node `containers` may be left out, but Slurm's nodes were asked for.
        if (withExample) await requireContainerHost(dir);
        nodes.config = await withApptainer(nodes.config, search);
        slurm = await startSlurm({ dir: join(dir, "slurm"), ...search });
        nodes.config = withPrivateSlurm(nodes.config, slurm.binDir);
      }
      // Last, so that nothing else takes the ports that it finds free.
      const base = withExample ? await prepareBase(join(dir, "base"), display.progress) : undefined;
      if (base) {
        const { providers } = await loadConfig(undefined, [base.provider], stateDir);
        nodes.config = { ...nodes.config, providers: [...nodes.config.providers, ...providers] };
      }
      began = true;
      await runSession(
        { plane, slurm, base, ...nodes, withExample, once, display, log: createLogger({ level: "warn" }) },
        signal,
      );
    } finally {
      // A run that was killed leaves its pods for the next, and Ctrl-C must end those too.
      if (config && !began && signal.aborted) await endPods(stateDir);
      try {
        await slurm?.stop();
      } finally {
        await plane?.stop();
        display.endStep();
      }
      if (config && began && usesRealSlurm(config, withSlurm)) {
        display.say("Jobs on your own Slurm are left running, and the next start with this folder finds them again.");
      }
    }
    display.say("It works. Without --once, the cluster stays up.");
    return 0;
  } catch (error) {
    if (signal.aborted && error === signal.reason) return once ? interrupted : 0;
    if (!config) throw error;
    process.stderr.write(`farlet: ${messageOf(error).split("\n").map(escapeControls).join("\n")}\n`);
    return 1;
  }
}

function loadConfig(file: string | undefined, providers: object[], stateDir: string): Promise<Config> {
  const options = { providers: builtInProviders, defaults: { stateDir } };
  if (file !== undefined) return loadConfigFile(file, options);
  return resolveConfig({ providers }, { ...options, baseDir: "." });
}
