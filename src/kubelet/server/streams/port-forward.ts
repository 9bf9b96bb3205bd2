import type { Duplex } from "node:stream";
import { finished } from "node:stream/promises";
import { withDeadline } from "../../../async/time.ts";
import { messageOf } from "../../../data/errors.ts";
import { findRunningPod, unsupported, type Call } from "../call.ts";
import type { Forward, Upgrade } from "./session.ts";
import { transportOf } from "./transport.ts";

type Dial = (port: number, signal: AbortSignal) => Promise<Duplex>;

const dialDeadlineMs = 30_000;

export async function portForward(call: Call, upgrade: Upgrade): Promise<void> {
  const open = call.node.streams.portForward?.bind(call.node.streams);
  if (!open) throw unsupported(call, "port-forward");
  const { name, uid } = findRunningPod(call).metadata;
  // A session outlasts changes of the pod, but does not pass to another pod of the same name.
  const dial: Dial = async (port, signal) =>
    open(findRunningPod({ ...call, params: { ...call.params, uid } }), port, signal);
  const session = await transportOf(upgrade).openForward(upgrade, call.query, async (forward) => {
    const { port, data, error } = forward;
    let failure = "";
    try {
      await serve(forward, dial);
    } catch (cause) {
      failure = `error forwarding port ${port} to pod ${name}, uid ${uid}: ${messageOf(cause)}`;
    }
    error.close(failure);
    data.close();
  });
  if (call.stopping.aborted) session?.destroy();
  else call.stopping.addEventListener("abort", () => session?.destroy());
}

/** Throws only if the dial fails: any error that kubectl is told makes it close all of its ports. */
async function serve(forward: Forward, dial: Dial): Promise<void> {
  const { port, data } = forward;
  const controller = new AbortController();
  const { signal } = controller;
  const abort = (): void => controller.abort();
  data.closed.addEventListener("abort", abort);
  data.output.once("close", abort);
  try {
    const backend = await withDeadline(dialDeadlineMs, signal, async () => {
      const opened = await dial(port, signal);
      opened.on("error", () => {});
      if (signal.aborted) opened.destroy();
      else signal.addEventListener("abort", () => opened.destroy());
      return opened;
    });
    data.output.off("close", abort);
    await relay(forward, backend);
    if (backend.errored?.name === "PortForwardError") throw backend.errored;
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    abort();
  }
}

async function relay({ data, halfClose }: Forward, backend: Duplex): Promise<void> {
  const ignore = (): void => {};
  const uploaded = finished(backend, { readable: false }).catch(ignore);
  // Also when the backend fails, the caller gets what came before.
  void finished(backend, { writable: false })
    .catch(ignore)
    .then(() => {
      backend.unpipe(data.output);
      data.output.end();
    });
  // Input for a backend that has gone would hold up the other connections.
  backend.once("close", () => data.input.destroy());
  data.input.pipe(backend);
  backend.pipe(data.output, { end: false });
  await finished(data.output).catch(ignore);
  if (halfClose && backend.readableEnded) await uploaded;
}
