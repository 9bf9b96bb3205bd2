import { z } from "zod";
import { resolvePath } from "../../host/resolve-path.ts";

export const sshKeys = {
  ssh: z
    .string()
    .regex(
      /^\w[\w.@:/[\]%+-]*$/,
      "must be a destination of ssh, such as me@login.example.org or a name of its configuration",
    )
    .optional()
    .describe("The login host, as `ssh` takes it. The entry's paths are then the site's, but for `seccompProfiles`"),
  sshConfig: z.string().min(1).optional().describe("A configuration file for `ssh`. Default: the user's own"),
};

/** How a site is reached. */
export interface SshOptions {
  destination: string;
  config: string | undefined;
  /** At the site. farlet keeps its programs there. */
  workDir: string;
}

/** Takes the options of any entry. Undefined for one that has no `ssh`. */
export function sshOf(options: unknown, baseDir: string): SshOptions | undefined {
  const { ssh, sshConfig, workDir } = (options ?? {}) as Record<string, unknown>;
  if (typeof ssh !== "string" || typeof workDir !== "string") return undefined;
  return {
    destination: ssh,
    config: typeof sshConfig === "string" ? resolvePath(baseDir, sshConfig) : undefined,
    workDir,
  };
}
