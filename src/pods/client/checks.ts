import { randomUUID } from "node:crypto";
import { imageTools } from "../../host/helpers/pins.ts";
import type { Check, CheckContext, Finding } from "../../sdk/provider.ts";
import type { Site } from "../../site/site.ts";
import { sharedMemory } from "../protocol/memory-folder.ts";
import { programAt } from "./options.ts";

/** Lends a site for one check. */
export type AtSite = <T>(signal: AbortSignal, work: (site: Site) => Promise<T>) => Promise<T>;

/** Lends `work` an empty private folder of the site's host. */
export async function inScratch<T>(site: Site, near: string, work: (folder: string) => Promise<T>): Promise<T> {
  if (!site.isFar) return work(near);
  const folder = `/tmp/farlet-doctor-${randomUUID()}`;
  await site.makePrivateFolder(folder);
  return work(folder).finally(() => site.removeTree(folder));
}

/** What containers need of the site's host. */
export function apptainerChecks(
  { options, baseDir, scratchDir }: CheckContext<{ apptainer: string }>,
  atSite: AtSite,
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
    const copied = await atSite(signal, (site) =>
      inScratch(site, scratchDir, (folder) => site.tryContainer(apptainer, folder, signal)),
    );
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
      run: (signal) =>
        atSite(signal, (site) => inScratch(site, scratchDir, site.requireUserNamespaces)).then(
          () => "this user may mount in one",
        ),
    },
    { subject: "subordinate ids", run: (signal) => atSite(signal, (site) => site.trySubordinateIds(signal)) },
    { subject: "FUSE", run: (signal) => atSite(signal, (site) => site.tryFuse()) },
    { subject: "container", run: container },
  ];
}

/** With `ssh`, a first check brings farlet's programs to the site, and the others are skipped if it fails. */
export function afterLogin({ options }: CheckContext<{ ssh?: string }>, atSite: AtSite, checks: Check[]): Check[] {
  if (!options.ssh) return checks;
  let isIn = false;
  async function login(signal: AbortSignal): Promise<Finding> {
    const { user } = await atSite(signal, (site) => site.account());
    isIn = true;
    return `logged in as ${user}, and farlet's programs run there`;
  }
  return [
    { subject: "ssh", run: login, minutes: 60 },
    ...checks.map((check): Check => ({
      ...check,
      run: (signal) => (isIn ? check.run(signal) : { skipped: "it needs the site" }),
    })),
  ];
}

export function secretsCheck(atSite: AtSite): Check {
  async function run(signal: AbortSignal): Promise<Finding> {
    const cause = await atSite(signal, (site) => site.whyNotForSecrets(sharedMemory));
    return cause ? { warning: `are kept on disk, since ${cause}` } : `are kept in memory, in ${sharedMemory}`;
  }
  return { subject: "Secrets", run };
}
