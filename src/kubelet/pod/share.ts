import QuickLRU from "quick-lru";
import { obtain } from "../../data/obtain.ts";
import { podRequest } from "../../kube/api/pod-requests.ts";
import { allContainerStatuses, isSidecar } from "../../kube/api/pods.ts";
import type { Container, Pod } from "../../kube/api/types.ts";

/** What a pod takes of its node. */
export interface Share {
  /** In billionths, and none is zero. The first is `pods`. */
  requests: readonly (readonly [resource: string, amount: bigint])[];
  /** `port` holds the protocol too. Without an address, it is taken on all. */
  ports: readonly { port: string; address: string | undefined }[];
}

const bare: Share = { requests: [["pods", 10n ** 9n]], ports: [] };
/** The pods of one workload have one object between them. */
const recent = new QuickLRU<string, Share>({ maxSize: 1024 });

/** The pod with the resources that its containers have, whatever it has since asked for. */
export function withoutResize(pod: Pod): Pod {
  const statuses = allContainerStatuses(pod);
  const asGranted = (container: Container): Container => ({
    ...container,
    resources: statuses.find(({ name }) => name === container.name)?.resources ?? container.resources,
  });
  const { containers, initContainers } = pod.spec;
  return {
    ...pod,
    spec: { ...pod.spec, containers: containers.map(asGranted), initContainers: initContainers?.map(asGranted) },
  };
}

/** A resize that the node has not granted takes nothing, and the scheduler may give that room to others. */
export function shareOf(pod: Pod): Share {
  const { spec } = pod;
  const { containers, initContainers = [] } = spec;
  const lists = [spec, ...initContainers, ...containers].map(({ resources }) => resources?.requests);
  const names = new Set([...lists, spec.overhead].flatMap((list) => Object.keys(list ?? {})));
  const ports = [...initContainers.filter(isSidecar), ...containers]
    .flatMap((container) => container.ports ?? [])
    .filter(({ hostPort }) => hostPort)
    .map(({ hostPort, hostIP, protocol = "TCP" }) => ({
      port: `${hostPort}/${protocol}`,
      address: hostIP && hostIP !== "0.0.0.0" ? hostIP : undefined,
    }));
  if (names.size === 0 && ports.length === 0) return bare;

  const granted = pod.status?.containerStatuses && withoutResize(pod).spec;
  const requests = Array.from(names, (name) => {
    const asked = podRequest(spec, name);
    const has = granted ? podRequest(granted, name) : asked;
    return [name, has < asked ? has : asked] as const;
  });
  const share = { requests: [...bare.requests, ...requests.filter(([, amount]) => amount > 0n)], ports };
  return ports.length > 0 ? share : obtain(recent, requests.join(), () => share);
}

/** The shares of many pods. No operation looks at more than the one share that it is given. */
export class ShareSum {
  readonly #amounts = new Map<string, bigint>();
  /** How many have a port at all, and how many on each address. */
  readonly #ports = new Map<string, number>();

  of(resource: string): bigint {
    return this.#amounts.get(resource) ?? 0n;
  }

  add({ requests, ports }: Share, sign: 1 | -1): void {
    for (const [resource, amount] of requests) {
      this.#amounts.set(resource, this.of(resource) + (sign > 0 ? amount : -amount));
    }
    for (const key of ports.flatMap(({ port, address = "*" }) => [port, `${port} ${address}`])) {
      const count = (this.#ports.get(key) ?? 0) + sign;
      if (count > 0) this.#ports.set(key, count);
      else this.#ports.delete(key);
    }
  }

  hasPortOf({ ports }: Share): boolean {
    return ports.some(({ port, address }) =>
      address ? this.#ports.has(`${port} ${address}`) || this.#ports.has(`${port} *`) : this.#ports.has(port),
    );
  }
}
