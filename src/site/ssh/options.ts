import { z } from "zod";
import { siteStorage } from "../../config/schema.ts";
import { resolvePath } from "../../host/resolve-path.ts";

export const sshKeys = {
  ssh: z
    .string()
    .regex(
      /^\w[\w.@:/[\]%+-]*$/,
      "must be a destination of ssh, such as me@login.example.org or a name of its configuration",
    )
    .optional()
    .describe("The site's host, as `ssh` takes it. The entry's paths are then the site's, but for `seccompProfiles`"),
  sshConfig: z.string().min(1).optional().describe("A configuration file for `ssh`. Default: the user's own"),
  storage: siteStorage
    .optional()
    .describe("With `ssh`, a StorageClass of folders at the site, for this entry's pods alone"),
};

/** For `superRefine`. A key of `programs` may also hold a name for `PATH`. */
export function checkSshKeys(
  options: Record<string, unknown>,
  context: z.RefinementCtx,
  { paths, programs, mayBeInHome = false }: { paths: string[]; programs: string[]; mayBeInHome?: boolean },
): void {
  const isFar = options["ssh"] !== undefined;
  for (const key of isFar ? [...paths, ...programs] : ["sshConfig", "storage"]) {
    const value = options[key];
    if (value === undefined) continue;
    const text = typeof value === "string" ? value : "";
    const isSound =
      text.startsWith("/") || (programs.includes(key) ? !text.includes("/") : mayBeInHome && text.startsWith("~/"));
    if (!isFar) context.addIssue({ code: "custom", path: [key], message: "needs the key ssh" });
    else if (!isSound)
      context.addIssue({ code: "custom", path: [key], message: "is a path at the site, and must be absolute" });
  }
}

/** How a site is reached. */
export interface SshOptions {
  destination: string;
  config: string | undefined;
  /** At the site, where it may begin with `~/`. farlet keeps its programs there. */
  workDir: string;
}

/** Takes the options of any entry. Undefined for one that has no `ssh`. */
export function sshOf(options: unknown, baseDir: string): SshOptions | undefined {
  const { ssh, sshConfig, workDir = "~/.local/state/farlet" } = (options ?? {}) as Record<string, unknown>;
  if (typeof ssh !== "string" || typeof workDir !== "string") return undefined;
  return {
    destination: ssh,
    config: typeof sshConfig === "string" ? resolvePath(baseDir, sshConfig) : undefined,
    workDir,
  };
}
