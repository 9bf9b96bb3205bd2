import type { Writable } from "node:stream";
import { finished } from "node:stream/promises";
import { messageOf } from "../../../data/errors.ts";
import type { Pod } from "../../../kube/api/types.ts";
import type { Streams } from "../../../sdk/provider.ts";
import { findContainer, findRunningPod, unsupported, type Call } from "../call.ts";
import { HttpError } from "../http-error.ts";
import type { Outcome } from "./outcome.ts";
import type { ChannelName, Upgrade } from "./session.ts";
import { terminalSizes } from "./terminal-sizes.ts";
import { transportOf } from "./transport.ts";

type Backend = (pod: Pod, container: string, streams: Streams) => Promise<number>;

export async function exec(call: Call, upgrade: Upgrade): Promise<void> {
  const run = call.node.streams.exec?.bind(call.node.streams);
  const command = call.query.getAll("command");
  if (!run) throw unsupported(call, "exec");
  if (command.length === 0) throw new HttpError(400, "you must specify a command");
  await serve(call, upgrade, (pod, container, streams) => run(pod, container, command, streams));
}

export async function attach(call: Call, upgrade: Upgrade): Promise<void> {
  const run = call.node.streams.attach?.bind(call.node.streams);
  if (!run) throw unsupported(call, "attach");
  await serve(call, upgrade, async (pod, container, streams) => {
    await run(pod, container, streams);
    return 0;
  });
}

async function serve(call: Call, upgrade: Upgrade, backend: Backend): Promise<void> {
  const wanted = wantedChannels(call.query);
  const pod = findRunningPod(call);
  const { name, status } = findContainer(call, pod);
  if (status?.state?.waiting || status?.state?.terminated) {
    throw new HttpError(400, `container not found ("${name}"), since it is not running`);
  }
  const session = await transportOf(upgrade).openCommand(upgrade, wanted);
  if (!session) return;

  const controller = new AbortController();
  const end = (outcome: Outcome): void => {
    if (controller.signal.aborted) return;
    session.finish(outcome);
    controller.abort();
  };
  // Neither waits for the backend, which may answer an abort with any exit code.
  for (const signal of [call.stopping, session.gone]) {
    const fail = (): void => end({ failure: messageOf(signal.reason) });
    if (signal.aborted) return fail();
    signal.addEventListener("abort", fail);
  }

  const { stdin, stdout, stderr, resize } = session.channels;
  const streams: Streams = {
    stdin: stdin?.input,
    stdout: stdout?.output,
    stderr: stderr?.output,
    terminal: wanted.includes("resize") ? terminalSizes(resize?.input) : undefined,
    signal: controller.signal,
  };
  let outcome: Outcome;
  try {
    outcome = { exitCode: await backend(pod, name, streams) };
  } catch (error) {
    outcome = { failure: messageOf(error) };
  }
  // A caller may read nothing until its input has been taken.
  stdin?.input.destroy();
  const flushed = await Promise.all([streams.stdout, streams.stderr].map(flush));
  end("exitCode" in outcome && flushed.includes(false) ? { failure: "the output was cut short" } : outcome);
}

function wantedChannels(query: URLSearchParams): ChannelName[] {
  const asked = (name: string): boolean => query.get(name) === "1";
  const wanted: ChannelName[] = [];
  if (asked("input")) wanted.push("stdin");
  if (asked("output")) wanted.push("stdout");
  if (asked("error") && !asked("tty")) wanted.push("stderr");
  if (wanted.length === 0) throw new HttpError(400, "you must specify at least 1 of stdin, stdout, stderr");
  return asked("tty") ? [...wanted, "resize"] : wanted;
}

/** Tells whether all that was written has gone out. */
async function flush(output: Writable | undefined): Promise<boolean> {
  if (!output) return true;
  if (!output.writableEnded) output.end();
  await finished(output).catch(() => {});
  return output.writableFinished;
}
