import { CommanderError } from "commander";
import { sleep } from "../async/time.ts";
import { ConfigError } from "../config/error.ts";
import { messageOf } from "../data/errors.ts";
import { escapeControls } from "../telemetry/log-text.ts";
import { createProgram } from "./program.ts";
import { watchSignals } from "./signals.ts";

const failed = 1;
const misused = 2;
const stopDeadlineMs = 60_000;
const flushDeadlineMs = 2000;

const stop = new AbortController();
let exitCode = 0;
let reportFatal = (error: unknown): void => void process.stderr.write(`farlet: ${escapeControls(messageOf(error))}\n`);

function fail(error: unknown): void {
  if (stop.signal.aborted && error === stop.signal.reason) return;
  if (error instanceof CommanderError) {
    exitCode = error.exitCode === 0 ? 0 : misused;
  } else if (error instanceof ConfigError) {
    process.stderr.write(`${error.message.split("\n").map(escapeControls).join("\n")}\n`);
    exitCode = misused;
  } else if (exitCode === 0) {
    reportFatal(error);
    exitCode = failed;
  }
}

/** For a command whose work is not done if it is interrupted. */
function failEvenIfStopped(error: unknown): void {
  fail(stop.signal.aborted ? new Error("interrupted: what is done stays, and the next run goes on from here") : error);
}

/** A provider may have left a timer or a socket, so the process does not wait to run out of work. */
async function exit(): Promise<never> {
  const flushed = [process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write("", done)));
  await Promise.race([Promise.all(flushed), sleep(flushDeadlineMs)]);
  process.exit(exitCode);
}

// A reader that has gone, as `head` does, is no reason to take nodes down.
process.stdout.on("error", () => {});
process.stderr.on("error", () => {});

// Stopping in order lets `dev` end the programs that it started.
process.on("uncaughtException", (error) => {
  fail(error);
  stop.abort(error);
});
watchSignals(process, stop, (code) => process.exit(code));
stop.signal.addEventListener("abort", () => {
  setTimeout(() => {
    fail(new Error(`did not stop within ${stopDeadlineMs / 1000} s`));
    void exit();
  }, stopDeadlineMs);
});

// Each command is loaded when it is called, so that --help is instant.
void createProgram({
  async run({ logLevel, logFormat, ...options }) {
    const { createLogger } = await import("../telemetry/logger.ts");
    const log = createLogger({ level: logLevel, format: logFormat });
    reportFatal = (error) => {
      log.error({}, messageOf(error));
      if (error instanceof Error) log.debug({ stack: error.stack }, "where it failed");
    };
    const { runCommand } = await import("./run-command.ts");
    await runCommand(options, log, stop.signal);
  },
  async manifests(options) {
    const { manifests } = await import("./manifests/command.ts");
    process.stdout.write(await manifests(options));
  },
  async setup(options) {
    const { runSetup } = await import("./setup-command.ts");
    const ready = await runSetup(options, stop.signal).catch((error: unknown) => fail(error));
    if (!ready) exitCode ||= failed;
  },
  async doctor(options) {
    const { runDoctor } = await import("./doctor/command.ts");
    // A run that was interrupted has not passed either.
    const passed = await runDoctor(options, stop.signal).catch((error: unknown) => fail(error));
    if (!passed) exitCode ||= failed;
  },
  async status(options) {
    const { runStatus } = await import("./status/command.ts");
    await runStatus(options, stop.signal);
  },
  async usage(options) {
    const { runUsage } = await import("./usage/command.ts");
    await runUsage(options, stop.signal);
  },
  async base(options) {
    const { createLogger } = await import("../telemetry/logger.ts");
    const { runBase } = await import("./base-command.ts");
    await runBase(options, createLogger(), stop.signal);
  },
  async gateway(options) {
    const { createLogger } = await import("../telemetry/logger.ts");
    const { gatewayCommand } = await import("./gateway-command.ts");
    await gatewayCommand(options, createLogger(), stop.signal);
  },
  async relay({ address }) {
    const { createLogger } = await import("../telemetry/logger.ts");
    const { relayCommand } = await import("./gateway-command.ts");
    await relayCommand(address, createLogger(), stop.signal);
  },
  async rollout(verb, name, options) {
    const { runRollout } = await import("./rollout/command.ts");
    await runRollout(verb, name, options, stop.signal);
  },
  async peer(options) {
    const { runPeer } = await import("./peer/peer.ts");
    await runPeer(options, stop.signal).catch(failEvenIfStopped);
  },
  async unpeer(node, options) {
    const { runUnpeer } = await import("./peer/unpeer.ts");
    await runUnpeer(node, options, stop.signal).catch(failEvenIfStopped);
  },
  async moveClaim(claim, options) {
    const { runMoveClaim } = await import("./move-claim/command.ts");
    await runMoveClaim(claim, options, stop.signal);
  },
  async dev(options) {
    const { runDev } = await import("./dev-command.ts");
    const code = await runDev(options, stop.signal);
    exitCode ||= code;
  },
})
  .parseAsync()
  .catch(fail)
  .then(exit);
