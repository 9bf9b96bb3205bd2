/**
 * A script for `PREFIX/bin` that becomes `PREFIX/lib/PROGRAM`, through the dynamic loader `PREFIX/libexec/PROGRAM`.
 * A process is named after the file that was executed, so the loader has the program's name.
 */
export function launcherOf(program: string, prefix: string): string {
  const quoted = `'${prefix.replaceAll("'", "'\\''")}'`;
  const run = (at: string): string =>
    `exec ${at}/libexec/${program} ${loaderFlags.map((flag) => `'${flag}'`).join(" ")} ${at}/lib/${program} "$@"`;
  // Its own path holds wherever the cache is mounted, but says nothing if it is a link's.
  return `#!/bin/sh\n[ -L "$0" ] || case $0 in */bin/${program}) ${run('"${0%/*}"/..')} ;; esac\n${run(quoted)}\n`;
}

/** The libraries beside the program, and none that the host has registered or LD_LIBRARY_PATH names. */
export const loaderFlags: string[] = ["--inhibit-cache", "--library-path", "$ORIGIN"];
