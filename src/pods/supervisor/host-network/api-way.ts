/** How a pod on the network of another host than farlet's reaches the API server: as farlet does, or else through farlet. */

import { once } from "node:events";
import { withDeadline } from "../../../async/time.ts";
import { isLoopback } from "../../../data/ip.ts";
import { dial, hostAndPort } from "../../../host/dial.ts";
import type { ApiRouteSpec } from "../../protocol/host-network.ts";
import { clusterDomain } from "../../protocol/network.ts";
import type { SupervisorSpec } from "../../protocol/pod-folder.ts";
import { ApiRelay } from "./api-relay.ts";

/** Long enough for one lost packet. A firewall that drops them all delays the pod's start by this much. */
const deadlineMs = 2500;
/** Every API server's certificate has this name, and few have a loopback address. */
const serviceName = "kubernetes.default.svc";

export interface ApiWay {
  /** Replaces the marks in the spec's JSON. */
  complete(this: void, text: string): string;
  relay?: ApiRelay;
  /** For the pod's /etc/hosts. */
  hostsLines?: string[];
}

/** Of a pod that has a token. */
function authoritiesOf({ volumes = [] }: SupervisorSpec): Buffer[] | undefined {
  const files = volumes.flatMap((volume) => (volume.type === "files" ? volume.files : []));
  if (!files.some(({ grant }) => grant)) return undefined;
  return files.filter(({ path }) => path.endsWith("ca.crt")).map(({ base64 }) => Buffer.from(base64, "base64"));
}

/** Anything may have that port on this host's loopback, so there the certificate must show who it is. */
async function reaches(server: ApiRouteSpec["server"], ca: Buffer[]): Promise<boolean> {
  const attempt = async (signal: AbortSignal): Promise<void> => {
    const socket = await dial({ ...server, signal });
    try {
      if (!isLoopback(socket.remoteAddress ?? "")) return;
      const secure = (await import("node:tls")).connect({ socket, ca, checkServerIdentity: () => undefined });
      await once(
        secure.on("error", () => {}),
        "secureConnect",
      );
    } finally {
      socket.destroy();
    }
  };
  return withDeadline(deadlineMs, undefined, attempt).then(
    () => true,
    () => false,
  );
}

export function withoutMarks(text: string, marks: ApiRouteSpec["marks"], to: ApiRouteSpec["server"]): string {
  return text
    .replaceAll(`${marks.host}:${marks.port}`, () => hostAndPort(to.host, to.port))
    .replaceAll(marks.host, () => to.host)
    .replaceAll(marks.port, `${to.port}`);
}

/** Chosen once, since a container's variables cannot change. */
export async function chooseApiWay(spec: SupervisorSpec): Promise<ApiWay> {
  if (!spec.apiRoute) return { complete: (text) => text };
  const { server, marks } = spec.apiRoute;
  // Outside a job the token may yet come, as after a reboot.
  const ca = authoritiesOf(spec) ?? (spec.job ? undefined : []);
  if (!ca || (await reaches(server, ca))) return { complete: (text) => withoutMarks(text, marks, server) };
  const relay = new ApiRelay();
  const to = { host: serviceName, port: await relay.listen() };
  const hostsLines = [`127.0.0.1 ${serviceName}.${clusterDomain} ${serviceName} kubernetes.default`];
  return { complete: (text) => withoutMarks(text, marks, to), relay, hostsLines };
}
