import { builtInControllers, builtInProviders } from "./app/built-in.ts";
import { run, type Running } from "./app/run.ts";
import { resolveConfig } from "./config/resolve.ts";
import type { ConfigInput } from "./config/schema.ts";
import { collaSetWith } from "./controllers/collaset/controller.ts";
import type { Updaters } from "./controllers/collaset/update/in-place-updater.ts";
import { messageOf } from "./data/errors.ts";
import { modulesWith } from "./providers/modules/provider.ts";
import type { InstanceLookup, Provider, Tunnel } from "./sdk/provider.ts";
import type { Logger } from "./telemetry/log.ts";
import { createLogger } from "./telemetry/logger.ts";

// Each name here is a promise, which docs/reference/library.md shows. So none comes by `export *`.
export { ConfigError } from "./config/error.ts";
export type { InPlaceUpdater, PodChange } from "./controllers/collaset/update/in-place-updater.ts";
export { standardInPlace } from "./controllers/collaset/update/standard.ts";
export { CidrAllocator } from "./controllers/pod-cidr/allocator.ts";
export { ApiError, isConflict, isNotFound, NetworkError } from "./kube/api/errors.ts";
export type { Resource } from "./kube/api/resources.ts";
export { RateLimitedTimedQueue } from "./kube/runtime/timed-queue.ts";
export {
  defineProvider,
  environmentRights,
  featuresBut,
  PodRefusedError,
  PodTotals,
  recordedFacts,
  selectLogLines,
  volumeRights,
  WaitingError,
} from "./sdk/provider.ts";
export type {
  Check,
  CheckContext,
  Finding,
  InstanceState,
  LogOptions,
  NodeDescription,
  PodStreams,
  ResourceList,
  Streams,
  TerminalSize,
} from "./sdk/provider.ts";
export type { ConfigInput, InstanceLookup, Logger, Provider, Running, Tunnel };

export interface Extensions {
  /** Providers that the configuration can name by their `type`, ahead of the built-in ones. */
  providers?: readonly Provider[];
  /** Further ways for the provider `modules` to talk to bases. */
  tunnels?: readonly Tunnel[];
  /** Ways for the controller `collaSet` to change a running pod. */
  updaters?: Updaters;
  /** Tell the node controller what has become of any node, as a cloud would. They are asked in order, before its provider. */
  instances?: readonly InstanceLookup[];
  /** Replaces the log on standard error. A pino logger fits. */
  log?: Logger;
}

/** Runs farlet in this process. `config` has the keys of the configuration file, with paths relative to the current folder. */
export function start(
  config: ConfigInput,
  { providers = [], tunnels = [], updaters = {}, instances = [], log = createLogger({}) }: Extensions = {},
): Running {
  const collaSet = collaSetWith(updaters);
  const running = run(
    resolveConfig(config, {
      baseDir: process.cwd(),
      providers: [...builtInProviders, modulesWith(tunnels), ...providers],
      controllers: builtInControllers.map((one) => (one.name === collaSet.name ? collaSet : one)),
    }),
    log,
    { lookups: instances },
  );
  // A caller that awaits nothing must still hear why its nodes have gone.
  running.done.catch((error: unknown) => log.error({}, messageOf(error)));
  return running;
}
