import { mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { spawnGuarded } from "../../dev/guarded-process.ts";
import { onAbort } from "../../kube/abort.ts";
import type { Login } from "./credentials.ts";

/** Where one pull runs. */
export interface Workplace {
  apptainer: string;
  /** Private to the pull, and removed after it. */
  folder: string;
  signal: AbortSignal;
}

/** Apptainer's cache of blobs within a workplace: an OCI image layout. */
export const layoutPath = "cache/blob";

const passedOn = /^(?:(?:https?|no)_proxy|(?:HTTPS?|NO)_PROXY|SSL_CERT_(?:FILE|DIR))$/;
const keptCharacters = 65_536;
const longestCause = 600;

/**
 * Runs `apptainer build --sandbox`, and gives what it complained of, in one line. What it left on disk tells whether it
 * did its work. No process of it runs once this has settled, or once farlet has died.
 */
export async function build(
  { apptainer, folder, signal }: Workplace,
  source: string[],
  login?: Login,
): Promise<string> {
  const [home, tmp] = [join(folder, "home"), join(folder, "tmp")];
  await Promise.all([home, tmp].map((path) => mkdir(path, { recursive: true })));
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
  const args = ["--silent", "--nocolor", "build", "--sandbox", "--notest", ...source];
  const child = spawnGuarded(apptainer, args, { env, output: "pipe", cwd: folder });
  let said = "";
  child.stdout?.resume();
  child.stderr?.setEncoding("utf8").on("data", (text: string) => {
    if (said.length < keptCharacters) said += text;
  });
  const unfollow = onAbort(signal, () => child.kill("SIGKILL"));
  const { how } = await child.ended;
  unfollow();
  signal.throwIfAborted();
  return causeOf(said, login) || `apptainer ended with ${how}`;
}

/** One printable line without Apptainer's preamble. A registry's answer may repeat the login, which is blanked. */
export function causeOf(stderr: string, login?: Login): string {
  let text = stderr.slice(Math.max(0, stderr.search(/^FATAL:/m)));
  text = text.replace(
    /^FATAL:\s*(?:While performing build: )?(?:conveyor failed to get: |packer failed to pack: )?/,
    "",
  );
  if (login?.password) {
    const basic = Buffer.from(`${login.username}:${login.password}`).toString("base64");
    text = text.replaceAll(basic, "***").replaceAll(login.password, "***");
  }
  return text
    .replaceAll(/[\s\p{Cc}]+/gu, " ")
    .trim()
    .slice(0, longestCause);
}
