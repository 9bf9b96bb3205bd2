import { closeSync, openSync } from "node:fs";
import { messageOf } from "../../data/errors.ts";
import { meaningOf } from "../../host/files.ts";
import { imageTools } from "../../host/helpers/pins.ts";
import { fewestIds, runAsOwner, subordinateIds } from "../../host/subordinate-ids.ts";
import type { Check, CheckContext, Finding } from "../../sdk/provider.ts";
import type { Site } from "../../site/site.ts";
import { programAt } from "./options.ts";
import { tryContainer } from "./runtimes/trial-container.ts";
import { requireUserNamespaces } from "./runtimes/user-namespaces.ts";

function fuse(): Finding {
  try {
    closeSync(openSync("/dev/fuse", "r+"));
    return "this user may open /dev/fuse";
  } catch (error) {
    const remedy = "an administrator can load the module fuse, and give the device mode 0666";
    return {
      warning: `/dev/fuse does not open (${meaningOf(error)}), so a host like this one unpacks a SIF file, or a Slurm job's image, for each pod: ${remedy}`,
    };
  }
}

async function users(signal: AbortSignal): Promise<Finding> {
  const ids = subordinateIds();
  const remedy = `an administrator can give it ${fewestIds + 2} in /etc/subuid and /etc/subgid, and install newuidmap`;
  if (!ids) return `this account has none, so each container has one identity: ${remedy}`;
  return runAsOwner(ids, ["true"], { name: "they cannot be used", signal }).then(
    () => `containers can have ${Math.min(ids.uids.count, ids.gids.count)} users and groups beside root`,
    (error: unknown) => ({ warning: `${messageOf(error)}, so each container has one identity` }),
  );
}

/** What containers need of this host. `atSite` lends the site at which the programs are looked for. */
export function apptainerChecks(
  { options, baseDir, scratchDir }: CheckContext<{ apptainer: string }>,
  atSite: <T>(signal: AbortSignal, work: (site: Site) => Promise<T>) => Promise<T>,
): Check[] {
  async function find(site: Site): Promise<string> {
    const apptainer = await site.findHelper(programAt(baseDir, options.apptainer));
    await site.requireSuitableApptainer(apptainer);
    return apptainer;
  }
  async function version(site: Site): Promise<string> {
    const apptainer = await find(site);
    const { stdout, stderr, failure } = await site.run(apptainer, ["--version"]);
    if (failure) throw new Error(`${apptainer} --version: ${stderr.trim() || failure}`);
    return `${stdout.trim()}, at ${apptainer}`;
  }
  async function container(signal: AbortSignal): Promise<Finding> {
    const apptainer = await atSite(signal, find).catch(() => undefined);
    if (!apptainer) return { skipped: "there is no Apptainer to start one with" };
    const copied = await tryContainer(apptainer, scratchDir, signal);
    const remedy = "An overlay needs Linux 5.11 or later, and a local disk";
    return copied
      ? { warning: `one started, but with a copy of its image: ${copied}. ${remedy}` }
      : "one started on this host, with an overlay as its root";
  }
  return [
    { subject: "Apptainer", run: (signal) => atSite(signal, version) },
    ...imageTools
      .flatMap(({ programs }) => programs)
      .map((program): Check => ({
        subject: program,
        run: (signal) => atSite(signal, (site) => site.findHelper(program)),
      })),
    {
      subject: "user namespaces",
      run: () => requireUserNamespaces(scratchDir).then(() => "this user may mount in one"),
    },
    { subject: "subordinate ids", run: users },
    { subject: "FUSE", run: fuse },
    { subject: "container", run: container },
  ];
}
