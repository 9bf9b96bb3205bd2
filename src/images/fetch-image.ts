import { childController } from "../async/abort.ts";
import { sleep } from "../async/time.ts";
import type { Login } from "./credentials.ts";
import { Layout, type Manifest } from "./layout.ts";
import { type Outcome, runApptainer, type PullEnvironment } from "./run-apptainer.ts";

/** One way to ask for an image. */
export interface Remote {
  /** `docker://registry/path`. */
  repository: string;
  allowsHttp: boolean;
  login: Login | undefined;
  /** How long the registry may send nothing. */
  silenceMs: number;
}

/**
 * Asks the registry for a reference's digest with one HEAD request, which rate limits do not count.
 * Gives undefined where only a download can tell, and throws where the registry has refused.
 */
export async function resolveDigest(
  workplace: PullEnvironment,
  remote: Remote,
  suffix: string,
): Promise<string | undefined> {
  // Apptainer has no command for this. `pull` logs the digest, and then gives up for want of its temporary folder.
  const command = ["--debug", "pull", "--tmpdir", "/dev/null/none"];
  const { stderr, cause } = await contact(workplace, remote, command, suffix);
  const hex = /GetDigest source image digest for \S+ is ([a-f0-9]{64})$/m.exec(stderr)?.[1];
  if (hex !== undefined) return `sha256:${hex}`;
  // This part of Apptainer cannot parse an IPv6 address, while the part that downloads can.
  if (stderr.includes("failed to get checksum") && !cause.startsWith("unable to parse")) throw new Error(cause);
  return undefined;
}

/** Downloads an image's blobs into the workplace's layout, and unpacks nothing. */
export async function fetchImage(workplace: PullEnvironment, remote: Remote, suffix: string): Promise<Manifest> {
  const { cause } = await contact(workplace, remote, ["--silent", "build", "--sandbox", "--notest"], suffix);
  const manifest = await new Layout(workplace.folder).findManifest();
  if (!manifest) throw new Error(cause);
  return manifest;
}

async function contact(
  workplace: PullEnvironment,
  remote: Remote,
  command: string[],
  suffix: string,
): Promise<Outcome> {
  const layout = new Layout(workplace.folder);
  await layout.reset();
  const controller = childController(workplace.signal);
  const args = [...command, ...(remote.allowsHttp ? ["--no-https"] : []), "unused", remote.repository + suffix];
  void abortOnSilence(layout, remote.silenceMs, controller);
  try {
    return await runApptainer({ ...workplace, signal: controller.signal }, args, remote.login);
  } finally {
    controller.abort();
  }
}

/** A registry that hangs must not hold a place in the queue for as long as a large image may. */
async function abortOnSilence(layout: Layout, silenceMs: number, controller: AbortController): Promise<void> {
  for (let before = 0; ;) {
    await sleep(silenceMs, controller.signal);
    if (controller.signal.aborted) return;
    const bytes = await layout.bytes().catch(() => before + 1);
    if (bytes === before) return controller.abort(new Error(`the registry sent nothing for ${silenceMs / 1000} s`));
    before = bytes;
  }
}
