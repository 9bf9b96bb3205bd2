import type { IncomingMessage, ServerResponse } from "node:http";
import type { BizInfo, BizRef, InstallRequest, OperationData, Reply } from "../arklet/wire.ts";
import { messageOf } from "../kube/log.ts";
import { isUnder } from "./forward.ts";
import { ModuleLog } from "./module-log.ts";
import { Module, pathOf, type ModuleHost } from "./module.ts";

type Outcome = Reply<OperationData>;

interface Operation extends BizRef {
  /** A swap concerns every version of its name. */
  isSwap: boolean;
}

const mostModules = 256;
/** Of names that have no module now. */
const mostIdleLogs = 32;

function failure(code: OperationData["code"], message: string): Outcome {
  return { code: "FAILED", message, data: { code, message } };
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

  logOf(name: string): ModuleLog {
    const log = this.#logs.get(name) ?? new ModuleLog();
    this.#logs.delete(name);
    this.#logs.set(name, log);
    const idle = [...this.#logs.keys()].filter((other) => this.#named(other).length === 0);
    for (const other of idle.slice(0, -mostIdleLogs)) this.#logs.delete(other);
    return log;
  }

  install(request: InstallRequest): Promise<Outcome> {
    const { bizName, bizVersion } = request;
    const isSwap = request.installStrategy === "swap";
    return this.#exclusively({ bizName, bizVersion, isSwap }, async () => {
      if (this.#find(request)) return failure("REPEAT_BIZ", `${bizName}:${bizVersion} is already installed`);
      if (this.#modules.length >= mostModules) return failure("FAILED", `the base is full: ${mostModules} modules`);
      const path = pathOf(request);
      const owner = this.#modules.find((other) => other.path === path && other.request.bizName !== bizName);
      if (owner) return failure("FAILED", `the path ${path} belongs to the module ${owner.request.bizName}`);

      const replaced = isSwap ? this.#named(bizName) : [];
      const module = new Module(request, this.logOf(bizName), this.#host);
      this.#modules.unshift(module);
      try {
        await module.install();
      } catch (error) {
        await this.#remove(module);
        this.#host.log.warn({ module: bizName, version: bizVersion, error }, "cannot install a module");
        return failure("FAILED", messageOf(error));
      }
      this.#host.log.info({ module: bizName, version: bizVersion, path }, "installed a module");
      await Promise.all(replaced.map((old) => this.#remove(old)));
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

  /** The longest path wins, and there the newest version that runs. */
  serve(request: IncomingMessage, response: ServerResponse): void {
    const matches = this.#modules.filter(({ path }) => isUnder(path, request.url ?? ""));
    const longest = Math.max(...matches.map(({ path }) => path.length));
    const thread = matches.find((module) => module.path.length === longest && module.thread)?.thread;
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
