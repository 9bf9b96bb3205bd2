import {
  type Ingress,
  type KubeObject,
  objectReference,
  resources,
  type Service,
  type Subscriber,
} from "../../../exports/kube.ts";
import type { Cause } from "../../../exports/sdk.ts";
import { optsOut } from "../keys.ts";
import type { ClusterOptions } from "../options.ts";
import { balancerClassOf, ingressClassOf } from "./exposure.ts";
import type { ReflectorSettings } from "./reflector.ts";

export interface WarningSettings extends Pick<ReflectorSettings, "cache" | "events" | "node"> {
  options: ClusterOptions;
  /** Why our pods have no addresses at home, unless the operator wants it so. */
  withheld(this: void): Cause | undefined;
}

function serviceParts({ spec = {} }: Service, isBalanced: boolean): string[] {
  const { type, externalIPs, internalTrafficPolicy, trafficDistribution } = spec;
  return [
    type === "NodePort" && "the type NodePort",
    type === "LoadBalancer" &&
      !isBalanced &&
      "the type LoadBalancer (its class is not among the node's loadBalancerClasses)",
    externalIPs?.length && "externalIPs",
    internalTrafficPolicy === "Local" && "internalTrafficPolicy",
    trafficDistribution && "trafficDistribution",
  ].flatMap((part) => part || []);
}

/** Tells each object of a namespace with pods here, once, what of it does not hold for them. */
export class NotCopiedWarnings {
  readonly #settings: WarningSettings;
  readonly #open = new Map<string, Subscriber>();

  constructor(settings: WarningSettings) {
    this.#settings = settings;
  }

  open(namespace: string): void {
    if (this.#open.has(namespace)) return;
    const { cache, events, node, options, withheld } = this.#settings;
    const told = new Map<string, Set<string>>();
    const tell = async <T extends KubeObject>(
      kind: resources.Resource<T>,
      causesOf: (object: T) => Cause[],
    ): Promise<void> => {
      // The watch logs its own failure, and calls again once it has a list.
      const objects = await cache.read(reader, kind, { namespace }).catch(() => []);
      const [before, now] = [told.get(kind.kind), new Set<string>()];
      for (const object of objects.filter(({ metadata }) => !optsOut(metadata))) {
        for (const cause of causesOf(object)) {
          const key = `${object.metadata?.uid} ${cause.message}`;
          now.add(key);
          if (!before?.has(key)) events.record(objectReference(kind, object), { type: "Warning", ...cause });
        }
      }
      told.set(kind.kind, now);
    };
    const stays = (message: string): Cause => ({ reason: "NotReflected", message });
    const ofService = (service: Service): Cause[] => {
      const isBalanced = balancerClassOf(service, options.loadBalancerClasses) !== undefined;
      const [parts, why] = [serviceParts(service, isBalanced), service.spec?.selector && withheld()];
      return [
        ...(parts.length > 0 ? [stays(`Its copy behind the node ${node} lacks ${parts.join(" and ")}.`)] : []),
        ...(why
          ? [
              {
                ...why,
                message: `Here it has no endpoints for pods on the node ${node}, and there none for pods elsewhere. ${why.message}`,
              },
            ]
          : []),
      ];
    };
    const ofIngress = (ingress: Ingress): Cause[] =>
      ingressClassOf(ingress, options.ingressClasses) === undefined
        ? [
            stays(
              `It is not copied to the cluster behind the node ${node}: its class is not among the node's ingressClasses.`,
            ),
          ]
        : [];
    const reader: Subscriber = {
      sourceChanged(): void {
        void tell(resources.ingresses, ofIngress);
        if (options.services) void tell(resources.services, ofService);
      },
    };
    this.#open.set(namespace, reader);
    reader.sourceChanged();
  }

  close(namespace: string): void {
    const reader = this.#open.get(namespace);
    if (reader) this.#settings.cache.release(reader);
    this.#open.delete(namespace);
  }

  networkChanged(): void {
    for (const reader of this.#open.values()) reader.sourceChanged();
  }
}
