import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Config, ProviderConfig } from "../config/config.ts";
import { shellQuote } from "../host/shell-quote.ts";

const examplePath = fileURLToPath(new URL("../../examples/slurm-hello.yaml", import.meta.url));

/** What `--with slurm` adds to the default providers. */
export function defaultSlurmProvider(dir: string): object {
  return { type: "slurm", node: "slurm", workDir: join(dir, "slurm-work") };
}

function isSlurm({ provider }: ProviderConfig): boolean {
  return provider.type === "slurm";
}

function namesNoSlurm(entry: ProviderConfig): boolean {
  return isSlurm(entry) && (entry.options as { binDir?: string }).binDir === undefined;
}

/** Gives the private Slurm to the providers that name none. */
export function withPrivateSlurm(config: Config, binDir: string): Config {
  const providers = config.providers.map((entry) =>
    namesNoSlurm(entry) ? { ...entry, options: { ...(entry.options as object), binDir } } : entry,
  );
  return { ...config, providers };
}

/** Whether some pods are jobs of a Slurm that does not stop with us. */
export function usesRealSlurm(config: Config, hasPrivateSlurm: boolean): boolean {
  return config.providers.some((entry) => isSlurm(entry) && !(hasPrivateSlurm && namesNoSlurm(entry)));
}

/** Shell lines that follow those for kubectl. */
export function slurmLines(binDir: string, withExample: boolean): string[] {
  const example = [
    `kubectl apply -f ${shellQuote(examplePath)}`,
    "kubectl wait pod/slurm-hello --for=condition=Ready --timeout=5m",
    "kubectl logs slurm-hello",
  ];
  return [`export PATH=${shellQuote(binDir)}:"$PATH"`, "sinfo", ...(withExample ? example : []), "squeue"];
}
