import { sshOf, withSite } from "../../../exports/pods.ts";
import type { UsageContext, UsageTotal } from "../../../exports/sdk.ts";
import type { SlurmOptions } from "../options.ts";
import { ownerFileOf, workFolderPath } from "../work-folder.ts";
import { readLedger } from "./ledger.ts";

/** It needs neither Slurm nor a running farlet, and disturbs neither. */
export function readUsage(context: UsageContext<SlurmOptions>): Promise<UsageTotal[]> {
  const path = workFolderPath(context);
  return withSite(
    `the work folder ${path}`,
    context.signal,
    async (site) => {
      const entries = await readLedger(site, path);
      if (await site.exists(ownerFileOf(path))) return entries;
      throw new Error(`the work folder ${path} is not there: it is not mounted, or farlet has not yet run this entry`);
    },
    sshOf(context.options, context.baseDir),
  );
}
