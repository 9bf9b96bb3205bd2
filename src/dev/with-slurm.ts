import { join } from "node:path";
import { type Config, isFar, type ProviderConfig } from "../config/config.ts";
import { shellQuote } from "../host/shell-quote.ts";
import { requireUserNamespaces } from "../site/trials/user-namespaces.ts";
import { withApptainer } from "./apptainer.ts";
import { exampleNamed } from "./example.ts";
import type { Extra } from "./extra.ts";
import { startSlurm } from "./slurm/start.ts";

/** A private Slurm, with a node for each partition. */
export const withSlurm: Extra = {
  provider: (dir) => ({ type: "slurm", node: "slurm", workDir: join(dir, "slurm-work") }),
  async start({ dir, withExample, search }) {
    // The node `containers` may be left out, but Slurm's nodes were asked for.
    if (withExample) await requireUserNamespaces(dir);
    const slurm = await startSlurm({ dir: join(dir, "slurm"), ...search });
    return {
      adapt: async (config) => withPrivateSlurm(await withApptainer(config, search), slurm.binDir),
      hints: { heading: "And for the private Slurm:", lines: slurmLines(slurm.binDir, withExample) },
      failure: slurm.failure,
      stop: () => slurm.stop(),
    };
  },
};

function isSlurm({ provider }: ProviderConfig): boolean {
  return provider.type === "slurm";
}

function namesNoSlurm(entry: ProviderConfig): boolean {
  return isSlurm(entry) && !isFar(entry) && (entry.options as { binDir?: string }).binDir === undefined;
}

/** Gives the private Slurm to the providers that name none. */
function withPrivateSlurm(config: Config, binDir: string): Config {
  const providers = config.providers.map((entry) =>
    namesNoSlurm(entry) ? { ...entry, options: { ...(entry.options as object), binDir } } : entry,
  );
  return { ...config, providers };
}

/** Whether some pods are jobs of a Slurm that does not stop with us. */
export function usesRealSlurm(config: Config, hasPrivateSlurm: boolean): boolean {
  return config.providers.some((entry) => isSlurm(entry) && !(hasPrivateSlurm && namesNoSlurm(entry)));
}

function slurmLines(binDir: string, withExample: boolean): string[] {
  const example = [
    `kubectl apply -f ${shellQuote(exampleNamed("slurm-hello").path)}`,
    "kubectl wait pod/slurm-hello --for=condition=Ready --timeout=5m",
    "kubectl logs slurm-hello",
  ];
  return [`export PATH=${shellQuote(binDir)}:"$PATH"`, "sinfo", ...(withExample ? example : []), "squeue"];
}
