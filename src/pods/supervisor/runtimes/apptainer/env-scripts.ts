import { buffer } from "node:stream/consumers";
import { StartError, type Child } from "../../runtime.ts";

/** As Apptainer runs them. What they print is no part of the answer. */
const script = `for script in /.singularity.d/env/*.sh; do if [ -f "$script" ]; then . "$script" >/dev/null; fi; done
  exec /bin/cat /proc/self/environ`;
const ofTheShell = ["_", "PWD", "OLDPWD", "SHLVL"];
const deadlineMs = 120_000;

/** Lets the scripts of one of Apptainer's images change `env`, but for the variables that the pod has set. */
export async function applyEnvScripts(
  run: (argv: string[]) => Promise<Child>,
  env: Map<string, string>,
  ofThePod: readonly string[],
): Promise<void> {
  const shell = await run(["/bin/sh", "-c", script]).catch((error: unknown) => {
    // An image without a shell can have no such scripts.
    if (!(error instanceof StartError)) throw error;
  });
  if (!shell) return;
  const timer = setTimeout(() => shell.kill(), deadlineMs);
  let errors = "";
  shell.stderr?.on("data", (chunk: Buffer) => (errors = (errors + chunk.toString()).slice(-500)));
  const [output, code] = await Promise.all([buffer(shell.stdout), shell.exited.finally(() => shell.kill())]);
  clearTimeout(timer);
  if (code !== 0)
    throw new StartError(`the image's scripts in /.singularity.d/env ended with ${code}: ${errors.trim()}`);
  for (const entry of output.toString().split("\0")) {
    const [, name = "", value = ""] = /^([^=]+)=(.*)$/s.exec(entry) ?? [];
    if (name && !ofThePod.includes(name) && !ofTheShell.includes(name)) env.set(name, value);
  }
}
