import { childController } from "../async/abort.ts";
import { withDeadline } from "../async/time.ts";
import { type Config, isFar } from "../config/config.ts";
import { startSite } from "../site/site-process.ts";
import { sshOf } from "../site/ssh/options.ts";
import { type Logger, silentLogger } from "../telemetry/log.ts";
import type { Progress } from "./progress.ts";

/** Logs in at each site and brings farlet's programs there, which may take minutes. Throws if that fails. */
export async function reachSites(
  { providers, baseDir }: Config,
  progress: Progress,
  signal: AbortSignal,
): Promise<void> {
  const log: Logger = {
    ...silentLogger,
    info: ({ part, bytes }) => progress(`sending ${String(part)}, ${Math.ceil(Number(bytes) / 1e6)} MB`, "detail"),
  };
  for (const { options } of providers.filter(isFar)) {
    const [ssh, visit] = [sshOf(options, baseDir), childController(signal)];
    progress(`Logging in at ${ssh?.destination}, and sending the programs that it lacks`, "step");
    const site = startSite({ subject: "the site", log, signal: visit.signal, ssh });
    await withDeadline(Infinity, signal, site.account).finally(() => visit.abort());
  }
}
