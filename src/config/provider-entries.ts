import { messageOf } from "../data/errors.ts";
import { isMap } from "../data/is-map.ts";
import { valueAt } from "../data/value-at.ts";
import { isDnsSubdomain } from "../kube/api/names.ts";
import type { Provider } from "../sdk/provider.ts";
import type { Checker } from "./checker.ts";
import { isFar, type ProviderConfig } from "./config.ts";
import { describeValue } from "./issues.ts";
import { quote, type KeyPath } from "./key-path.ts";
import { knownKeys } from "./known-keys.ts";
import { commonSchema } from "./schema.ts";
import { nearMiss } from "./suggest.ts";

/** Checks the entries of `providers`, and gives those that are sound. */
export async function resolveProviders(
  entries: readonly unknown[],
  checker: Checker,
  load: (type: string) => Promise<Provider>,
): Promise<ProviderConfig[]> {
  const resolved: ProviderConfig[] = [];
  const owners = new Map<string, number>();

  for (const [index, entry] of entries.entries()) {
    const at = ["providers", index];
    if (!isMap(entry)) {
      const type = typeof entry === "string" && /^[\w@./-]{1,60}$/.test(entry) ? entry : "simulated";
      checker.report(at, `must be a map of keys such as { type: ${type} }, not ${describeValue(entry)}`);
      continue;
    }
    const isCommon = ([key]: [string, unknown]): boolean => Object.hasOwn(commonSchema.shape, key);
    const pairs = Object.entries(entry).filter(([, value]) => value !== undefined);
    const own = Object.fromEntries(pairs.filter((pair) => !isCommon(pair)));

    let provider: Provider | undefined;
    try {
      if (typeof entry.type === "string" && entry.type !== "") provider = await load(entry.type);
    } catch (error) {
      checker.report([...at, "type"], messageOf(error));
    }
    const common = await checker.check(commonSchema, Object.fromEntries(pairs.filter(isCommon)), at, provider?.type);
    if (common && typeof entry.type !== "string") {
      checker.report([...at, "type"], `must name a provider, not ${describeValue(entry.type)}`);
    }
    const options = provider && (await checkOptions(provider, own, at, checker));
    for (const key of provider && options ? slipsForNamespaces(provider, own, options.value) : []) {
      checker.problems.push({ path: [...at, key], message: 'unknown key; did you mean "namespaces"?', inKey: true });
    }

    const isNamed = entry.node !== undefined && entry.node !== null;
    const node = common?.value.node ?? (isNamed ? entry.node : provider?.type);
    if (typeof node !== "string") continue;
    const owner = owners.get(node);
    if (owner !== undefined) {
      checker.report([...at, "node"], `providers[${owner}] already has the node ${quote(node)}; give each its own`);
    } else if (!isNamed && !isDnsSubdomain(node)) {
      checker.report([...at, "node"], `is required, since the type ${quote(node)} is not a valid node name`);
    }
    owners.set(node, owner ?? index);

    if (!provider || !common || !options) continue;
    // Pods run on while the link to their host is down.
    const usualToleranceMs = isFar({ provider, options: options.value }) ? Infinity : provider.outageToleranceMs;
    const {
      labels,
      taints,
      namespaces,
      daemonSets,
      outageTolerance: outageToleranceMs = usualToleranceMs,
    } = common.value;
    resolved.push({
      provider,
      options: options.value,
      node,
      labels,
      taints,
      namespaces,
      daemonSets,
      outageToleranceMs,
    });
  }
  return resolved;
}

/** A provider that lets unknown keys pass would serve every namespace after such a slip. Its schema may claim the key. */
function slipsForNamespaces({ options: schema }: Provider, written: object, checked: unknown): string[] {
  const isClaimed = (key: string): boolean =>
    schema !== undefined &&
    (valueAt(checked, [key]) !== undefined ||
      knownKeys(schema).some(({ parent, name }) => parent.length === 0 && name === key));
  return Object.keys(written).filter((key) => nearMiss(key, ["namespaces"]) && !isClaimed(key));
}

async function checkOptions(
  provider: Provider,
  options: Record<string, unknown>,
  at: KeyPath,
  checker: Checker,
): Promise<{ value: unknown } | undefined> {
  if (!provider.options) return { value: options };
  try {
    return await checker.check(provider.options, options, at, provider.type);
  } catch (error) {
    checker.report(at, `the provider ${provider.type} failed to check its keys: ${messageOf(error)}`);
    return undefined;
  }
}
