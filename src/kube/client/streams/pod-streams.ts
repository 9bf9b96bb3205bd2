/** exec, attach and port-forward, as a client of an API server. */

import { Duplex, type Readable, type Writable } from "node:stream";
import { finished } from "node:stream/promises";
import { parseJson } from "../../../data/parse-json.ts";
import { pods, type ObjectRef } from "../../api/resources.ts";
import type { Status } from "../../api/types.ts";
import type { KubeClient } from "../client.ts";
import type { Channel } from "./channel.ts";
import { SpdyClient } from "./spdy/client.ts";

/** A stream that the caller did not ask for is undefined. Honour back-pressure; farlet ends the outputs. */
export interface Streams {
  stdin: Readable | undefined;
  stdout: Writable | undefined;
  stderr: Writable | undefined;
  /** Set when the caller asks for a terminal: its size, each time that it changes. There is no `stderr` then. */
  terminal: AsyncIterable<TerminalSize> | undefined;
  signal: AbortSignal;
}

export interface TerminalSize {
  width: number;
  height: number;
}

const maxErrorBytes = 64 * 1024;

async function errorText({ input }: Channel): Promise<string> {
  let text = "";
  for await (const chunk of input as AsyncIterable<Buffer>) text = (text + chunk.toString()).slice(0, maxErrorBytes);
  return text;
}

/** A connection that ends without a whole Status is a failure, whatever was written before. */
function exitCodeIn(text: string): number {
  const status = parseJson(text) as Status | null | undefined;
  const code = status?.details?.causes?.find(({ reason }) => reason === "ExitCode")?.message;
  if (status?.status === "Success" || code !== undefined) return Number(code ?? 0);
  throw new Error(status?.message ?? "the connection to the remote cluster was lost");
}

/** Runs a command, or without one attaches. Resolves to the exit code once all output is written. */
export async function runCommand(
  client: KubeClient,
  pod: ObjectRef,
  target: { container: string; command?: string[] },
  { stdin, stdout, stderr, terminal, signal }: Streams,
): Promise<number> {
  const asked = { stdin, stdout, stderr, tty: terminal };
  const parameters = {
    ...target,
    ...Object.fromEntries(Object.entries(asked).map(([name, stream]) => [name, stream && "true"])),
  };
  const subresource = target.command ? "exec" : "attach";
  const spdy = new SpdyClient(
    await client.connect(pods, pod, { subresource, parameters, protocol: "v4.channel.k8s.io", signal }),
  );
  try {
    const open = async (streamtype: string, isAsked: unknown): Promise<Channel | undefined> =>
      isAsked ? spdy.open({ streamtype }) : undefined;
    const [error, input, output, errors, resize] = await Promise.all([
      spdy.open({ streamtype: "error" }),
      open("stdin", stdin),
      open("stdout", stdout),
      open("stderr", stderr),
      open("resize", terminal),
    ]);
    if (input) stdin?.pipe(input.output);
    void (async (): Promise<void> => {
      for await (const { width, height } of terminal ?? [])
        resize?.output.write(`${JSON.stringify({ Width: width, Height: height })}\n`);
    })().catch(() => {});
    const copy = async (from: Channel | undefined, to: Writable | undefined): Promise<void> => {
      if (!from || !to) return;
      from.input.pipe(to, { end: false });
      await finished(from.input, { signal });
    };
    const [outcome] = await Promise.all([errorText(error), copy(output, stdout), copy(errors, stderr)]);
    return exitCodeIn(outcome);
  } finally {
    spdy.destroy();
  }
}

/** One connection to a port of the pod. It fails with the kubelet's words, which may come after it has opened. */
export async function forwardPort(
  client: KubeClient,
  pod: ObjectRef,
  port: number,
  signal: AbortSignal,
): Promise<Duplex> {
  const options = { subresource: "portforward", parameters: {}, protocol: "portforward.k8s.io", signal };
  const spdy = new SpdyClient(await client.connect(pods, pod, options));
  const open = (streamtype: string): Promise<Channel> => spdy.open({ streamtype, port: `${port}`, requestid: "0" });
  const [error, data] = await Promise.all([open("error"), open("data")]);
  error.output.end();
  const failure = errorText(error).catch(() => "");
  let hasAnswered = false;
  const connection: Duplex = new Duplex({
    read: () => void data.input.resume(),
    write: (chunk: Buffer, _encoding, done) => void data.output.write(chunk, () => done()),
    final: (done) => void data.output.end(() => done()),
    destroy(cause, done): void {
      spdy.destroy();
      done(cause);
    },
  });
  data.input.on("data", (chunk: Buffer) => {
    hasAnswered = true;
    if (!connection.push(chunk)) data.input.pause();
  });
  // A port that refuses looks like one that has nothing to say, until the error stream has spoken.
  data.input.once("end", () => {
    if (hasAnswered) connection.push(null);
    else void failure.then((text) => (text ? connection.destroy(new PortForwardError(text)) : connection.push(null)));
  });
  return connection;
}

/** The connection never reached the pod. */
export class PortForwardError extends Error {
  override readonly name = "PortForwardError";
}
