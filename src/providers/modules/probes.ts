/** How farlet runs the probes of a Java base's modules. A Node.js base runs its own. */

import {
  type ActionOptions,
  type ActionTarget,
  addressOf,
  dial,
  hostAndPort,
  NotRunError,
  type ProbeKind,
  runAction,
  watchProbes,
} from "../../exports/host.ts";
import type { Probe } from "../../exports/kube.ts";
import { childController, messageOf, type PodEvent, withDeadline } from "../../exports/sdk.ts";
import type { Claim } from "./claim.ts";

/**
 * Unlike a kubelet, farlet has a network between itself and what it probes. A host takes or refuses a connection
 * whatever its module does, so where it does neither, the failure says nothing of the module.
 */
export async function probeFromAfar(
  probe: Probe,
  target: ActionTarget,
  options: ActionOptions,
): Promise<string | void> {
  try {
    return await runAction(probe, target, options);
  } catch (failure) {
    const action = probe.httpGet ?? probe.tcpSocket ?? probe.grpc;
    if (!action) throw failure;
    const { host, port } = addressOf(action, target);
    const connect = async (signal: AbortSignal): Promise<void> => void (await dial({ host, port, signal })).destroy();
    await withDeadline(1000 * (options.timeoutSeconds ?? 1), options.signal, connect).catch((error: unknown) => {
      if (messageOf(error).endsWith("connection refused")) return;
      throw new NotRunError(`farlet cannot reach ${hostAndPort(host, port)}: ${messageOf(error)}`);
    });
    throw failure;
  }
}

export interface ProbeServices {
  /** Where the base's ports are, if that is known. */
  address(): string | undefined;
  changed(): void;
  failed(claim: Claim, kind: ProbeKind): void;
  event(uid: string, event: PodEvent): void;
  signal: AbortSignal;
}

/** Keeps `health` in the claims on one Java base. */
export class JavaProbes {
  readonly #services: ProbeServices;
  readonly #runs = new Map<Claim, AbortController>();

  constructor(services: ProbeServices) {
    this.#services = services;
  }

  /** Takes all the claims whose modules run now. */
  follow(running: Claim[]): void {
    for (const claim of this.#runs.keys()) if (!running.includes(claim)) this.#end(claim);
    for (const claim of running) if (claim.probing.probes && !this.#runs.has(claim)) this.#begin(claim);
  }

  #end(claim: Claim): void {
    this.#runs.get(claim)?.abort();
    this.#runs.delete(claim);
  }

  #begin(claim: Claim): void {
    const services = this.#services;
    const { uid, request, facts } = claim;
    const { probes = {}, ports = [] } = claim.probing;
    const run = childController(services.signal);
    this.#runs.set(claim, run);
    const goesOn = facts?.state.running && facts.image === request.bizUrl;
    void watchProbes({
      probes,
      known: goesOn ? { started: facts.started !== false, ready: facts.ready !== false } : undefined,
      alive: run.signal,
      async run(probe, options) {
        const podIP = services.address();
        if (!podIP) throw new NotRunError("the base has named no address");
        return probeFromAfar(probe, { podIP, ports }, options);
      },
      report(health) {
        claim.health = health;
        setImmediate(() => services.changed());
      },
      fail: (kind) => {
        this.#end(claim);
        services.failed(claim, kind);
      },
      warn: (reason, message) => services.event(uid, { type: "Warning", reason, message, container: request.bizName }),
    });
  }
}
