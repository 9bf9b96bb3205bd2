import { join, resolve } from "node:path";
import { builtIn } from "../app/built-in.ts";
import { flagForReplaced } from "../app/controller-host.ts";
import { allFinished } from "../async/settled.ts";
import { longestTimerMs, withDeadline } from "../async/time.ts";
import { type Config, isFar } from "../config/config.ts";
import { loadConfigFile } from "../config/file.ts";
import { resolveConfig } from "../config/resolve.ts";
import { messageOf } from "../data/errors.ts";
import { withApptainer } from "../dev/apptainer.ts";
import { prepareBase } from "../dev/base.ts";
import { chooseNetwork } from "../dev/choose-network.ts";
import { startControlPlane, type ControlPlane } from "../dev/control-plane/start.ts";
import { defaultProviders, exampleImage, plainRunNote, usableDefaults } from "../dev/default-nodes.ts";
import { endPods } from "../dev/end-pods.ts";
import { makeBusyboxImage } from "../dev/example-service.ts";
import type { Extra, RunningExtra } from "../dev/extra.ts";
import { requireLinux } from "../dev/platform.ts";
import { ProgressDisplay } from "../dev/progress-display.ts";
import { reachSites } from "../dev/reach-sites.ts";
import { runSession } from "../dev/session.ts";
import { withCluster } from "../dev/with-cluster.ts";
import { usesRealSlurm, withSlurm } from "../dev/with-slurm.ts";
import { escapeControls } from "../telemetry/log-text.ts";
import { createLogger } from "../telemetry/logger.ts";
import type { ExtraName } from "./dev-extras.ts";

export interface DevOptions {
  dir?: string;
  config?: string;
  with?: ExtraName[];
  once?: boolean;
  binDir?: string;
}

const extrasByName: Record<ExtraName, Extra> = { slurm: withSlurm, cluster: withCluster };

/** What a shell reports for Ctrl-C. */
const interrupted = 130;

/** Gives the exit code once no process is left. Throws only before anything has started, as for a wrong configuration. */
export async function runDev(options: DevOptions, signal: AbortSignal): Promise<number> {
  requireLinux();
  const dir = resolve(options.dir ?? ".farlet");
  const stateDir = join(dir, "state");
  const once = options.once ?? false;
  const wanted = (options.with ?? []).map((name) => extrasByName[name]);
  const defaults = [...defaultProviders(dir), ...wanted.map((extra) => extra.provider(dir))];
  const log = createLogger({ level: "warn" });
  const display = new ProgressDisplay(process.stdout, process.env);
  let config: Config | undefined;
  let plane: ControlPlane | undefined;
  const extras: RunningExtra[] = [];
  let began = false;
  try {
    try {
      // Reading from a pipe, or importing a provider, can wait for long: a signal must end that too.
      config = await withDeadline(longestTimerMs, signal, () => loadConfig(options.config, defaults, stateDir));
      const search = { binDir: options.binDir, onProgress: display.progress, signal };
      plane = await startControlPlane({
        dir,
        ...search,
        flags: { controllerManager: [flagForReplaced(config) ?? []].flat() },
      });
      const withExample = options.config === undefined;
      const nodes: { config: Config; leftOut?: string } = withExample
        ? await usableDefaults(config, dir, search)
        : { config: await withApptainer(config, search) };
      for (const extra of wanted) {
        const running = await extra.start({ dir, withExample, search, log, configure });
        extras.push(running);
        nodes.config = (await running.adapt?.(nodes.config)) ?? nodes.config;
      }
      const { chosen, ...networked } = await chooseNetwork(nodes.config, dir, search);
      nodes.config = networked.config;
      const image = withExample && !nodes.leftOut && chosen?.network === "pod" ? exampleImage(dir) : undefined;
      if (image) await makeBusyboxImage(image, search);
      // Last, so that nothing else takes the ports that it finds free.
      const base = withExample ? await prepareBase(join(dir, "base"), display.progress) : undefined;
      if (base) {
        const { providers } = await loadConfig(undefined, [base.provider], stateDir);
        nodes.config = { ...nodes.config, providers: [...nodes.config.providers, ...providers] };
      }
      await reachSites(nodes.config, display.progress, signal);
      began = true;
      const notes = [withExample ? (nodes.leftOut ?? plainRunNote) : [], chosen?.note ?? []].flat();
      await runSession(
        { plane, extras, base, config: nodes.config, notes, image, withExample, once, display, log },
        signal,
      );
    } finally {
      // A run that was killed leaves its pods for the next, and Ctrl-C must end those too.
      const leftovers = config && !began && signal.aborted;
      try {
        await allFinished(extras.map((extra) => extra.stop()));
        if (leftovers) await allFinished([endPods(stateDir), ...wanted.map(async (extra) => extra.clearAway?.(dir))]);
      } finally {
        await plane?.stop();
        display.endStep();
      }
      if (config && began && usesRealSlurm(config, wanted.includes(withSlurm))) {
        display.say("Jobs on your own Slurm are left running, and the next start with this folder finds them again.");
      }
      if (began && config?.providers.some((entry) => isFar(entry) && entry.provider.type === "local"))
        display.say("Pods beyond SSH are left running, and the next start with this folder finds them again.");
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

function configure(input: object): Promise<Config> {
  return resolveConfig(input, { ...builtIn, baseDir: "." });
}

function loadConfig(file: string | undefined, providers: object[], stateDir: string): Promise<Config> {
  if (file === undefined) return configure({ providers, stateDir, controllers: { collaSet: {} } });
  return loadConfigFile(file, { ...builtIn, defaults: { stateDir } });
}
