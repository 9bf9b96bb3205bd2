// `farlet peer` and `farlet unpeer` as an administrator runs them, beside a `farlet run` of the same file.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import * as resources from "../../src/kube/api/resources.ts";
import { kindsInNamespaces } from "../../src/kube/client/discovery.ts";
import { temporaryDir, type Cluster } from "./cluster.ts";
import { runFarlet } from "./farlet.ts";
import { clientOf } from "./pods.ts";

/** One kubeconfig with a context for each cluster. The first is the current one. */
export function kubeconfigOf(clusters: Record<string, Cluster>) {
  const all = Object.entries(clusters).map(([name, { kubeconfig }]) => ({
    name,
    ...parse(readFileSync(kubeconfig, "utf8")),
  }));
  const config = {
    "current-context": all[0].name,
    clusters: all.map(({ name, clusters: [{ cluster }] }) => ({ name, cluster })),
    users: all.map(({ name, users: [{ user }] }) => ({ name, user })),
    contexts: all.map(({ name }) => ({ name, context: { cluster: name, user: name } })),
  };
  const path = join(temporaryDir(), "kubeconfig");
  writeFileSync(path, JSON.stringify(config));
  return path;
}

/** Gives what it printed, and throws unless it succeeds. */
export async function farletSays(...args: string[]) {
  const { code, stdout, stderr } = await runFarlet(...args);
  if (code !== 0) throw new Error(`farlet ${args.join(" ")} exited with ${String(code)}: ${stdout}${stderr}`);
  return stdout;
}

export async function tokenOf(home: Cluster, node: string) {
  return atob(
    await home.kubectl(["-n", `farlet-peer-${node}`, "get", "secret/peering", "-o", "jsonpath={.data.token}"]),
  );
}

/** What kubectl prints with only that token. */
export async function asToken(cluster: Cluster, token: string, ...args: string[]) {
  const config = parse(readFileSync(cluster.kubeconfig, "utf8"));
  config.users[0].user = { token };
  const path = join(temporaryDir(), "kubeconfig");
  writeFileSync(path, JSON.stringify(config));
  const { stdout, stderr } = await cluster.tryKubectl(args, { env: { KUBECONFIG: path } });
  return (stdout + stderr).trim();
}

/** Every object of the cluster that can be deleted, but for events and the definitions of kinds. */
export async function everythingIn(cluster: Cluster) {
  const client = await clientOf(cluster);
  const clusterWide = await cluster.kubectl([
    "api-resources",
    "--namespaced=false",
    "--verbs=list,delete",
    "-o",
    "name",
  ]);
  const lasting = clusterWide
    .split("\n")
    .filter((kind) => kind && !/^(customresourcedefinitions|apiservices|ipaddresses)\./.test(kind));
  const names = (await cluster.kubectl(["get", lasting.join(), "-o", "name"])).trim().split("\n");
  for (const kind of await kindsInNamespaces(client, new AbortController().signal)) {
    const { items } = kind.kind === resources.events.kind ? { items: [] } : await client.list(kind);
    names.push(...items.map(({ metadata }) => `${kind.kind} ${metadata?.namespace}/${metadata?.name}`));
  }
  client.close();
  return names;
}
