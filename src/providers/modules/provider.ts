import { type Pod, resources, right } from "../../exports/kube.ts";
import {
  defineProvider,
  environmentRights,
  PodRefusedError,
  recordedFacts,
  type Backend,
  type Feature,
  type PodContext,
  type Provider,
  type ProviderContext,
  type ResolvedContainer,
  type Tunnel,
} from "../../exports/sdk.ts";
import type { Base } from "./base.ts";
import { Bases } from "./bases.ts";
import { modulesChecks, probeBroker } from "./checks.ts";
import { checkImage, installRequest, newClaim, desiredVersionOf, type Claim } from "./claim.ts";
import { ClusterView } from "./cluster-view.ts";
import { httpTunnel } from "./http-tunnel.ts";
import { ignoredFields } from "./ignored-fields.ts";
import { moduleLog } from "./logs.ts";
import { mqttTunnel } from "./mqtt-tunnel.ts";
import { modulesOptions, type ModulesOptions } from "./options.ts";
import { flawedProbes } from "./runnable-probes.ts";

export const modulesFeatures: readonly Feature[] = ["restarts", "probes"];

function builtInTunnels({ options, baseDir }: ProviderContext<ModulesOptions>): Tunnel[] {
  const { mqtt, http, maxBases } = options;
  return [...(mqtt ? [mqttTunnel(mqtt, baseDir, maxBases)] : []), ...(http ? [httpTunnel(http, baseDir)] : [])];
}

const unresolved: ResolvedContainer = { env: [], command: undefined, args: undefined, volumeMounts: [] };

/** A claim stays as it is while it asks for the same, so that its back-off does too. */
function claimsOf(pod: Pod, base: Base): Claim[] {
  const isNode = base.record.runtime === "nodejs";
  const { containers: recorded } = recordedFacts(pod);
  return pod.spec.containers.map((container) => {
    const { name } = container;
    const request = installRequest(pod, container, isNode ? unresolved : undefined);
    const known = base.modules?.claimsOf(pod.metadata.uid)?.get(name);
    if (known?.desiredVersion === desiredVersionOf(request)) return known;
    const facts = known?.facts ?? (Object.hasOwn(recorded, name) ? recorded[name] : undefined);
    return { ...newClaim(pod, container, request, facts), isUnresolved: isNode };
  });
}

/** Gives the claims on a Node.js base their variables. */
async function resolveClaims(pod: Pod, claims: Claim[], { resolveContainer, signal }: PodContext): Promise<void> {
  const requests = await Promise.all(
    pod.spec.containers.map(async (container) => installRequest(pod, container, await resolveContainer(container))),
  );
  signal.throwIfAborted();
  claims.forEach((claim, index) => Object.assign(claim, { request: requests[index], isUnresolved: false }));
}

function modulesBackend(bases: Bases, { client, event }: ProviderContext<ModulesOptions>): Backend {
  function baseOf({ spec }: Pod): Base {
    const base = bases.get(spec.nodeName);
    if (!base?.modules) throw new Error("the pod's base is gone");
    return base;
  }
  return {
    supports: (node) => (bases.get(node)?.record.runtime ? [...modulesFeatures, "memoryLimits"] : modulesFeatures),
    overcommits: true,
    serve: (node, signal, podsKnown) => bases.serve(node, signal, podsKnown),
    instance: (node) => bases.instance(node),
    told: (node, message) => bases.told(node, message),
    async ensure(pod, resolvers): Promise<void> {
      for (const container of pod.spec.containers) checkImage(container);
      const flaws = flawedProbes(pod.spec.containers);
      // A module that runs is not taken away: release 0.1.0 started it whatever its probes were.
      if (flaws.length > 0 && Object.keys(recordedFacts(pod).containers).length === 0) {
        const message = flaws.map(([field, why]) => `${field} cannot be honoured: ${why}.`).join(" ");
        throw new PodRefusedError(message, "UnsupportedFeature");
      }
      const base = baseOf(pod);
      // At once, so that every pod has spoken before the base's first list comes.
      const claims = claimsOf(pod, base);
      const isNew = !base.modules?.claimsOf(pod.metadata.uid) && !pod.status?.containerStatuses;
      for (const message of isNew ? ignoredFields(pod, base.record.runtime) : []) {
        event(pod.metadata.uid, { type: "Warning", reason: "FieldIgnored", message });
      }
      base.modules?.claim(pod.metadata.uid, claims);
      if (!base.record.runtime) return;
      await resolveClaims(pod, claims, resolvers);
      base.modules?.reconcile();
    },
    async stop({ uid }, { pod, signal }): Promise<void> {
      const base = pod ? baseOf(pod) : bases.all().find(({ modules }) => modules?.claimsOf(uid));
      const claims = base?.modules?.claimsOf(uid)?.values() ?? (pod && base ? claimsOf(pod, base) : []);
      await base?.modules?.release(uid, [...claims], pod !== undefined, signal);
    },
    logs: (pod, container, options) => moduleLog(client, baseOf(pod), pod, container, options),
  };
}

/** Shows each base as a node, and each of its modules as a container. `tunnels` serve beside the configured ones. */
export function modulesWith(tunnels: readonly Tunnel[]): Provider<ModulesOptions> {
  return defineProvider({
    type: "modules",
    replicas: "spread",
    replicaScope: ({ env }) => env,
    probe: probeBroker,
    options: modulesOptions,
    rights: [
      ...environmentRights,
      right(resources.deployments, "list watch"),
      right(resources.deployments, "patch", { subresource: "scale", forPods: true, unless: { peerReplicas: false } }),
      right(resources.pods, "get", { subresource: "log", forPods: true }),
    ],
    checks: modulesChecks,
    async start(context): Promise<Backend> {
      const all = [...builtInTunnels(context), ...tunnels];
      if (all.length === 0) throw new Error("it has no tunnel: set mqtt: {} or http: {}");
      const view = new ClusterView(context, (node) => bases.follow(node));
      const bases: Bases = new Bases(context, view);
      await view.nodes();
      for (const tunnel of all) await bases.open(tunnel);
      return modulesBackend(bases, context);
    },
  });
}

export const modules = modulesWith([]);
