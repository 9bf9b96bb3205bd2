import { lookup } from "node:dns/promises";
import { isIP } from "node:net";
import { hostname, networkInterfaces, type NetworkInterfaceInfo } from "node:os";
import { isLoopback } from "../../../data/ip.ts";
import { jobVariables, type JobSpec, type SiteFacts } from "../../protocol/job.ts";

function firstOf(interfaces: NetworkInterfaceInfo[]): string | undefined {
  const usable = interfaces.filter(({ scopeid }) => !scopeid);
  return (usable.find(({ family }) => family === "IPv4") ?? usable[0])?.address;
}

/** The address by which the scheduler knows this host, which is also the pod's. */
export async function hostAddress(
  { networkInterface }: Pick<JobSpec, "networkInterface">,
  host: string,
  hosts: SiteFacts["hosts"],
): Promise<string> {
  const interfaces = networkInterfaces();
  if (networkInterface) {
    const address = firstOf(interfaces[networkInterface] ?? []);
    if (!address) throw new Error(`the host ${host} has no address on the interface ${networkInterface}`);
    return address;
  }
  const name = (Object.hasOwn(hosts, host) && hosts[host]) || host;
  const all = Object.values(interfaces).flatMap((list) => list ?? []);
  const found = isIP(name) ? [{ address: name }] : await lookup(name, { all: true }).catch(() => []);
  const own = found
    .map(({ address }) => address)
    .filter((address) => isLoopback(address) || all.some((other) => other.address === address));
  // Many hosts know their own name only as a loopback address, which is of use to nobody else.
  const loopbackServes = isIP(name) || process.env[jobVariables.submitHost] === hostname();
  const address =
    own.find((candidate) => !isLoopback(candidate)) ??
    (loopbackServes ? own[0] : undefined) ??
    firstOf(all.filter(({ internal }) => !internal));
  return address ?? "127.0.0.1";
}
