import { lookup } from "node:dns/promises";
import { hostname } from "node:os";
import { withDeadline } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";
import { runProgram } from "../run-program.ts";
import type { Place } from "./layout.ts";

/**
 * Slurm listens on every address, or on that of the host's name. Where that is not on loopback, its programs get a
 * UTS namespace in which the name is `localhost`.
 */
export async function onLoopback(signal: AbortSignal | undefined): Promise<Place> {
  const name = hostname();
  const found = await withDeadline(10_000, signal, () => lookup(name, { family: 4 })).catch(() => undefined);
  if (found?.address.startsWith("127."))
    return { command: [], hostname: name.replace(/\..*/, ""), address: found.address };

  const isRoot = process.getuid?.() === 0;
  const flags = isRoot ? ["--uts"] : ["--uts", "--map-current-user", "--keep-caps"];
  const rename = ["sh", "-c", 'hostname localhost && exec "$@"', "sh"];
  const command = [
    "unshare",
    ...flags,
    ...rename,
    ...(isRoot ? [] : ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"]),
  ];
  try {
    await runProgram("env", [...command, "true"], { env: process.env, timeoutMs: 30_000, signal });
  } catch (error) {
    signal?.throwIfAborted();
    throw new Error(
      `cannot keep Slurm on loopback: the host name ${name} resolves to ${found?.address ?? "nothing"}, and a namespace cannot have another (${messageOf(error)}). Put "127.0.0.1 ${name}" first in /etc/hosts`,
      { cause: error },
    );
  }
  return { command, hostname: "localhost", address: "127.0.0.1" };
}
