import { join } from "node:path";
import { flagForReplaced, heartbeatMsOf } from "../../app/controller-host.ts";
import { rightsOf } from "../../app/rights.ts";
import type { Config } from "../../config/config.ts";
import { ignoreForbidden } from "../../kube/api/errors.ts";
import { storageClasses } from "../../kube/api/resources.ts";
import { KubeClient } from "../../kube/client/client.ts";
import { readClusterId } from "../../kube/client/cluster-id.ts";
import { loadConnection } from "../../kube/client/connection/load.ts";
import { isServed, type CustomResourceDefinition } from "../../kube/client/custom-resources.ts";
import { missingRights, right, someOf } from "../../kube/client/rights.ts";
import type { Check, Finding } from "../../sdk/provider.ts";
import { withSite } from "../../site/site-process.ts";
import { provisionerName } from "../../storage/decisions.ts";
import { type StoragePlace, storagePlaces, subjectOf } from "../../storage/place.ts";
import { takenClassAdvice } from "../../storage/storage.ts";
import { silentLogger } from "../../telemetry/log.ts";
import { definitionsFor } from "../manifests/installation.ts";
import { KubeletDial } from "./kubelet-dial.ts";

const testedMinors = [33, 34];

/** The checks that need the API server. The others are skipped unless `reachCheck` has found it. */
export class ClusterChecks {
  /** Known once the API server has answered. */
  address: string | undefined;
  client: KubeClient | undefined;
  identity: { id: string; server: string } | undefined;
  readonly #config: Config;
  readonly #adminKubeconfig: string | undefined;
  readonly #dial: KubeletDial;
  readonly #clients: KubeClient[] = [];

  constructor(config: Config, adminKubeconfig: string | undefined, scratch: string, isRunning: boolean) {
    this.#config = config;
    this.#adminKubeconfig = adminKubeconfig;
    this.#dial = new KubeletDial(config, scratch, isRunning);
    this.address = config.kubelet.address;
  }

  reachCheck(): Check {
    return { subject: "API server", run: (signal) => this.#reach(signal) };
  }

  checks(): Check[] {
    const config = this.#config;
    const { relay } = config.kubelet;
    const notes = config.controllers.map(({ controller, options }): Check => {
      const warning = [
        controller.warning?.(options, heartbeatMsOf(config)),
        controller.replaces?.(options).length &&
          `farlet cannot see whether kube-controller-manager runs with ${flagForReplaced(config)}, as it must`,
      ]
        .filter(Boolean)
        .join("; ");
      return {
        subject: controller.name,
        run: () => (warning ? { warning } : "it works beside kube-controller-manager"),
      };
    });
    return [
      this.#withClient("rights", (client, signal) => this.#rights(client, signal)),
      this.#withClient("custom resources", (client, signal) => this.#kinds(client, signal)),
      ...(relay ? [this.#withClient("relay", (client, signal) => this.#dial.connectRelay(client, relay, signal))] : []),
      ...storagePlaces(config).map((place) =>
        this.#withClient(subjectOf(place, "StorageClass"), (client, signal) => this.#class(place, client, signal)),
      ),
      ...notes,
      ...config.controllers.flatMap((entry) => this.#ofController(entry)),
    ];
  }

  dialCheck(): Check {
    return this.#withClient("call to a kubelet port", async (client, signal) => {
      const caller = await this.#adminOr(client, signal);
      return this.#dial.run({ client, caller, address: this.address ?? "" }, signal);
    });
  }

  async close(): Promise<void> {
    // After a deadline or a signal, the check may not have got that far.
    await this.#dial.clearAway().catch(() => {});
    for (const client of this.#clients) client.close();
  }

  #withClient(subject: string, run: (client: KubeClient, signal: AbortSignal) => Promise<Finding>): Check {
    return {
      subject,
      run: (signal) => (this.client ? run(this.client, signal) : { skipped: "it needs the API server" }),
    };
  }

  #ofController({ controller: { name, check }, options }: Config["controllers"][number]): Check[] {
    if (!check) return [];
    const run = async (client: KubeClient, signal: AbortSignal): Promise<Finding> =>
      (await check.run(options, await this.#adminOr(client, signal), signal).catch(ignoreForbidden)) ?? {
        skipped: this.#adminKubeconfig
          ? "the user of --admin-kubeconfig may not read them"
          : "this user may not read them: add --admin-kubeconfig FILE",
      };
    return [this.#withClient(`${name}: ${check.subject}`, run)];
  }

  async #adminOr(client: KubeClient, signal: AbortSignal): Promise<KubeClient> {
    if (!this.#adminKubeconfig) return client;
    const admin = await this.#connect({ kubeconfig: this.#adminKubeconfig });
    const id = await readClusterId(admin, { signal }).catch(ignoreForbidden);
    if (id && this.identity && id !== this.identity.id)
      throw new Error(`--admin-kubeconfig is for ${admin.server.origin}, which is another cluster than farlet's`);
    return admin;
  }

  async #connect({ kubeconfig, context }: Partial<Pick<Config, "kubeconfig" | "context">>): Promise<KubeClient> {
    const client = new KubeClient(await loadConnection({ kubeconfig, context }), { log: silentLogger });
    this.#clients.push(client);
    return client;
  }

  async #reach(signal: AbortSignal): Promise<Finding> {
    const client = await this.#connect(this.#config);
    const { minor, gitVersion } = await client.version(signal);
    this.client = client;
    this.address ??= await client.localAddress(signal);
    // If that is forbidden, the check of rights says so.
    const id = await readClusterId(client, { signal }).catch(ignoreForbidden);
    if (id) this.identity = { id, server: client.server.origin };
    const found = `${client.server.origin} is Kubernetes ${gitVersion}`;
    if (testedMinors.includes(Number.parseInt(minor))) return found;
    return { warning: `${found}, and farlet is tested with ${testedMinors.map((one) => `1.${one}`).join(" and ")}` };
  }

  async #rights(client: KubeClient, signal: AbortSignal): Promise<Finding> {
    const missing = await missingRights(client, rightsOf(this.#config), signal);
    if (missing.length === 0) return "this user has all that the configuration needs";
    throw new Error(
      `this user may not ${someOf(missing)}: apply "farlet manifests -c FILE", and use its service account`,
    );
  }

  async #class(
    { className: name, path, ssh }: StoragePlace,
    client: KubeClient,
    signal: AbortSignal,
  ): Promise<Finding> {
    const mayRead = (await missingRights(client, [right(storageClasses, "get")], signal)).length === 0;
    if (!mayRead || !this.identity) return { skipped: "it needs the rights" };
    const stored = await client.find(storageClasses, { name }, { signal });
    if (!stored) return `farlet will make ${name}`;
    const root = join(path, this.identity.id);
    const id = await withSite(path, signal, (site) => site.volumeRootId(root), ssh);
    if (id && stored.provisioner === provisionerName(id)) return `${name} has its volumes in ${path}`;
    throw new Error(`the class ${name} belongs to ${stored.provisioner}, and not to ${path}: ${takenClassAdvice}`);
  }

  async #kinds(client: KubeClient, signal: AbortSignal): Promise<Finding> {
    const definitions = definitionsFor(this.#config) as CustomResourceDefinition[];
    const missing: string[] = [];
    const forbidden: string[] = [];
    for (const { spec } of definitions) {
      const kind = { ...spec.names, apiVersion: `${spec.group}/${spec.versions[0]?.name}`, namespaced: false };
      const served = await isServed(client, kind, signal).catch(ignoreForbidden);
      if (served === undefined) forbidden.push(kind.plural);
      else if (!served) missing.push(kind.kind);
    }
    if (missing.length === 0 && forbidden.length > 0)
      return { skipped: `this user may not list ${forbidden.join(", ")}` };
    if (missing.length === 0)
      return definitions.length > 0 ? `all ${definitions.length} kinds are served` : "none is needed";
    const definer = { group: "apiextensions.k8s.io", resource: "customresourcedefinitions", verbs: ["create"] };
    if ((await missingRights(client, [definer], signal)).length === 0)
      return `farlet will define ${missing.join(", ")}`;
    throw new Error(`the cluster lacks ${missing.join(", ")}: apply "farlet manifests --crds"`);
  }
}
