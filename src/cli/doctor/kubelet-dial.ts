import { randomBytes } from "node:crypto";
import { untilAborted } from "../../async/abort.ts";
import { Changes, inSeconds } from "../../async/changes.ts";
import { allFinished } from "../../async/settled.ts";
import type { Config } from "../../config/config.ts";
import { ignoringErrors, messageOf } from "../../data/errors.ts";
import { hostAndPort } from "../../host/dial.ts";
import { ApiError, ignoreNotFound } from "../../kube/api/errors.ts";
import { asLabelValue } from "../../kube/api/names.ts";
import { azureManagedLabel, entryLabel, nodeCondition, noLoadBalancersLabel } from "../../kube/api/nodes.ts";
import { managedByFarlet } from "../../kube/api/owners.ts";
import { leases, nodes, pods } from "../../kube/api/resources.ts";
import type { Node, Pod } from "../../kube/api/types.ts";
import type { KubeClient } from "../../kube/client/client.ts";
import { missingRights, right } from "../../kube/client/rights.ts";
import { isLive, nodeLeaseNamespace } from "../../kube/runtime/lease.ts";
import { KubeletServer } from "../../kubelet/server/kubelet-server.ts";
import { readIdentity } from "../../kubelet/state/state-folder.ts";
import { RelayLink, type Passage } from "../../relay/link.ts";
import { endpointOf, relayCondition, relayedPorts, relayPort, type Endpoint } from "../../relay/protocol.ts";
import type { Finding } from "../../sdk/provider.ts";
import { silentLogger as log } from "../../telemetry/log.ts";

interface Parties {
  /** farlet's. */
  client: KubeClient;
  /** Asks the API server to call. */
  caller: KubeClient;
  address: string;
}

const namespace = "default";
const answerWithinMs = 12_000;
const atOnce = { gracePeriodSeconds: 0, timeoutMs: 10_000 };
const callerRights = [
  right(nodes, "create delete"),
  right(pods, "create delete", { namespace }),
  right(pods, "get", { subresource: "log", namespace }),
];

function standInName(): string {
  return `farlet-doctor-${randomBytes(4).toString("hex")}`;
}

/** It never runs. It asks for little, and in a way that the strictest pod security takes. */
function standInPod(name: string): Pod {
  const securityContext = {
    allowPrivilegeEscalation: false,
    runAsNonRoot: true,
    capabilities: { drop: ["ALL"] },
    seccompProfile: { type: "RuntimeDefault" },
  };
  const containers = [
    { name: "none", image: "none", securityContext, resources: { limits: { cpu: "1m", memory: "1Mi" } } },
  ];
  const spec = {
    nodeName: name,
    containers,
    automountServiceAccountToken: false,
    tolerations: [{ operator: "Exists" }],
  };
  return { metadata: { namespace, name, uid: "", labels: managedByFarlet }, spec };
}

/** What to do about the API server's failure to call a kubelet port. */
export function remedyFor(failure: string, isRelayed = false): string {
  if (/x509|certificate/.test(failure))
    return "the API server checks kubelets' certificates: set kubelet.serverTLSBootstrap, or kubelet.tlsCertFile";
  if (/Unauthorized|credentials/.test(failure))
    return "the port does not know the API server's client certificate: set kubelet.clientCAFile";
  if (/Forbidden/.test(failure)) return "bind the ClusterRole system:kubelet-api-admin to the API server's user";
  if (/preferred addresses/.test(failure))
    return "add InternalIP to the API server's --kubelet-preferred-address-types";
  if (isRelayed) return `let the API server reach the ports ${relayPort}-${relayedPorts.last} of the real nodes`;
  return "let the API server reach all of kubelet.ports at that address, or set kubelet.address to one that it reaches, or kubelet.relay";
}

/** Does what `kubectl logs` does, for a pod on a Node that names a kubelet port of ours. Both last only for the call. */
export class KubeletDial {
  readonly #config: Config;
  readonly #scratch: string;
  readonly #isRunning: boolean;
  readonly #made: (() => Promise<unknown>)[] = [];
  #relay: RelayLink | undefined;
  #cleared: Promise<unknown> | undefined;

  constructor(config: Config, scratch: string, isRunning: boolean) {
    this.#config = config;
    this.#scratch = scratch;
    this.#isRunning = isRunning;
  }

  /** The connection stays for `run`. */
  async connectRelay(client: KubeClient, where: string, signal: AbortSignal): Promise<Finding> {
    const [relay, ending] = [new RelayLink({ client, namespace: where, log }), new AbortController()];
    const running = relay.run(ending.signal);
    this.#made.push(() => (ending.abort(), running));
    await Promise.race([relay.tried, untilAborted(signal)]);
    if (!relay.address) throw new Error(relay.trouble);
    this.#relay = relay;
    return `it answers through the API server, and is at ${relay.address}`;
  }

  run(parties: Parties, signal: AbortSignal): Promise<Finding> {
    return this.#try(parties, signal).finally(() => this.clearAway());
  }

  /** Safe to repeat. Throws if something is left in the cluster. */
  async clearAway(): Promise<void> {
    await (this.#cleared ??= allFinished(this.#made.map((undo) => undo().catch(ignoreNotFound)))).catch(
      (error: unknown) => {
        throw new Error(
          `delete the Nodes and the pods in default that are named farlet-doctor-*: ${messageOf(error)}`,
          { cause: error },
        );
      },
    );
  }

  async #try(parties: Parties, signal: AbortSignal): Promise<Finding> {
    const { client, caller } = parties;
    if (this.#config.providers.length === 0) return { skipped: "the configuration has no nodes" };
    const isRelayed = Boolean(this.#config.kubelet.relay);
    if (isRelayed && !this.#relay) return { skipped: "it needs the relay" };
    const missing = await missingRights(caller, callerRights, signal);
    if (missing.length > 0) return { skipped: `this user may not ${missing.join(", ")}: add --admin-kubeconfig FILE` };
    const live = await this.#livePorts(client, signal);
    const called = live.length > 0 ? live : [await this.#openPort(parties, signal)];
    const places = called.map(({ address, port }) => hostAndPort(address, port));
    const failures = await Promise.all(called.map((endpoint) => this.#call(caller, endpoint, signal)));
    const failed = failures.findIndex((failure) => failure !== undefined);
    const failure = failures[failed];
    const { first, last } = this.#config.kubelet.ports;
    if (failure === undefined && !isRelayed && live.some(({ port }) => port < first || port > last)) {
      return {
        warning: `${places.join(" or ")} is outside kubelet.ports: they have changed since farlet started, or another farlet has an entry of the same name, which is right only for a replica`,
      };
    }
    if (failure === undefined) return `the API server reaches ${places.join(" and ")}`;
    if (live.length === 0 && this.#config.kubelet.serverTLSBootstrap && failure.includes("x509")) {
      return {
        warning: `the API server reaches ${places[0]}, but no certificate is signed yet: run this again beside farlet`,
      };
    }
    throw new Error(
      `the API server cannot call ${places[failed]} (${failure.trim()}): ${remedyFor(failure, isRelayed)}`,
    );
  }

  /** The lowest and the highest in use, since a firewall may let only 10250 through. */
  async #livePorts(client: KubeClient, signal: AbortSignal): Promise<Endpoint[]> {
    const entries = this.#config.providers.map(({ node }) => asLabelValue(node));
    const [own, held] = await Promise.all([
      client.list(nodes, { labelSelector: `${entryLabel} in (${entries.join(",")})`, signal }),
      client.list(leases, { namespace: nodeLeaseNamespace, signal }),
    ]);
    // Its Leases outlast a farlet that was killed. If its identity cannot be read, the check of the state folder tells why.
    const killed = this.#isRunning ? undefined : ignoringErrors(() => readIdentity(this.#config.stateDir))?.replica;
    const served = new Set(
      held.items
        .filter((lease) => isLive(lease, Date.now()) && lease.spec?.holderIdentity !== killed)
        .map(({ metadata }) => metadata?.name),
    );
    const live = own.items.filter(({ metadata }) => served.has(metadata?.name));
    for (const node of live) {
      const { status = "True", message } = nodeCondition(node, relayCondition) ?? {};
      if (status !== "True") throw new Error(`the node ${node.metadata?.name} gets no calls: ${message}`);
    }
    return live
      .flatMap((node) => endpointOf(node) ?? [])
      .sort((a, b) => a.port - b.port)
      .filter((_, index, all) => index === 0 || index === all.length - 1);
  }

  async #openPort({ client, caller, address }: Parties, signal: AbortSignal): Promise<Endpoint> {
    const config = { ...this.#config.kubelet, serverTLSBootstrap: false };
    const server = await KubeletServer.create({ client, log, stateDir: this.#scratch, config, address, signal });
    this.#made.push(() => server.close());
    const empty = { streams: {}, pods: () => [], pod: () => undefined, isRunning: () => false };
    const { port } = await server.listen({ name: "farlet-doctor", providerType: "doctor", ...empty });
    const relay = this.#relay;
    if (!relay) return { address, port };

    const [name, changes] = [standInName(), new Changes()];
    const passage = (): Passage => relay.passage(`nodes/${name}`);
    relay.publish(`nodes/${name}`, { address: config.listenAddress ?? address, port }, signal, () => changes.notify());
    await this.#makeNode(caller, { metadata: { name, labels: passage().labels } }, signal);
    await changes.until(() => passage().status !== "Unknown", inSeconds(answerWithinMs / 1000), signal);
    const { endpoint, status, message } = passage();
    if (endpoint) return endpoint;
    throw new Error(status === "False" ? message : "the relay gives no port: see the log of its pod");
  }

  /** With no capacity the scheduler places nothing on it. */
  async #makeNode(
    caller: KubeClient,
    { metadata: { name = "", labels } = {}, status }: Node,
    signal: AbortSignal,
  ): Promise<void> {
    this.#made.push(() => caller.delete(nodes, { name }, atOnce));
    const metadata = {
      name,
      labels: { ...labels, ...managedByFarlet, [noLoadBalancersLabel]: "true", [azureManagedLabel]: "false" },
    };
    const spec = { taints: [{ key: "farlet.io/doctor", effect: "NoExecute" }] };
    await caller.create(nodes, { metadata, spec, status }, { signal });
  }

  /** Gives the failure, if there is one. */
  async #call(caller: KubeClient, { address, port }: Endpoint, signal: AbortSignal): Promise<string | undefined> {
    const name = standInName();
    this.#made.push(() => caller.delete(pods, { namespace, name }, atOnce));
    const status = {
      addresses: [{ type: "InternalIP", address }],
      daemonEndpoints: { kubeletEndpoint: { Port: port } },
    };
    await this.#makeNode(caller, { metadata: { name }, status }, signal);
    await caller.create(pods, standInPod(name), { signal });
    try {
      (
        await caller.read(
          pods,
          { namespace, name },
          { subresource: "log", parameters: {}, signal, timeoutMs: answerWithinMs },
        )
      ).destroy();
      return "something else than farlet answers there";
    } catch (error) {
      // A port says that it has no such pod only to a caller that it has let in.
      const isAnswered = error instanceof ApiError && error.code === 404 && error.status.details?.kind === "pods/log";
      return isAnswered ? undefined : messageOf(error);
    }
  }
}
