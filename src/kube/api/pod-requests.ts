import { isSidecar } from "./pods.ts";
import { parseQuantity } from "./quantity.ts";
import type { Container, PodSpec } from "./types.ts";

/**
 * What a pod takes of a resource, in billionths, as the scheduler counts it: the most that runs at once, which is its
 * containers and sidecars, or one init container and the sidecars before it. A request of the whole pod replaces that.
 */
export function podRequest(spec: PodSpec, resource: string): bigint {
  const of = ({ resources }: Container): bigint => parseQuantity(resources?.requests?.[resource] ?? "0");
  let sidecars = 0n;
  let most = 0n;
  for (const container of spec.initContainers ?? []) {
    if (isSidecar(container)) sidecars += of(container);
    else if (sidecars + of(container) > most) most = sidecars + of(container);
  }
  const running = spec.containers.reduce((sum, container) => sum + of(container), sidecars);
  const whole = spec.resources?.requests?.[resource];
  const containers = running > most ? running : most;
  return (whole === undefined ? containers : parseQuantity(whole)) + parseQuantity(spec.overhead?.[resource] ?? "0");
}

/** Billionths in whole units of `unit` billionths, rounded up. */
export function inUnits(nanos: bigint, unit: bigint): number {
  return Number((nanos + unit - 1n) / unit);
}
