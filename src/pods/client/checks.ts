import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { Check, CheckContext, Finding } from "../../sdk/provider.ts";
import { programAt } from "./options.ts";
import { containerPrograms } from "./runtimes/apptainer.ts";
import { tryContainer } from "./runtimes/trial-container.ts";
import { requireUserNamespaces } from "./runtimes/user-namespaces.ts";

/** What containers need of this host. */
export function apptainerChecks({ options, baseDir, scratchDir }: CheckContext<{ apptainer: string }>): Check[] {
  return [
    {
      subject: "Apptainer",
      async run(signal): Promise<string> {
        const { apptainer } = containerPrograms(programAt(baseDir, options.apptainer));
        const { stdout } = await promisify(execFile)(apptainer, ["--version"], { signal });
        return `${stdout.trim()}, at ${apptainer}`;
      },
    },
    {
      subject: "user namespaces",
      run: () => requireUserNamespaces(scratchDir).then(() => "this user may mount in one"),
    },
    {
      subject: "container",
      async run(signal): Promise<Finding> {
        const { apptainer } = containerPrograms(programAt(baseDir, options.apptainer));
        const copied = await tryContainer(apptainer, scratchDir, signal);
        return copied
          ? { warning: `one started, but with a copy of its image: ${copied}` }
          : "one started on this host";
      },
    },
  ];
}
