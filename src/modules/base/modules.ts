import type { IncomingMessage, ServerResponse } from "node:http";
import { messageOf } from "../../data/errors.ts";
import type { BizInfo, BizRef, InstallRequest, OperationData, Reply, RunEnd } from "../protocol/wire.ts";
import { isUnder } from "./forward.ts";
import { ModuleLog } from "./module-log.ts";
import { Module, pathOf, type ModuleHost } from "./module.ts";
import { StartError } from "./thread.ts";

type Outcome = Reply<OperationData>;

interface Operation extends BizRef {
  /** A swap concerns every version of its name. */
  isSwap: boolean;
}

const mostModules = 256;
/** Of names that have no module now. */
const mostIdleLogs = 32;

function failure(code: OperationData["code"], message: string, end?: RunEnd): Outcome {
  return { code: "FAILED", message, data: { code, message, end } };
}

type LogName = Pick<InstallRequest, "namespace" | "bizName">;

function logKey({ namespace, bizName }: LogName): string {
  return JSON.stringify([namespace, bizName]);
}

/** Why a module cannot have its path beside another. The longest path wins, so one within another's takes its requests. */
function pathConflict(request: InstallRequest, { request: other, path: taken }: Module): string | undefined {
  const path = pathOf(request);
  if (other.bizName === request.bizName) return undefined;
  if (other.namespace === request.namespace)
    return taken === path ? `the path ${path} belongs to the module ${other.bizName}` : undefined;
  const overlaps = isUnder(taken, path) || isUnder(path, taken);
  return overlaps ? `the path ${path} overlaps ${taken}, which belongs to a module of another namespace` : undefined;
}

/** The modules of a base: their commands, their logs and their paths. */
export class Modules {
  readonly #host: ModuleHost;
  /** The newest comes first. */
  #modules: Module[] = [];
  readonly #logs = new Map<string, ModuleLog>();
  readonly #operations = new Map<Operation, Promise<Outcome>>();

  constructor(host: ModuleHost) {
    this.#host = host;
  }

  list(): BizInfo[] {
    return this.#modules.map((module) => module.info).toReversed();
  }

  logOf(name: LogName): ModuleLog {
    const key = logKey(name);
    const log = this.#logs.get(key) ?? new ModuleLog();
    this.#logs.delete(key);
    this.#logs.set(key, log);
    const used = new Set(this.#modules.map(({ request }) => logKey(request)));
    const idle = [...this.#logs.keys()].filter((other) => !used.has(other));
    for (const other of idle.slice(0, -mostIdleLogs)) this.#logs.delete(other);
    return log;
  }

  install(request: InstallRequest): Promise<Outcome> {
    const { bizName, bizVersion } = request;
    const isSwap = request.installStrategy === "swap";
    return this.#exclusively({ bizName, bizVersion, isSwap }, async () => {
      if (this.#find(request)) return failure("REPEAT_BIZ", `${bizName}:${bizVersion} is already installed`);
      if (this.#modules.length >= mostModules) return failure("FAILED", `the base is full: ${mostModules} modules`);
      const [conflict] = this.#modules.flatMap((other) => pathConflict(request, other) ?? []);
      if (conflict) return failure("FAILED", conflict);

      const replaced = isSwap ? this.#named(bizName) : [];
      const module = new Module(request, this.logOf(request), this.#host);
      this.#modules.unshift(module);
      try {
        await module.install();
      } catch (error) {
        await this.#remove(module);
        this.#host.log.warn({ module: bizName, version: bizVersion, error }, "cannot install a module");
        return failure("FAILED", messageOf(error), error instanceof StartError ? error.end : undefined);
      }
      this.#host.log.info({ module: bizName, version: bizVersion, path: module.path }, "installed a module");
      // One that has yet to pass its probes leaves the others serving, and farlet removes them when it has.
      if (module.isReady) await Promise.all(replaced.map((old) => this.#remove(old)));
      return { code: "SUCCESS", data: { code: "SUCCESS", bizInfos: [module.info] } };
    });
  }

  uninstall(ref: BizRef): Promise<Outcome> {
    return this.#exclusively({ ...ref, isSwap: false }, async () => {
      const module = this.#find(ref);
      if (!module) return failure("NOT_FOUND_BIZ", `${ref.bizName}:${ref.bizVersion} is not installed`);
      await this.#remove(module);
      this.#host.log.info({ module: ref.bizName, version: ref.bizVersion }, "uninstalled a module");
      return { code: "SUCCESS", data: { code: "SUCCESS" } };
    });
  }

  /** The longest path wins, and there the newest version that is ready, or else the newest that runs. */
  serve(request: IncomingMessage, response: ServerResponse): void {
    const matches = this.#modules.filter(({ path }) => isUnder(path, request.url ?? ""));
    const longest = Math.max(...matches.map(({ path }) => path.length));
    const running = matches.filter((module) => module.path.length === longest && module.thread);
    const thread = (running.find(({ isReady }) => isReady) ?? running[0])?.thread;
    if (thread) thread.serve(request, response);
    else if (matches.length > 0) response.writeHead(503).end("the module is not running\n");
    else response.writeHead(404).end("no module has this path\n");
  }

  /** Call it after the host's signal has aborted, which ends the installs under way. */
  async close(): Promise<void> {
    const busy = new Set([...this.#operations.keys()].map(({ bizName }) => bizName));
    const idle = this.#modules.filter(({ request }) => !busy.has(request.bizName));
    await Promise.all([...this.#operations.values(), ...idle.map((module) => this.#remove(module))]);
    await Promise.all(this.#modules.map((module) => this.#remove(module)));
  }

  async #exclusively(operation: Operation, work: () => Promise<Outcome>): Promise<Outcome> {
    if (this.#host.signal.aborted) return failure("FAILED", "the base is stopping");
    const { bizName, bizVersion, isSwap } = operation;
    for (const other of this.#operations.keys()) {
      if (other.bizName === bizName && (other.bizVersion === bizVersion || other.isSwap || isSwap)) {
        return { code: "FAILED", message: `FAILED: conflict with a command for ${bizName}:${other.bizVersion}` };
      }
    }
    const outcome = work();
    this.#operations.set(operation, outcome);
    return outcome.finally(() => this.#operations.delete(operation));
  }

  async #remove(module: Module): Promise<void> {
    await module.remove();
    this.#modules = this.#modules.filter((other) => other !== module);
  }

  #named(name: string): Module[] {
    return this.#modules.filter(({ request }) => request.bizName === name);
  }

  #find({ bizName, bizVersion }: BizRef): Module | undefined {
    return this.#named(bizName).find(({ request }) => request.bizVersion === bizVersion);
  }
}
