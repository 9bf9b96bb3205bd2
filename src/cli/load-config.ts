import type { Config } from "../config/config.ts";
import { ConfigError, type FileOptions, readConfigText, resolveConfigText } from "../config/file.ts";
import { isMap } from "../data/is-map.ts";
import { valueAt } from "../data/value-at.ts";
import type { Controller } from "../sdk/controller.ts";
import type { Provider } from "../sdk/provider.ts";

const providers = new Map<unknown, () => Promise<Provider>>([
  ["cluster", async () => (await import("../providers/cluster/provider.ts")).cluster],
  ["local", async () => (await import("../providers/local/provider.ts")).local],
  ["modules", async () => (await import("../providers/modules/provider.ts")).modules],
  ["simulated", async () => (await import("../providers/simulated/provider.ts")).simulated],
  ["slurm", async () => (await import("../providers/slurm/provider.ts")).slurm],
]);

const controllers = new Map<unknown, () => Promise<Controller>>([
  ["nodeLifecycle", async () => (await import("../controllers/node-lifecycle/controller.ts")).nodeLifecycle],
  ["podCIDR", async () => (await import("../controllers/pod-cidr/controller.ts")).podCIDR],
  ["collaSet", async () => (await import("../controllers/collaset/controller.ts")).collaSet],
]);

async function all(): Promise<FileOptions> {
  return (await import("../app/built-in.ts")).builtIn;
}

function load<T>(parts: Map<unknown, () => Promise<T>>, names: unknown[]): Promise<T[]> {
  return Promise.all([...parts].filter(([name]) => names.includes(name)).map(([, part]) => part()));
}

/** Loads only the providers and controllers that the file names, which spares most of farlet's code. */
export async function loadConfig(file: string): Promise<Config> {
  const text = await readConfigText(file);
  let hasAll = false;
  async function named(input: unknown): Promise<FileOptions> {
    const [entries, section] = [valueAt(input, ["providers"]), valueAt(input, ["controllers"])];
    const types = Array.isArray(entries) ? entries.map((entry) => valueAt(entry, ["type"])) : [];
    // Another type may be a slip of the finger, which takes all the known ones to tell.
    hasAll = !types.every((type) => providers.has(type));
    if (hasAll) return all();
    const names = isMap(section) ? Object.keys(section) : [];
    return { providers: await load(providers, types), controllers: await load(controllers, names) };
  }
  return resolveConfigText(text, file, named).catch(async (error: unknown) => {
    if (hasAll || !(error instanceof ConfigError)) throw error;
    // A message may point to a key of any other part.
    return resolveConfigText(text, file, await all());
  });
}
