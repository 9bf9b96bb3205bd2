import { lookup } from "node:dns/promises";
import { hostname } from "node:os";
import { messageOf } from "../../kube/log.ts";
import { withDeadline } from "../../kube/time.ts";

/** Slurm's daemons listen on every address or on that of the host's name, so that one must be on loopback. */
export async function loopbackHost(signal: AbortSignal | undefined): Promise<{ hostname: string; address: string }> {
  const name = hostname();
  const address = await withDeadline(30_000, signal, () => lookup(name, { family: 4 })).then(
    (found) => found.address,
    (error: unknown) => `nothing (${messageOf(error)})`,
  );
  signal?.throwIfAborted();
  if (address.startsWith("127.")) return { hostname: name.replace(/\..*/, ""), address };
  throw new Error(
    `a private Slurm listens on the address of this host's name, which must be on loopback, and ${name} resolves to ${address}: put "127.0.0.1 ${name}" first in /etc/hosts`,
  );
}
