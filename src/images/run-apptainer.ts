import { dirname, join } from "node:path";
import { onAbort } from "../async/abort.ts";
import { makeFolder } from "../host/files.ts";
import { spawnGuarded } from "../host/guarded-process.ts";
import type { Login } from "./credentials.ts";

/** Where one pull runs. */
export interface PullEnvironment {
  apptainer: string;
  /** Private to the pull, and removed after it. */
  folder: string;
  signal: AbortSignal;
}

export interface Outcome {
  /** The end of it. It may hold the login: never show it. */
  stderr: string;
  /** Why Apptainer gave up, in one line that is fit to show. */
  cause: string;
}

/** Apptainer's cache of blobs within a workplace: an OCI image layout. */
export const layoutPath = "cache/blob";

const passedOn = /^(?:(?:https?|no)_proxy|(?:HTTPS?|NO)_PROXY|SSL_CERT_(?:FILE|DIR))$/;
const keptCharacters = 262_144;
const longestCause = 600;

/**
 * Each step of a pull has Apptainer give up once it has done what we need, so the exit code says nothing.
 * No process of it runs once this has settled, or once farlet has died.
 */
export async function runApptainer(
  { apptainer, folder, signal }: PullEnvironment,
  args: string[],
  login?: Login,
): Promise<Outcome> {
  const [home, tmp] = [join(folder, "home"), join(folder, "tmp")];
  for (const path of [home, tmp]) makeFolder(folder, path);
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => passedOn.test(name))),
    PATH: `${dirname(apptainer)}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin`,
    HOME: home,
    TMPDIR: tmp,
    APPTAINER_CACHEDIR: folder,
    // Apptainer finds the user's home without HOME, and with it the user's own logins.
    APPTAINER_CONFIGDIR: home,
    APPTAINER_AUTH_FILE: join(home, "no-logins.json"),
    ...(login && { APPTAINER_DOCKER_USERNAME: login.username, APPTAINER_DOCKER_PASSWORD: login.password }),
  };
  signal.throwIfAborted();
  const child = spawnGuarded(apptainer, ["--nocolor", ...args], { env, output: "pipe", cwd: folder });
  let stderr = "";
  child.stdout?.resume();
  child.stderr?.setEncoding("utf8").on("data", (text: string) => {
    stderr = (stderr + text).slice(-keptCharacters);
  });
  const unfollow = onAbort(signal, () => child.kill("SIGKILL"));
  const { how } = await child.ended;
  unfollow();
  signal.throwIfAborted();
  return { stderr, cause: causeOf(stderr, login) ?? `${apptainer} ended with ${how}` };
}

const fatal = /^FATAL(?::| +\[U=\d+,P=\d+\] *\S+) */m;
const preamble =
  /^(?:While performing build|While making image from oci registry|error fetching image to cache|conveyor failed to get|packer failed to pack|failed to get checksum for \S+): /;

/** Apptainer's last words, without their preamble. A registry's answer may repeat the login, which is blanked. */
export function causeOf(stderr: string, login?: Login): string | undefined {
  let said = stderr;
  if (login?.password) {
    const basic = Buffer.from(`${login.username}:${login.password}`).toString("base64");
    // A password of a few letters is no secret, and blanking those everywhere would garble the cause.
    for (const secret of [basic, login.password]) if (secret.length > 3) said = said.replaceAll(secret, "***");
  }
  const start = fatal.exec(said);
  if (!start) return undefined;
  let text = said.slice(start.index + start[0].length);
  while (preamble.test(text)) text = text.replace(preamble, "");
  return text
    .replaceAll(/[\s\p{Cc}]+/gu, " ")
    .trim()
    .slice(0, longestCause);
}
