import { accessSync, constants, statSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";

/** Each different file of this name on PATH, in order. A relative entry is skipped: it would depend on where we are. */
export function candidatesOnPath(program: string, env: NodeJS.ProcessEnv): string[] {
  const byFile = new Map<string, string>();
  for (const dir of (env.PATH ?? "").split(delimiter).filter(isAbsolute)) {
    const path = join(dir, program);
    if (!isExecutable(path)) continue;
    const { dev, ino } = statSync(path, { bigint: true });
    if (!byFile.has(`${dev}:${ino}`)) byFile.set(`${dev}:${ino}`, path);
  }
  return [...byFile.values()];
}

export function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** The path of a program that is given by its absolute path, or by its name on PATH. `remedy` ends the error. */
export function requireProgram(program: string, remedy: string): string {
  const [path] = isAbsolute(program) ? [program].filter(isExecutable) : candidatesOnPath(program, process.env);
  if (!path) throw new Error(`${program} is ${isAbsolute(program) ? "no program" : "not on PATH"}: ${remedy}`);
  return path;
}
