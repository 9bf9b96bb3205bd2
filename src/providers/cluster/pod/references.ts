import type { PodSpec } from "../../../exports/kube.ts";

export type SourceKind = "ConfigMap" | "Secret";

export interface SourceUse {
  kind: SourceKind;
  name: string;
  /** The pod runs without it. */
  isOptional: boolean;
}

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
const opaque = new Set(["volumeAttributes", "options", "nodeSelector", "matchLabels", "resources", "ephemeral"]);

/** A copy of `value` in which each ConfigMap and Secret has the name that `rename` gives it. */
export function withSources<T>(value: T, rename: (use: SourceUse) => string, under = ""): T {
  if (Array.isArray(value)) return value.map((item: unknown) => withSources(item, rename, under)) as T;
  if (typeof value !== "object" || value === null) return value;
  const fields = value as Record<string, unknown>;
  const isOptional = fields["optional"] === true || under === "imagePullSecrets";
  const entries = Object.entries(fields).map(([key, inner]) => {
    const kind =
      key === "secretName" ? "Secret" : key === "name" && Object.hasOwn(namingKeys, under) && namingKeys[under];
    if (kind && typeof inner === "string" && inner !== "") return [key, rename({ kind, name: inner, isOptional })];
    return [key, opaque.has(key) ? inner : withSources(inner, rename, key)];
  });
  return Object.fromEntries(entries) as T;
}

/** Each once. It is optional if every reference to it is. */
export function sourcesOf(spec: PodSpec): SourceUse[] {
  const found = new Map<string, SourceUse>();
  withSources(spec, (use) => {
    const key = `${use.kind}/${use.name}`;
    if (found.get(key)?.isOptional !== false) found.set(key, use);
    return use.name;
  });
  return [...found.values()];
}
