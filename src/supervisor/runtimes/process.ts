import { mkdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { errorCode } from "../../host/files.ts";
import { signalProcess } from "../../host/process-identity.ts";
import type { Launch, PodFolder, SupervisorSpec } from "../protocol/pod-folder.ts";
import { killMarked, markerVariable } from "./marked-processes.ts";
import { StartError, type Child, type Instance, type RunningContainer, type Runtime } from "./runtime.ts";
import { spawnChild, type ChildOptions } from "./spawn-child.ts";

/** The errors of exec(2) that are the command's own. Others, such as a lack of memory, pass. */
const commandFaults: Record<string, string> = {
  ENOENT: "no such program",
  EACCES: "permission denied",
  ENOTDIR: "not a directory",
  ENOEXEC: "not a program for this host",
  ELOOP: "too many symbolic links",
  ENAMETOOLONG: "the name is too long",
  E2BIG: "the arguments or the environment are too long",
};

async function run(argv: string[], options: ChildOptions): Promise<Child> {
  // Node.js would refuse these too, but with the value, which may be a Secret's, in its message.
  const broken = Object.keys(options.env).find((name) => options.env[name]?.includes("\0"));
  if (broken !== undefined) throw new StartError(`the value of the variable ${broken} holds a NUL byte`);
  if (!argv[0] || [...argv, options.cwd].some((text) => text.includes("\0"))) {
    throw new StartError("the command is empty or holds a NUL byte");
  }
  try {
    return await spawnChild(argv, options);
  } catch (error) {
    const fault = commandFaults[errorCode(error) ?? ""];
    if (!fault) throw error;
    const hasFolder = statSync(options.cwd, { throwIfNoEntry: false })?.isDirectory();
    throw new StartError(
      hasFolder ? `cannot run "${argv[0]}": ${fault}` : `the working directory ${options.cwd} does not exist`,
    );
  }
}

/** Runs each container's command as a host process, with no isolation. The containers share the pod's `work` folder. */
export function processRuntime(folder: PodFolder, spec: SupervisorSpec): Runtime {
  const home = join(folder.path, "work");
  return {
    async start({ id, container }: Instance, launch: Launch): Promise<RunningContainer> {
      mkdirSync(home, { recursive: true });
      const env = Object.fromEntries([
        ...Object.entries({ PATH: spec.runtime.path, HOSTNAME: spec.hostname, HOME: home }),
        ...launch.env.map(({ name, value }) => [name, value] as const),
        [markerVariable, id] as const,
      ]);
      const cwd = resolve(home, launch.workingDir ?? "");
      const main = await run(launch.argv, { env, cwd, stdin: container.stdin ?? false });
      return {
        ...main,
        signal: (signal) => signalProcess(main.pid, signal),
        exec(argv, { stdin, tty }): Promise<Child> {
          if (tty) throw new Error("this node gives no terminal: leave out -t");
          return run(argv, { env, cwd, stdin });
        },
      };
    },
    clear: ({ id }) => killMarked(id),
  };
}
