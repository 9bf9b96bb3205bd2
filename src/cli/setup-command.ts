import { type Config, isFar } from "../config/config.ts";
import { messageOf } from "../data/errors.ts";
import {
  apptainerOf,
  findApptainer,
  installImageTools,
  installNetworkTools,
  needsNetworkTools,
  packForSites,
} from "../dev/apptainer.ts";
import { ProgressDisplay } from "../dev/progress-display.ts";
import { requireSuitableApptainer } from "../host/helpers/apptainer-conf.ts";
import { findHelper } from "../host/helpers/find.ts";
import { imageTools, networkTools } from "../host/helpers/pins.ts";
import { whyCacheIsUnshared } from "../host/helpers/reach.ts";
import { resolvePath } from "../host/resolve-path.ts";
import { programAt } from "../pods/client/options.ts";
import { slurm } from "../providers/slurm/provider.ts";
import { escapeControls } from "../telemetry/log-text.ts";
import { configOf } from "./config-options.ts";

export interface SetupOptions {
  config?: string;
}

function apptainersOf({ providers, baseDir }: Config): string[] {
  const named = providers.flatMap((entry) => apptainerOf(entry) ?? []);
  return [...new Set(named.map((program) => programAt(baseDir, program)))];
}

function workDirsOf({ providers, baseDir }: Config): string[] {
  return providers
    .filter((entry) => !isFar(entry))
    .flatMap(({ provider, options }) =>
      provider === slurm ? resolvePath(baseDir, (options as { workDir: string }).workDir) : [],
    );
}

/** Tells whether the programs are ready. Throws only for a wrong configuration, or a signal. */
export async function runSetup(options: SetupOptions, signal: AbortSignal): Promise<boolean> {
  const config = options.config === undefined ? undefined : await configOf({ config: options.config }, signal);
  try {
    await setUp(config, signal);
    return true;
  } catch (error) {
    signal.throwIfAborted();
    // An install that failed has a line for each source.
    process.stderr.write(`farlet: ${messageOf(error).split("\n").map(escapeControls).join("\n")}\n`);
    return false;
  }
}

/** Installs what is missing, and prints what `farlet run` will find. */
async function setUp(config: Config | undefined, signal: AbortSignal): Promise<void> {
  const apptainers = config ? apptainersOf(config) : ["apptainer"];
  const display = new ProgressDisplay(process.stdout, process.env);
  const search = { binDir: "", onProgress: display.progress, signal };
  const hasSites = config && (await packForSites(config, search).finally(() => display.endStep()));
  if (hasSites)
    display.say(
      'The programs for the site are packed. "farlet doctor -c FILE" brings them there, as does the first run.',
    );
  if (apptainers.length === 0)
    return hasSites ? undefined : display.say("This configuration needs no helper programs.");
  if (process.platform !== "linux") throw new Error(`containers run only on Linux, and this is ${process.platform}`);

  const withNetwork = config?.providers.some(needsNetworkTools) ?? true;
  try {
    if (apptainers.includes("apptainer")) await findApptainer(search);
    await installImageTools(search);
    if (withNetwork) await installNetworkTools(search);
  } finally {
    display.endStep();
  }
  for (const program of apptainers) {
    const path = findHelper(program);
    await requireSuitableApptainer(path);
    display.say(`${"apptainer".padEnd(15)}${path}`);
  }
  for (const program of [...imageTools, ...(withNetwork ? networkTools : [])].flatMap(({ programs }) => programs))
    display.say(`${program.padEnd(15)}${findHelper(program)}`);
  const unshared = (config ? workDirsOf(config) : []).map(whyCacheIsUnshared).find(Boolean);
  if (unshared) display.say(`Warning: ${unshared}`);
  display.say('The programs are ready. "farlet doctor -c FILE" checks the rest.');
}
