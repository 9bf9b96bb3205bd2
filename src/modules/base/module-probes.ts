import { messageOf } from "../../data/errors.ts";
import type { Probe } from "../../kube/api/types.ts";
import type { ActionOptions } from "../../probes/action-options.ts";
import { addressOf, runAction } from "../../probes/actions.ts";
import type { InstallRequest } from "../protocol/wire.ts";
import { isUnder, pathWithin } from "./forward.ts";
import type { Thread } from "./thread.ts";

/** Where the base serves its modules. */
export interface SharedPort {
  address: string;
  port: number;
}

/**
 * One try of a probe. The shared port stands for this very thread, since another version may have the path there, and
 * the base takes connections for a module that hangs. Any other port is one that the module has opened itself.
 */
export async function probeModule(
  probe: Probe,
  { ports = [] }: InstallRequest,
  thread: Thread,
  shared: SharedPort,
  options: ActionOptions,
): Promise<string | void> {
  const target = { podIP: shared.address, ports: [...ports, { name: "base", containerPort: shared.port }] };
  const { httpGet, tcpSocket } = probe;
  const action = httpGet ?? tcpSocket;
  if (!action || addressOf(action, target).port !== shared.port) {
    return runAction(probe, target, options).catch((error: unknown) => {
      if (!messageOf(error).endsWith("connection refused")) throw error;
      throw new Error(
        `${messageOf(error)}; this base serves modules on port ${shared.port}, which a probe can name "base"`,
      );
    });
  }
  if (!httpGet) return thread.ping(1000 * (options.timeoutSeconds ?? 1), options.signal);
  // A redirect names the module's path, as its clients need it.
  function route({ protocol, port, pathname, search, href }: URL): URL {
    if (protocol !== "http:" || ![shared.port, thread.port].includes(Number(port || 80))) return new URL(href);
    const path = isUnder(thread.path, pathname) ? pathWithin(thread.path, pathname) : pathname;
    return new URL(`http://127.0.0.1:${thread.port}${path}${search}`);
  }
  return runAction(probe, target, { ...options, route });
}
