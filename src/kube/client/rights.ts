import { isDeepStrictEqual } from "node:util";
import { grouped } from "../../data/grouped.ts";
import { selfAccessReviews, type Resource } from "../api/resources.ts";
import type { KubeObject, PolicyRule } from "../api/types.ts";
import type { KubeClient } from "./client.ts";

/** What a part of farlet may ask of an API server. It is plain data, so that the Helm chart reads the same. */
export interface Right {
  /** "" for the core group. */
  group: string;
  /** Such as `pods` or `pods/status`. */
  resource: string;
  verbs: readonly string[];
  /** Of the only object that it covers. */
  name?: string;
  /** Default: all. */
  namespace?: string;
  /** It is needed only in the namespaces whose pods the entry runs. */
  forPods?: boolean;
  /** It covers only the object that is named after the entry's `node`. */
  forNode?: boolean;
  /** It is not needed where the configuration gives one of these keys this value. */
  unless?: Readonly<Record<string, string | boolean | object>>;
  /** It is needed only where the configuration gives each of these keys this value. */
  only?: Readonly<Record<string, string | boolean>>;
  /** It is needed only in the namespace whose name is this, followed by the entry's `node`. */
  nodeNamespace?: string;
}

type Limits = Omit<Right, "group" | "resource" | "verbs">;

/** `verbs` are separated by spaces. */
export function right(
  { apiVersion, plural }: Pick<Resource<unknown>, "apiVersion" | "plural">,
  verbs: string,
  { subresource, ...limits }: Limits & { subresource?: string } = {},
): Right {
  const group = apiVersion.includes("/") ? apiVersion.slice(0, apiVersion.indexOf("/")) : "";
  return { group, resource: subresource ? `${plural}/${subresource}` : plural, verbs: verbs.split(" "), ...limits };
}

/** Those that these options need, with no condition left in them. */
export function rightsInForce(
  rights: readonly Right[],
  options: unknown,
  { node, namespaces }: { node?: string; namespaces?: readonly string[] } = {},
): Right[] {
  const values = (options ?? {}) as Record<string, unknown>;
  return rights.flatMap(({ forPods, forNode, unless = {}, only = {}, nodeNamespace, ...given }) => {
    const plain = {
      ...given,
      ...(forNode && { name: node }),
      ...(nodeNamespace && { namespace: nodeNamespace + node }),
    };
    if (Object.entries(only).some(([key, value]) => values[key] !== value)) return [];
    if (Object.entries(unless).some(([key, value]) => isDeepStrictEqual(values[key], value))) return [];
    return forPods && namespaces ? namespaces.map((namespace) => ({ ...plain, namespace })) : plain;
  });
}

function rulesOf(rights: readonly Right[]): PolicyRule[] {
  const byTarget = grouped(rights, ({ group, resource, name = "" }) => [`${group} ${resource} ${name}`]);
  return [...byTarget.values()].map((same) => {
    const [{ group, resource, name }] = same as [Right];
    const verbs = [...new Set(same.flatMap((one) => one.verbs))];
    return { apiGroups: [group], resources: [resource], ...(name && { resourceNames: [name] }), verbs };
  });
}

/** A ClusterRole, a Role for each namespace that a right names, and their bindings to a service account. */
export function rolesFor(
  rights: readonly Right[],
  account: { namespace: string; name: string },
  name: string,
): KubeObject[] {
  const apiGroup = "rbac.authorization.k8s.io";
  const apiVersion = `${apiGroup}/v1`;
  return [...grouped(rights, ({ namespace = "" }) => [namespace])].flatMap(([namespace, own]) => {
    const kind = namespace ? "Role" : "ClusterRole";
    const metadata = { name, ...(namespace && { namespace }) };
    const binding = { roleRef: { apiGroup, kind, name }, subjects: [{ kind: "ServiceAccount", ...account }] };
    return [
      { apiVersion, kind, metadata, rules: rulesOf(own) },
      { apiVersion, kind: `${kind}Binding`, metadata, ...binding },
    ];
  });
}

/** Asks the API server, and names each right that the client's user lacks, such as `update pods/status`. */
export async function missingRights(
  client: KubeClient,
  rights: readonly Right[],
  signal: AbortSignal,
): Promise<string[]> {
  const questions = new Map<string, object>();
  for (const { group, resource: path, verbs, name, namespace } of rights) {
    const [resource, subresource] = path.split("/");
    for (const verb of verbs) {
      const words = [verb, group ? `${path}.${group}` : path, name, namespace && `in ${namespace}`];
      questions.set(words.filter(Boolean).join(" "), { group, resource, subresource, verb, name, namespace });
    }
  }
  const answers = await Promise.all(
    Array.from(questions, async ([words, resourceAttributes]) => {
      const { status } = await client.create(selfAccessReviews, { spec: { resourceAttributes } }, { signal });
      return status?.allowed ? [] : words;
    }),
  );
  return answers.flat();
}

/** Enough of `missingRights` for one line. */
export function someOf(missing: readonly string[]): string {
  return missing.slice(0, 8).join(", ") + (missing.length > 8 ? ` and ${missing.length - 8} more` : "");
}
