import { z } from "zod";

// As in Go, null and the empty string mean unset, and unknown keys are ignored.
const text = z.string().nullish();
const flag = z
  .union(
    [z.boolean(), z.stringbool({ truthy: ["y", "yes", "on"], falsy: ["n", "no", "off"] })],
    "expected true or false",
  )
  .nullish();
const texts = z.array(z.string()).nullish();
const name = z.string().default("");

const cluster = z.object({
  server: text,
  "certificate-authority": text,
  "certificate-authority-data": text,
  "tls-server-name": text,
  "insecure-skip-tls-verify": flag,
  "proxy-url": text,
  extensions: z.array(z.object({ name, extension: z.unknown().optional() })).nullish(),
});

const exec = z.object({
  apiVersion: text,
  command: name,
  args: texts,
  env: z.array(z.object({ name, value: text })).nullish(),
  installHint: text,
  provideClusterInfo: flag,
  interactiveMode: text,
});

const user = z.object({
  "client-certificate": text,
  "client-certificate-data": text,
  "client-key": text,
  "client-key-data": text,
  token: text,
  tokenFile: text,
  username: text,
  password: text,
  as: text,
  "as-uid": text,
  "as-groups": texts,
  "as-user-extra": z.record(z.string(), z.array(z.string())).nullish(),
  exec: exec.nullish(),
  "auth-provider": z.object({ name: text }).nullish(),
});

const context = z.object({ cluster: text, user: text, namespace: text });

export const kubeconfigSchema = z.object({
  kind: z.literal("Config").nullish(),
  "current-context": text,
  clusters: z.array(z.object({ name, cluster: cluster.nullish() })).nullish(),
  users: z.array(z.object({ name, user: user.nullish() })).nullish(),
  contexts: z.array(z.object({ name, context: context.nullish() })).nullish(),
});

export type KubeconfigFile = z.infer<typeof kubeconfigSchema>;
export type Cluster = z.infer<typeof cluster>;
export type User = z.infer<typeof user>;
export type Context = z.infer<typeof context>;
export type Exec = z.infer<typeof exec>;
