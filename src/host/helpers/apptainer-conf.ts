import { execFile } from "node:child_process";
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { promisify } from "node:util";
import { messageOf } from "../../data/errors.ts";

/** The values that pods need, and what would follow from another. Under most of those, Apptainer silently ignores a flag. */
const needed: [key: string, values: string[], harm: string][] = [
  ["allow pid ns", ["yes"], "processes would outlive their pod, and see the host's"],
  ["allow uts ns", ["yes"], "a pod cannot have its own host name"],
  ["allow user ns", ["yes"], "Apptainer runs only in setuid mode, which farlet cannot use"],
  ["allow container dir", ["yes"], "Apptainer refuses a container's root folder"],
  ["user bind control", ["yes"], "a pod gets no volumes, and its image's scripts would run before it is confined"],
  ["mount proc", ["yes"], "a container has no /proc"],
  ["mount dev", ["yes", "minimal"], "a container has no /dev"],
  ["root default capabilities", ["full"], "farlet cannot mount a container's volumes"],
];

const confPaths = new Map<string, string>();

/** Throws, with the cause and the remedy, if the program is not Apptainer or its apptainer.conf does not suit pods. */
export async function requireSuitableApptainer(apptainer: string): Promise<void> {
  const path = confPaths.get(apptainer) ?? usualConfPath(apptainer) ?? (await askConfPath(apptainer));
  confPaths.set(apptainer, path);
  const conf = readFileSync(path, "utf8");
  for (const [key, values, harm] of needed) {
    for (const [, value = ""] of conf.matchAll(new RegExp(`^[ \\t]*${key}[ \\t]*=[ \\t]*(\\S+)`, "gm"))) {
      if (values.includes(value)) continue;
      const remedy = `an administrator can set it to ${values[0]}, or you can name another Apptainer with the key apptainer`;
      throw new Error(`${path} has "${key} = ${value}", so ${harm}: ${remedy}`);
    }
  }
}

/** Asking Apptainer would add a tenth to a pod's start. */
function usualConfPath(apptainer: string): string | undefined {
  const program = realpathSync(apptainer);
  const prefix = dirname(dirname(program));
  const path = join(prefix === "/usr" ? "/" : prefix, "etc/apptainer/apptainer.conf");
  return basename(program) === "apptainer" && existsSync(path) ? path : undefined;
}

async function askConfPath(apptainer: string): Promise<string> {
  const { stdout } = await promisify(execFile)(apptainer, ["buildcfg"], { cwd: "/", timeout: 60_000 }).catch(
    (error: unknown) => {
      const said = (error as { stderr?: string }).stderr?.trim() || messageOf(error);
      throw new Error(`${apptainer} buildcfg: ${said}`, { cause: error });
    },
  );
  const path = /^APPTAINER_CONF_FILE=(.+)$/m.exec(stdout)?.[1];
  if (path) return path;
  const what = /^PACKAGE_NAME=singularity/m.test(stdout) ? "Singularity, and not Apptainer" : "not Apptainer";
  throw new Error(`${apptainer} is ${what}: remove the key apptainer and run "farlet setup", which installs one`);
}
