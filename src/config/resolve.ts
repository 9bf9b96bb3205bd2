import { resolve } from "node:path";
import { isMap } from "../data/is-map.ts";
import { valueAt } from "../data/value-at.ts";
import { isNoFolder } from "../host/is-no-folder.ts";
import { resolvePath } from "../host/resolve-path.ts";
import type { Controller } from "../sdk/controller.ts";
import type { Provider } from "../sdk/provider.ts";
import { Checker } from "./checker.ts";
import { type Config, isFar, type ProviderConfig, siteStorageOf, type StorageConfig } from "./config.ts";
import { resolveControllers } from "./controller-entries.ts";
import { ConfigError } from "./error.ts";
import { whyUnreadable } from "./file-errors.ts";
import { describeValue } from "./issues.ts";
import { knownKeys, type KnownKey } from "./known-keys.ts";
import { loadProvider } from "./load-provider.ts";
import { resolveProviders } from "./provider-entries.ts";
import { commonSchema, topLevelSchema } from "./schema.ts";

export { ConfigError } from "./error.ts";

export interface ResolveOptions {
  /** What relative paths and package names are resolved from. */
  baseDir: string;
  /** The providers that `type` may name. Of two with one type, the later counts. */
  providers: readonly Provider[];
  /** Those that `controllers` may name. */
  controllers?: readonly Controller[];
  /** Used where the configuration is silent. Relative to the current folder. */
  defaults?: { stateDir?: string };
  /** The configuration with every scalar as its file spells it. */
  written?: unknown;
}

/** Checks a configuration, fills in its defaults and loads its providers. Throws one `ConfigError` for all problems. */
export async function resolveConfig(input: unknown, options: ResolveOptions): Promise<Config> {
  const given = input ?? {};
  if (!isMap(given)) {
    const message = `the configuration must be a map of keys such as "providers:", not ${describeValue(given)}`;
    throw new ConfigError([{ path: [], message }]);
  }
  const baseDir = resolve(options.baseDir);
  const providers = new Set(options.providers);
  const checker = new Checker(options.written, () => allKeys(providers, options.controllers));

  // Keys that begin with `x-` are a place to keep YAML anchors.
  const sections = Object.fromEntries(Object.entries(given).filter(([key]) => !key.startsWith("x-")));
  const top = (await checker.check(topLevelSchema, sections, []))?.value;
  const isUnderstood = !checker.problems.some(({ path }) => path.length === 1);
  await checkFiles(checker.input, baseDir, checker);

  const entries: unknown[] = Array.isArray(given.providers) ? given.providers : [];
  const resolved = await resolveProviders(entries, checker, async (type) => {
    const provider = await loadProvider(type, baseDir, options.providers);
    providers.add(provider);
    return provider;
  });
  const controllers = await resolveControllers(given.controllers, checker, options.controllers ?? []);
  // An empty list waits for `farlet peer`.
  if (!Array.isArray(given.providers) && isUnderstood && Object.keys(top?.controllers ?? {}).length === 0) {
    checker.report(["providers"], "there is nothing to run; add an entry such as { type: simulated }");
  }
  if (top && resolved.length === entries.length) {
    checkStorages(top.storage, resolved, checker);
    checkPrefixes(resolved, checker);
  }
  if (!top || checker.problems.length > 0) throw new ConfigError(checker.problems);

  const { kubelet } = top;
  const absolute = (path: string | undefined): string | undefined => path && resolvePath(baseDir, path);
  return {
    input: checker.input,
    baseDir,
    stateDir: absolute(top.stateDir) ?? resolve(options.defaults?.stateDir ?? resolve(baseDir, "state")),
    kubeconfig: absolute(top.kubeconfig),
    context: top.context,
    kubelet: {
      address: kubelet.address,
      listenAddress: kubelet.listenAddress ?? (kubelet.relay && "127.0.0.1"),
      relay: kubelet.relay,
      ports: kubelet.ports,
      clientCAFile: absolute(kubelet.clientCAFile),
      tlsCertFile: absolute(kubelet.tlsCertFile),
      tlsPrivateKeyFile: absolute(kubelet.tlsPrivateKeyFile),
      serverTLSBootstrap: kubelet.serverTLSBootstrap,
      nodeLeaseDurationMs: kubelet.nodeLeaseDuration,
      nodeStatusReportFrequencyMs: kubelet.nodeStatusReportFrequency,
      startingStatusDelayMs: kubelet.startingStatusDelay,
    },
    providers: resolved,
    controllers,
    admission: top.admission,
    monitoring: top.monitoring,
    storage: top.storage && { ...top.storage, path: resolvePath(baseDir, top.storage.path) },
  };
}

/** A site names its partitions, and so could announce the nodes of an entry whose name continues its own. */
function checkPrefixes(entries: ProviderConfig[], checker: Checker): void {
  const sites = entries.filter((entry) => isFar(entry) && entry.provider.type === "slurm");
  for (const [index, { node }] of entries.entries()) {
    const site = sites.find((other) => node.startsWith(`${other.node}-`));
    if (site)
      checker.report(
        ["providers", index, "node"],
        `names that begin with ${site.node}- are for the partitions of the entry ${site.node}; rename one of the two`,
      );
  }
}

function checkStorages(shared: StorageConfig | undefined, entries: ProviderConfig[], checker: Checker): void {
  if (shared && entries.some(isFar) && entries.every((entry) => isFar(entry) || !entry.provider.onHost))
    checker.report(
      ["storage"],
      "no pod runs on this host: move this key into the entry with ssh, to keep volumes at its site",
    );
  const sshOf = (entry?: ProviderConfig): unknown => valueAt(entry?.options, ["ssh"]);
  const earlier = shared ? [shared] : [];
  for (const [index, own] of entries.map(siteStorageOf).entries()) {
    if (!own) continue;
    const at = ["providers", index, "storage"];
    if (earlier.some(({ className }) => className === own.className))
      checker.report([...at, "className"], "another storage has that name; give each its own");
    const sharer = entries
      .slice(0, index)
      .find((other) => siteStorageOf(other)?.path === own.path && sshOf(other) === sshOf(entries[index]));
    if (sharer)
      checker.report([...at, "path"], `the entry ${sharer.node} keeps its volumes there; give each its own folder`);
    if (own.default && earlier.some((other) => other.default))
      checker.report([...at, "default"], "another storage is the default already");
    earlier.push(own);
  }
}

function allKeys(providers: Iterable<Provider>, controllers: readonly Controller[] = []): KnownKey[] {
  const entry = ["providers", "*"];
  return [
    ...knownKeys(topLevelSchema),
    ...controllers.flatMap(({ name, options }) => [
      { parent: ["controllers"], name },
      ...knownKeys(options, ["controllers", name]),
    ]),
    ...knownKeys(commonSchema, entry),
    ...[...providers].flatMap(({ options, type }) => knownKeys(options, entry).map((key) => ({ ...key, type }))),
  ];
}

/** Takes sections that may have other problems, so that these are told with them. */
async function checkFiles(sections: unknown, baseDir: string, checker: Checker): Promise<void> {
  const file = (key: string): unknown => valueAt(sections, ["kubelet", key]) ?? undefined;
  for (const key of ["clientCAFile", "tlsCertFile", "tlsPrivateKeyFile"]) {
    const path = file(key);
    const reason = typeof path === "string" && path !== "" && (await whyUnreadable(resolvePath(baseDir, path)));
    if (reason) checker.report(["kubelet", key], reason);
  }
  for (const [key, partner] of [
    ["tlsCertFile", "tlsPrivateKeyFile"],
    ["tlsPrivateKeyFile", "tlsCertFile"],
  ] as const) {
    if (file(key) === undefined) continue;
    if (valueAt(sections, ["kubelet", "serverTLSBootstrap"]) === true) {
      checker.report(
        ["kubelet", key],
        "cannot be set with serverTLSBootstrap, which gets the certificate from the cluster; remove one",
      );
    } else if (file(partner) === undefined) {
      checker.report(["kubelet", key], `needs ${partner} as well; set both or neither`);
    }
  }

  for (const key of [["stateDir"], ["storage", "path"]]) {
    const folder = valueAt(sections, key);
    if (typeof folder !== "string") continue;
    const path = resolvePath(baseDir, folder);
    if (await isNoFolder(path)) checker.report(key, `${path} is not a folder`);
  }
}
