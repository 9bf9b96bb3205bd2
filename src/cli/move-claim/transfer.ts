/** The copy and its proof, as commands in the move's pods. */

import { PassThrough, type Readable, Writable } from "node:stream";
import { childController } from "../../async/abort.ts";
import { runCommand } from "../../kube/client/streams/pod-streams.ts";
import { container, mountPath } from "./helpers.ts";
import type { Session } from "./session.ts";

const tar = `tar --directory=${mountPath} --numeric-owner --warning=no-file-ignored --warning=no-timestamp`;
/** A security label is the node's to give, and not the data's. */
const attributes =
  "--xattrs --xattrs-include='user.*' --xattrs-include=security.capability --xattrs-include='system.posix_acl_*'";

// This format leaves out what file systems differ in: holes, fractions of a second and the order of attributes.
const digest = (flags: string): string =>
  `{ ${tar} --create --file=- --format=gnu --sort=name ${flags} . || echo 'tar has failed' >&2; } | sha256sum`;
const unpack = (flags: string): string =>
  `${tar} --extract --file=- ${flags} --same-permissions --delay-directory-restore ${attributes} && sync -f ${mountPath}`;

const scripts = {
  probe: `tar --version 2>&1 | grep -q 'GNU tar' && sha256sum </dev/null || echo 'its image lacks GNU tar or sha256sum' >&2`,
  pack: `${tar} --create --file=- --format=posix --sparse ${attributes} .`,
  // A new file system has an empty lost+found. Anything else there is somebody's data.
  prepare: `cd ${mountPath} && { rmdir lost+found 2>/dev/null; [ -z "$(ls -A)" ] || echo 'the new volume is not empty' >&2; }`,
};

const mostText = 2000;

function collector(): { stream: Writable; text(): string } {
  let text = "";
  const write = (chunk: Buffer, _: unknown, done: () => void): void => {
    if (text.length < mostText) text += chunk.toString();
    done();
  };
  return { stream: new Writable({ write }), text: () => text.slice(0, mostText).trim() };
}

/** Any complaint is a failure: tar only warns of an attribute that it cannot set, or of a file that has changed. */
async function run(
  { client, ref, signal }: Session,
  pod: string,
  script: string,
  { stdin, stdout }: { stdin?: Readable; stdout?: Writable } = {},
): Promise<string> {
  const [output, errors] = [collector(), collector()];
  const streams = { stdin, stdout: stdout ?? output.stream, stderr: errors.stream, terminal: undefined, signal };
  const command = ["sh", "-c", `export LC_ALL=C; ${script}`];
  const code = await runCommand(client, { ...ref, name: pod }, { container, command }, streams);
  if (code !== 0 || errors.text()) throw new Error(`in the pod ${pod}: ${errors.text() || `exit code ${code}`}`);
  return output.text();
}

/** Streams one volume into the other, through this process. Gives the number of bytes. */
export async function copyFiles(session: Session, from: string, to: string, keepsOwners: boolean): Promise<number> {
  await Promise.all([from, to].map((pod) => run(session, pod, scripts.probe)));
  await run(session, to, scripts.prepare);
  const both = childController(session.signal);
  const own = { ...session, signal: both.signal };
  let bytes = 0;
  const archive = new PassThrough({
    transform(chunk: Buffer, _, done): void {
      bytes += chunk.length;
      done(null, chunk);
    },
  });
  const progress = setInterval(() => session.say(`${Math.round(bytes / 2 ** 20)} MiB so far`), 30_000);
  try {
    await Promise.all([
      run(own, from, scripts.pack, { stdout: archive }).then(() => archive.end()),
      // tar stops at the archive's last block, and the padding must not hold the other up.
      run(own, to, unpack(keepsOwners ? "--same-owner" : "--no-same-owner"), { stdin: archive }).then(() =>
        archive.unpipe().resume(),
      ),
    ]);
    return bytes;
  } finally {
    clearInterval(progress);
    both.abort();
  }
}

/** Of every name, type, content, owner, mode, link and time of change. */
export async function digestOf(session: Session, pod: string, withOwners: boolean): Promise<string> {
  const sum = /^[\da-f]{64}\b/.exec(await run(session, pod, digest(withOwners ? "" : "--owner=0 --group=0")))?.[0];
  if (!sum) throw new Error(`the pod ${pod} gave no checksum`);
  return sum;
}

export async function isEmpty(session: Session, pod: string): Promise<boolean> {
  return (await run(session, pod, `ls -A ${mountPath} | grep -vx 'lost+found' | wc -l`)) === "0";
}
