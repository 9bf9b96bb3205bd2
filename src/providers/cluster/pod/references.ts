import type { PodSpec } from "../../../kube/types.ts";

export type SourceKind = "ConfigMap" | "Secret";

/** The keys under which any volume or container, of today's kinds or later ones, names a ConfigMap or a Secret. */
const namingKeys: Record<string, SourceKind> = {
  configMap: "ConfigMap",
  configMapRef: "ConfigMap",
  configMapKeyRef: "ConfigMap",
  secret: "Secret",
  secretRef: "Secret",
  secretKeyRef: "Secret",
  nodePublishSecretRef: "Secret",
  imagePullSecrets: "Secret",
};

/** Maps of the user's own keys. */
const opaque = new Set(["volumeAttributes", "options", "nodeSelector", "resources", "ephemeral"]);

/** A copy of `value` in which each ConfigMap and Secret has the name that `rename` gives it. */
export function withSources<T>(value: T, rename: (kind: SourceKind, name: string) => string, kind?: SourceKind): T {
  if (Array.isArray(value)) return value.map((item: unknown) => withSources(item, rename, kind)) as T;
  if (typeof value !== "object" || value === null) return value;
  const entries = Object.entries(value as Record<string, unknown>).map(([key, inner]) => {
    const named = key === "secretName" ? "Secret" : key === "name" && kind;
    if (named && typeof inner === "string" && inner !== "") return [key, rename(named, inner)];
    return [
      key,
      opaque.has(key)
        ? inner
        : withSources(inner, rename, Object.hasOwn(namingKeys, key) ? namingKeys[key] : undefined),
    ];
  });
  return Object.fromEntries(entries) as T;
}

/** Each once. */
export function sourcesOf(spec: PodSpec): [kind: SourceKind, name: string][] {
  const found = new Map<string, [SourceKind, string]>();
  withSources(spec, (kind, name) => (found.set(`${kind}/${name}`, [kind, name]), name));
  return [...found.values()];
}
