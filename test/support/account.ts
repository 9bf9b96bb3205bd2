import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { builtIn } from "../../src/app/built-in.ts";
import { rightsOf } from "../../src/app/rights.ts";
import { installation } from "../../src/cli/manifests/installation.ts";
import { resolveConfig } from "../../src/config/resolve.ts";
import type { ConfigInput, Provider } from "../../src/index.ts";
import { isConflict, isNotFound } from "../../src/kube/api/errors.ts";
import { isServed } from "../../src/kube/client/custom-resources.ts";
import { missingRights, type Right } from "../../src/kube/client/rights.ts";
import { temporaryDir, uniqueName, type Cluster } from "./cluster.ts";
import { eventually } from "./eventually.ts";
import { clientOf } from "./pods.ts";

const signal = new AbortController().signal;
const namespace = "default";

/** A user with only the rights that `farlet manifests` gives for the configurations that it has been granted. */
export class Account {
  readonly name = uniqueName("farlet");
  readonly kubeconfig = join(temporaryDir(), "kubeconfig");
  readonly #cluster: Cluster;
  readonly #rights: Right[] = [];

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    const config = parse(readFileSync(cluster.kubeconfig, "utf8"));
    config.users[0].user.as = `system:serviceaccount:${namespace}:${this.name}`;
    writeFileSync(this.kubeconfig, JSON.stringify(config));
  }

  /** Resolves once the API server honours it. */
  async grant(input: ConfigInput, baseDir: string, providers: Provider[] = []) {
    const config = await resolveConfig(input, { ...builtIn, baseDir, providers: [...builtIn.providers, ...providers] });
    const objects = installation(config, { namespace, name: this.name, image: "", replicas: 0, deployment: false });
    const [admin, own] = await Promise.all([clientOf(this.#cluster), clientOf(this)]);
    const rights = rightsOf(config);
    const suffix = `-${this.#rights.push(...rights)}`;
    try {
      for (const object of JSON.parse(JSON.stringify(objects))) {
        const { apiVersion, kind, metadata, roleRef, spec } = object;
        if (!/Role|Definition/.test(kind)) continue;
        for (const named of spec ? [] : [metadata, roleRef ?? {}]) named.name += suffix;
        const resource = { apiVersion, kind, plural: `${kind.toLowerCase()}s`, namespaced: "namespace" in metadata };
        // A test may name a namespace that it never makes.
        const failure = await admin.create(resource, object).then(
          () => undefined,
          (error) => error,
        );
        if (isNotFound(failure)) continue;
        if (failure && !isConflict(failure)) throw failure;
        if (spec) {
          const served = { ...spec.names, apiVersion: `${spec.group}/${spec.versions[0].name}` };
          await eventually(() => isServed(admin, served, signal)).toBe(true);
        } else if (roleRef) {
          const here = rights.filter((one) => one.namespace === metadata.namespace);
          const newest = [here.at(-1)!, ...here.filter((one) => one.name && one.verbs.includes("create"))];
          await eventually(() => missingRights(own, newest, signal)).toEqual([]);
        }
      }
    } finally {
      admin.close();
      own.close();
    }
  }

  requireNoRefusal(log: string) {
    const [words] = lackingRights(log, this.name, this.#rights);
    if (words) throw new Error(`the generated rights do not suffice: ${words}`);
  }
}

/**
 * farlet tries again after a refusal, so a test could pass without a right that a user would miss. An API server that
 * has just started also refuses what is granted, which is passed over.
 */
export function lackingRights(log: string, account: string, rights: Right[]) {
  const refusals = log
    .replaceAll("\\", "")
    .matchAll(/:([\w-]+)" cannot (\w+) resource "(.*?)" in API group "(.*?)"(?: in the namespace "(.*?)")?/g);
  return [...refusals].flatMap(([words, user, verb, resource, group, where]) => {
    const covers = (one: Right) =>
      one.group === group &&
      one.resource === resource &&
      one.verbs.includes(verb) &&
      (one.namespace ?? where) === where;
    return user === account && !rights.some(covers) ? words : [];
  });
}

/** The path of a kubeconfig with a token of that service account. */
export async function kubeconfigFor(home: Cluster, namespace: string, name: string) {
  const token = (await home.kubectl(["-n", namespace, "create", "token", "--duration=4h", name])).trim();
  const config = JSON.parse(await home.kubectl(["config", "view", "--flatten", "--minify", "-o", "json"]));
  config.users[0].user = { token };
  const path = join(temporaryDir(), "kubeconfig");
  writeFileSync(path, JSON.stringify(config));
  return path;
}
