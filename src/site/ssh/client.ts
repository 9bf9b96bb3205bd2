/** How the system's OpenSSH client is called, and what its failures mean. */

import { execFile } from "node:child_process";
import { statSync } from "node:fs";
import { ignoringErrors } from "../../data/errors.ts";
import { type GuardedProcess, spawnGuarded } from "../../host/guarded-process.ts";
import { resolvePath } from "../../host/resolve-path.ts";
import type { SshOptions } from "./options.ts";

/** These hold whatever the user's configuration says. An open control socket is used, but none is left behind. */
const settings = [
  "BatchMode=yes",
  "StrictHostKeyChecking=yes",
  "ControlMaster=no",
  "ClearAllForwardings=yes",
  "ForwardAgent=no",
  "ForwardX11=no",
  "PermitLocalCommand=no",
  "RemoteCommand=none",
  "RequestTTY=no",
  "LogLevel=ERROR",
  "ConnectTimeout=30",
  "ServerAliveInterval=10",
  "ServerAliveCountMax=3",
];

function argumentsOf({ config, destination }: SshOptions): string[] {
  return [...(config ? ["-F", config] : []), ...settings.flatMap((one) => ["-o", one]), "--", destination];
}

/** The command means the same to every login shell. The site's profile then puts Slurm on `PATH`, as for its user. */
export function spawnSsh(options: SshOptions): GuardedProcess {
  // A jump host's ssh does not inherit BatchMode.
  const env = { ...process.env, SSH_ASKPASS_REQUIRE: "never" };
  return spawnGuarded("ssh", [...argumentsOf(options), "exec bash -l -s"], { env, duplex: true, output: "pipe" });
}

const ofNetwork =
  /Connection (refused|timed out|reset|closed)|No route to host|Network is unreachable|Could not resolve|Broken pipe|not responding|_exchange_identification|banner exchange/;

/** For an ssh that has ended before the shell answered. Whatever is not plainly the network's may count against the account. */
export function isRefusal(words: string): boolean {
  return /Permission denied|Too many authentication|Host key/.test(words) || !ofNetwork.test(words);
}

function outputOf(program: string, args: string[]): Promise<string> {
  return new Promise((resolve) => execFile(program, args, { timeout: 10_000 }, (_, stdout) => resolve(stdout)));
}

/** Changes when the user has done what may mend a refused login. Finding that out is no attempt to log in. */
export async function credentialsMark(options: SshOptions): Promise<string> {
  const [resolved, agent] = await Promise.all([
    outputOf("ssh", ["-G", ...argumentsOf(options)]),
    outputOf("ssh-add", ["-L"]),
  ]);
  const named = resolved.matchAll(/^(?:identityfile|certificatefile|controlpath|userknownhostsfile) (.*)/gm);
  const paths = [...named].flatMap(([, value = ""]) => [
    value,
    `${value}.pub`,
    `${value}-cert.pub`,
    ...value.split(" "),
  ]);
  const times = paths.map((path) => ignoringErrors(() => statSync(resolvePath(".", path)).mtimeMs));
  return JSON.stringify([resolved, agent, times]);
}
