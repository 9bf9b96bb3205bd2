import { childController } from "../async/abort.ts";
import { longestTimerMs, sleep } from "../async/time.ts";
import type { Config } from "../config/config.ts";
import { messageOf } from "../data/errors.ts";
import type { Logger } from "../telemetry/log.ts";
import { devBaseNode, type DevBase } from "./base.ts";
import type { ControlPlane } from "./control-plane/start.ts";
import { runExampleModule } from "./example-module.ts";
import { runExampleService } from "./example-service.ts";
import { hello, runExample } from "./example.ts";
import type { RunningExtra } from "./extra.ts";
import { kubectlLines, moduleLines, rolloutLines } from "./hints.ts";
import type { ProgressDisplay } from "./progress-display.ts";
import { startNodes, type RunningNodes } from "./running-nodes.ts";
import { waitFor } from "./wait.ts";

export interface Session {
  plane: ControlPlane;
  extras: RunningExtra[];
  base?: DevBase;
  config: Config;
  withExample: boolean;
  /** Said once the nodes are Ready. */
  notes: string[];
  /** With which the example of a Service runs, if it can. */
  image?: string;
  once: boolean;
  display: ProgressDisplay;
  log: Logger;
}

/** Runs the nodes on the control plane until the signal aborts, or something fails, and then ends every pod. */
export async function runSession(session: Session, signal: AbortSignal): Promise<void> {
  const { plane, config, display, log } = session;
  display.progress("Starting the nodes", "step");
  let isIntroduced = false;
  const nodes = await startNodes(
    plane,
    config,
    withoutNotReady(log, () => !isIntroduced),
  );

  const over = childController(signal);
  const end = (reason: unknown): void => over.abort(reason);
  for (const { failure } of [plane, nodes, ...session.extras]) void failure.then(end);
  const base = nodes.registered.then(() => session.base?.start());
  base.catch(end);

  try {
    await introduce(session, nodes, over.signal);
    isIntroduced = true;
    if (session.once) return;
    while (!over.signal.aborted) await sleep(longestTimerMs, over.signal);
    over.signal.throwIfAborted();
  } finally {
    display.progress("Stopping", "step");
    // The base only after the nodes, since its goodbye would delete the Node that its pods are bound to.
    await nodes.stop(() =>
      base.then(
        (started) => started?.stop(),
        () => {},
      ),
    );
  }
}

/** A node may be not Ready at first, as before its first offer. If that lasts, `introduce` tells the reason. */
function withoutNotReady(log: Logger, isStarting: () => boolean): Logger {
  return {
    debug: (fields, message) => log.debug(fields, message),
    info: (fields, message) => log.info(fields, message),
    warn: (fields, message) => log[isStarting() && message === "node is not ready" ? "debug" : "warn"](fields, message),
    error: (fields, message) => log.error(fields, message),
    child: (fields) => withoutNotReady(log.child(fields), isStarting),
  };
}

/** Shows that the nodes work, and how to use them. Only under `--once` does a failure of that end the session. */
async function introduce(
  { plane, extras, base, withExample, notes, image, once, display }: Session,
  { client, judge }: RunningNodes,
  signal: AbortSignal,
): Promise<void> {
  let failure = "the nodes are not Ready";
  try {
    display.say(await waitFor(once || withExample ? 60_000 : 10_000, signal, () => judge(signal, base && devBaseNode)));
    for (const note of notes) display.say(note);
    if (withExample) {
      failure = "the example failed";
      display.progress("Running the example pods", "step");
      const outputs = [
        runExample(hello, client, plane, signal),
        ...(base ? [runExampleModule(client, base.url, signal)] : []),
        ...(image ? [runExampleService(image, client, plane, signal)] : []),
        ...extras.flatMap(({ example }) => (example ? [runExample(example, client, plane, signal)] : [])),
      ];
      const output = (await Promise.all(outputs)).join("");
      display.say(`\n${indent(output.trimEnd().split("\n"))}\n`);
    }
  } catch (error) {
    signal.throwIfAborted();
    if (once) throw new Error(`${failure}: ${messageOf(error)}`, { cause: error });
    display.say(`Staying up, though ${failure}: ${messageOf(error)}`);
  }
  if (once) return;
  const hints = [
    {
      heading: `The cluster is up at ${plane.server}. In another terminal, try:`,
      lines: kubectlLines(plane, withExample, process.env),
    },
    ...(base
      ? [
          { heading: "And to swap a module in the running Node.js base:", lines: moduleLines(base.url) },
          { heading: "And to roll a CollaSet's module in place, under load:", lines: rolloutLines(base.url) },
        ]
      : []),
    ...extras.map((extra) => extra.hints),
  ];
  display.say(`${hints.map(({ heading, lines }) => `${heading}\n\n${indent(lines)}\n\n`).join("")}Ctrl-C stops it.`);
}

function indent(lines: string[]): string {
  return lines.map((line) => `  ${line}`).join("\n");
}
