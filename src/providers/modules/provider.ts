import type { Pod } from "../../kube/types.ts";
import {
  defineProvider,
  recordedFacts,
  selectLogLines,
  type Backend,
  type Feature,
  type LogLine,
  type LogOptions,
  type PodContext,
  type Provider,
  type ProviderContext,
  type Tunnel,
} from "../../provider.ts";
import type { Base } from "./base.ts";
import { Bases } from "./bases.ts";
import { checkImage, installRequest, newClaim, wishOf, type Claim } from "./claim.ts";
import { ClusterView } from "./cluster-view.ts";
import { httpTunnel } from "./http-tunnel.ts";
import { mqttTunnel } from "./mqtt-tunnel.ts";
import { modulesOptions, type ModulesOptions } from "./options.ts";

export const modulesFeatures: readonly Feature[] = ["restarts"];

function builtInTunnels({ options, baseDir }: ProviderContext<ModulesOptions>): Tunnel[] {
  const { mqtt, http, maxBases } = options;
  return [...(mqtt ? [mqttTunnel(mqtt, baseDir, maxBases)] : []), ...(http ? [httpTunnel(http, baseDir)] : [])];
}

/** A claim stays as it is while it asks for the same, so that its back-off does too. */
async function claimsOf(pod: Pod, base: Base, resolvers?: PodContext): Promise<Claim[]> {
  const isNode = base.record.runtime === "nodejs";
  const unresolved = { env: [], command: undefined, args: undefined, volumeMounts: [] };
  const resolved = await Promise.all(
    pod.spec.containers.map(async (one) =>
      isNode ? ((await resolvers?.resolveContainer(one)) ?? unresolved) : undefined,
    ),
  );
  const { containers: recorded } = recordedFacts(pod);
  return pod.spec.containers.map((container, index) => {
    const { name } = container;
    const request = installRequest(pod, container, resolved[index]);
    const known = base.modules?.claimsOf(pod.metadata.uid)?.get(name);
    const facts = known?.facts ?? (Object.hasOwn(recorded, name) ? recorded[name] : undefined);
    if (known?.wish !== wishOf(request)) return newClaim(pod, container, request, facts);
    if (isNode && resolvers) known.request = request;
    return known;
  });
}

async function* moduleLog(base: Base, bizName: string, options: LogOptions): AsyncGenerator<string> {
  const { follow, tailLines, since, signal } = options;
  const { sender, record } = base;
  if (!record.runtime || !sender.logs) throw new Error("a Java base keeps no log for each module: read the base's own");
  const entries = sender.logs(record, { bizName, follow, tailLines, sinceMs: since?.getTime() }, signal);
  async function* lines(): AsyncGenerator<LogLine> {
    for await (const { time, text } of entries) yield { time: new Date(time), text };
  }
  yield* selectLogLines([], { ...options, follow: true }, lines());
}

function modulesBackend(bases: Bases): Backend {
  function baseOf({ spec }: Pod): Base {
    const base = bases.get(spec.nodeName);
    if (!base?.modules) throw new Error("the pod's base is gone");
    return base;
  }
  return {
    supports: modulesFeatures,
    serve: (node, signal, podsKnown) => void bases.get(node)?.serve(signal, podsKnown),
    async ensure(pod, resolvers): Promise<void> {
      for (const container of pod.spec.containers) checkImage(container);
      const base = baseOf(pod);
      const claims = await claimsOf(pod, base, resolvers);
      resolvers.signal.throwIfAborted();
      base.modules?.claim(pod.metadata.uid, claims);
    },
    async stop({ uid }, { pod, signal }): Promise<void> {
      const base = pod ? baseOf(pod) : bases.all().find(({ modules }) => modules?.claimsOf(uid));
      const claims = base?.modules?.claimsOf(uid)?.values() ?? (pod && base ? await claimsOf(pod, base) : []);
      await base?.modules?.release(uid, [...claims], signal);
    },
    logs: (pod, container, options) => moduleLog(baseOf(pod), container, options),
  };
}

/** Shows each base as a node, and each of its modules as a container. `tunnels` serve beside the configured ones. */
export function modulesWith(tunnels: readonly Tunnel[]): Provider<ModulesOptions> {
  return defineProvider({
    type: "modules",
    options: modulesOptions,
    async start(context): Promise<Backend> {
      const all = [...builtInTunnels(context), ...tunnels];
      if (all.length === 0) throw new Error("it has no tunnel: set mqtt: {} or http: {}");
      const view = new ClusterView(context);
      const bases = new Bases(context, (base) => view.baselineFor(base));
      for (const node of await view.nodes()) bases.adopt(node);
      for (const tunnel of all) await bases.open(tunnel);
      return modulesBackend(bases);
    },
  });
}
