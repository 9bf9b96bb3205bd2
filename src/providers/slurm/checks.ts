import { dirname } from "node:path";
import { resolvePath } from "../../exports/host.ts";
import {
  apptainerChecks,
  type AtSite,
  networkChecks,
  type Site,
  afterLogin,
  sshOf,
  withSite,
} from "../../exports/pods.ts";
import type { Check, CheckContext, Finding } from "../../exports/sdk.ts";
import { findCommands } from "./commands.ts";
import { lastSeen } from "./find-work-folder.ts";
import type { SlurmOptions } from "./options.ts";
import { toArguments } from "./sbatch-options.ts";
import { Survey } from "./survey.ts";

/** These run on the login node. What compute nodes lack shows on the first pod. */
export function slurmChecks(context: CheckContext<SlurmOptions>): Check[] {
  const { options, baseDir } = context;
  const ssh = sshOf(options, baseDir);
  const atSite: AtSite = (signal, work) => withSite("the site", signal, work, ssh);
  let usable: string[] = [];

  async function partitions(site: Site): Promise<Finding> {
    const commands = await findCommands(site, context);
    const all = (await new Survey(commands, options).look()).partitions;
    const names = all.map(({ name }) => name);
    const unknown = options.partitions?.filter((name) => !names.includes(name)) ?? [];
    if (unknown.length > 0)
      throw new Error(`Slurm has no partition ${unknown.join(", ")}: set partitions to some of ${names.join(", ")}`);
    const wanted = all.filter(({ name }) => options.partitions?.includes(name) ?? true);
    usable = wanted.filter((one) => one.availability === "up" && one.usableHosts > 0).map(({ name }) => name);
    const idle = wanted.map(({ name }) => name).filter((name) => !usable.includes(name));
    if (usable.length === 0) throw new Error("no partition is up and has a usable host: see sinfo -R");
    return idle.length > 0
      ? { warning: `${idle.join(", ")} can run no job now: see sinfo -R` }
      : `${usable.join(", ")} can run jobs`;
  }

  async function submission(site: Site): Promise<Finding> {
    if (usable.length === 0) return { skipped: "there is no partition to try" };
    const commands = await findCommands(site, context);
    const refusals: string[] = [];
    for (const partition of usable) {
      const flags = toArguments(new Map([...options.flags, ["partition", partition]]));
      await commands.tryJob(flags).catch((error: Error) => refusals.push(`${partition}: ${error.message}`));
    }
    const advice = `${refusals.join("; ")}. Set flags, such as --account, or leave the partition out of partitions`;
    if (refusals.length === usable.length) throw new Error(advice);
    return refusals.length > 0 ? { warning: advice } : "Slurm would take a job with these flags";
  }

  async function workFolder(site: Site): Promise<Finding> {
    const path = resolvePath(baseDir, options.workDir);
    const seen = lastSeen(context.stateDir);
    const isMissing = seen && dirname(seen.path) === path && !(await site.exists(seen.path));
    const unmounted = isMissing && (await site.whyUnmounted(path, "workDir", seen.mount));
    if (unmounted) throw new Error(unmounted);
    return site.requireWritable(path, "workDir");
  }

  async function cache(site: Site): Promise<Finding> {
    const warning = await site.whyCacheIsUnshared(resolvePath(baseDir, options.workDir));
    return warning ? { warning } : "it lies with the work folder, or on no disk of this host's own";
  }

  return afterLogin(context, atSite, [
    { subject: "partitions", run: (signal) => atSite(signal, partitions) },
    { subject: "sbatch", run: (signal) => atSite(signal, submission) },
    { subject: "work folder", run: (signal) => atSite(signal, workFolder) },
    { subject: "program cache", run: (signal) => atSite(signal, cache) },
    ...apptainerChecks(context, atSite),
    ...networkChecks(context, atSite, { elsewhere: true }),
  ]);
}
