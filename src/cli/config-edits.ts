import { statSync, unwatchFile, watchFile } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { Changes } from "../async/changes.ts";
import { sleep } from "../async/time.ts";
import { type Config, isPeered } from "../config/config.ts";
import { ignoringErrors, messageOf } from "../data/errors.ts";
import type { Logger } from "../telemetry/log.ts";
import { loadConfig } from "./load-config.ts";

/** Looking, unlike inotify, also sees a mounted ConfigMap's new link and another host's write on NFS. */
const lookEveryMs = 1000;

function fixedPartOf({ input, providers }: Config): object {
  return { ...input, providers: providers.filter((entry) => !isPeered(entry)) };
}

/** The configuration as it is now, and after each change. One that cannot be used is passed over. */
export async function* configEdits(
  file: string,
  running: Config,
  log: Logger,
  signal: AbortSignal,
): AsyncGenerator<Config> {
  // A pipe can be read only once.
  if (!ignoringErrors(() => statSync(file).isFile())) return;
  const changes = new Changes();
  let isDue = true;
  const changed = (): void => ((isDue = true), changes.notify());
  watchFile(file, { interval: lookEveryMs, persistent: false }, changed);
  try {
    // The first look is for an edit since `running` was read, and need not hold up the start.
    await sleep(lookEveryMs, signal);
    while (!signal.aborted) {
      isDue = false;
      const config = await loadConfig(file).catch((error: unknown) =>
        log.warn(
          { error: messageOf(error) },
          "cannot use the changed configuration; the peered entries stay as they are",
        ),
      );
      if (config && !isDeepStrictEqual(fixedPartOf(config), fixedPartOf(running)))
        log.warn({}, "the configuration has changed in more than its peered entries; restart farlet for the rest");
      if (config) yield config;
      await changes.until(() => isDue, Infinity, signal);
    }
  } finally {
    unwatchFile(file, changed);
  }
}
