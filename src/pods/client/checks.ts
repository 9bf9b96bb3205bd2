import type { Check, CheckContext, Finding } from "../../sdk/provider.ts";
import type { Site } from "../../site/site.ts";
import { programAt } from "./options.ts";
import { tryContainer } from "./runtimes/trial-container.ts";
import { requireUserNamespaces } from "./runtimes/user-namespaces.ts";

/** What containers need of this host. `atSite` lends the site at which Apptainer is looked for. */
export function apptainerChecks(
  { options, baseDir, scratchDir }: CheckContext<{ apptainer: string }>,
  atSite: <T>(signal: AbortSignal, work: (site: Site) => Promise<T>) => Promise<T>,
): Check[] {
  const find = (site: Site): Promise<string> => site.findHelper(programAt(baseDir, options.apptainer));
  async function version(site: Site): Promise<string> {
    const apptainer = await find(site);
    const { stdout, stderr, failure } = await site.run(apptainer, ["--version"]);
    if (failure) throw new Error(`${apptainer} --version: ${stderr.trim() || failure}`);
    return `${stdout.trim()}, at ${apptainer}`;
  }
  return [
    { subject: "Apptainer", run: (signal) => atSite(signal, version) },
    {
      subject: "user namespaces",
      run: () => requireUserNamespaces(scratchDir).then(() => "this user may mount in one"),
    },
    {
      subject: "container",
      async run(signal): Promise<Finding> {
        const copied = await tryContainer(await atSite(signal, find), scratchDir, signal);
        return copied
          ? { warning: `one started, but with a copy of its image: ${copied}` }
          : "one started on this host";
      },
    },
  ];
}
