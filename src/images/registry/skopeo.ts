import { open, readdir, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { childController } from "../../async/abort.ts";
import { sleep } from "../../async/time.ts";
import { parseJson } from "../../data/parse-json.ts";
import { ProgramError, runToEnd, systemPath } from "../../host/run-to-end.ts";
import type { Login } from "../credentials.ts";

/** One way to ask for an image. */
export interface Remote {
  /** The program's path. */
  skopeo: string;
  /** Private to the pull, and removed after it. */
  folder: string;
  signal: AbortSignal;
  registry: string;
  path: string;
  allowsHttp: boolean;
  login: Login | undefined;
  /** How long the registry may send nothing. */
  silenceMs: number;
}

const passedOn = /^(?:(?:https?|no)_proxy|(?:HTTPS?|NO)_PROXY|SSL_CERT_(?:FILE|DIR))$/;
const longestCause = 600;

function basic({ username, password }: Login): string {
  return Buffer.from(`${username}:${password}`).toString("base64");
}

/** skopeo's last words, without their preamble. A registry's answer may repeat the login, which is blanked. */
export function causeOf(stderr: string, login?: Login): string | undefined {
  const quoted = /level=fatal msg=(".*")$/m.exec(stderr)?.[1];
  if (quoted === undefined) return undefined;
  let text = (parseJson(quoted) as string | undefined) ?? quoted;
  // A password of a few letters is no secret, and blanking those everywhere would garble the cause.
  for (const secret of login?.password ? [basic(login), login.password] : [])
    if (secret.length > 3) text = text.replaceAll(secret, "***");
  return text
    .replace(/^(?:Error parsing image name|initializing source|Error retrieving manifest for image) ?\S*: /, "")
    .replaceAll(/[\s\p{Cc}]+/gu, " ")
    .trim()
    .slice(0, longestCause);
}

/** Unfinished blobs included. */
async function bytesIn(folder: string): Promise<number> {
  const names = await readdir(folder, { recursive: true });
  return (await Promise.all(names.map((name) => stat(join(folder, name))))).reduce((sum, { size }) => sum + size, 0);
}

/** A registry that hangs must not hold a place in the queue for as long as a large image may. */
async function abortOnSilence({ folder, silenceMs }: Remote, controller: AbortController): Promise<void> {
  for (let before = -1; !controller.signal.aborted; await sleep(silenceMs, controller.signal)) {
    const bytes = await bytesIn(folder).catch(() => before + 1);
    if (bytes === before) controller.abort(new Error(`the registry sent nothing for ${silenceMs / 1000} s`));
    before = bytes;
  }
}

/** The login is in a file without a name, so neither a command line nor a crash shows it. */
async function skopeo(remote: Remote, command: string, args: string[]): Promise<Buffer> {
  const { folder, registry, login } = remote;
  const file = await open(join(folder, "login"), "wx", 0o600);
  const controller = childController(remote.signal);
  try {
    await rm(join(folder, "login"));
    await file.writeFile(JSON.stringify({ auths: login ? { [registry]: { auth: basic(login) } } : {} }));
    const env = {
      ...Object.fromEntries(Object.entries(process.env).filter(([name]) => passedOn.test(name))),
      PATH: systemPath,
      HOME: folder,
      // The host's own mirrors and credential helpers are not a pod's.
      CONTAINERS_REGISTRIES_CONF: "/dev/null",
    };
    const global = [remote.skopeo, "--insecure-policy", "--tmpdir", folder];
    void abortOnSilence(remote, controller);
    const argv = [...global, command, "--authfile", `/proc/${process.pid}/fd/${file.fd}`, ...args];
    return await runToEnd(argv, { env, cwd: folder, signal: controller.signal });
  } catch (error) {
    if (!(error instanceof ProgramError)) throw error;
    throw new Error(causeOf(error.stderr, login) ?? error.message, { cause: error });
  } finally {
    controller.abort();
    await file.close();
  }
}

function source({ registry, path }: Remote, suffix: string): string {
  return `docker://${registry}/${path}${suffix}`;
}

/** A manifest, or an index of them, as the registry has it. */
export function fetchManifest(remote: Remote, suffix: string): Promise<Buffer> {
  return skopeo(remote, "inspect", ["--raw", `--tls-verify=${!remote.allowsHttp}`, source(remote, suffix)]);
}

/** `target` is relative to the pull's folder. skopeo checks each blob against its digest. */
export async function copyImage(remote: Remote, digest: string, target: string[]): Promise<void> {
  const flags = ["--quiet", "--remove-signatures", `--src-tls-verify=${!remote.allowsHttp}`];
  await skopeo(remote, "copy", [...flags, source(remote, `@${digest}`), ...target]);
}
