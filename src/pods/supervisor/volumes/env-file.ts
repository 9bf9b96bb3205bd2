import { readFileSync } from "node:fs";
import { ExpansionError, maxExpandedLength } from "../../../kube/api/expansion.ts";
import type { FileVariable, Launch } from "../../protocol/pod-folder.ts";
import { StartError } from "../runtime.ts";
import type { Handle } from "./handle.ts";

const maxFileBytes = 256 * 1024;

export function readEnvFile({ stats, self }: Handle): string {
  if (!stats.isFile() || stats.size > maxFileBytes)
    throw new Error(`it is no file of at most ${maxFileBytes / 1024} KiB`);
  return new TextDecoder().decode(readFileSync(self));
}

/** Blank, a comment, `NAME='value'` over any number of lines, or `NAME=value` with a backslash before each further line. */
const entry =
  /[ \t]*(?:#[^\n]*|([^=\s#][^=\n]*)=[ \t]*(?:'([^']*)'(?:[ \t]+#[^\n]*|[ \t]*)|(?![ \t'])((?:[^\n]*\\\n)*[^\n]*)))?(?:\n|$)/y;

/** The first value of a key, in the syntax of Kubernetes 1.34 or of later ones. An error never shows what the file holds. */
export function valueIn(file: string, key: string): string | undefined {
  const text = file.replaceAll("\r\n", "\n");
  for (let at = 0; at < text.length; at = entry.lastIndex) {
    entry.lastIndex = at;
    const found = entry.exec(text);
    if (!found) throw new Error(`line ${text.slice(0, at).split("\n").length} is not NAME='value'`);
    const [, name, quoted, plain = ""] = found;
    if (name?.trimEnd() === key)
      return (
        quoted ??
        plain
          .split("\\\n")
          .map((line) => line.trim())
          .join(" ")
      );
  }
  return undefined;
}

/** Puts each value where its marks are. `read` gives undefined for an optional one that is missing. */
export function withFileVariables(launch: Launch, read: (variable: FileVariable) => string | undefined): Launch {
  let { argv, env, sandbox } = launch;
  let added = 0;
  for (const variable of launch.fileVariables ?? []) {
    const { name, mark, ofImage } = variable;
    const value = read(variable);
    const fill = (text: string): string => {
      const parts = text.split(mark);
      added += (parts.length >> 1) * (value?.length ?? 0);
      if (added > maxExpandedLength) throw new StartError(new ExpansionError().message);
      return parts.map((part, index) => (index % 2 ? (value ?? part) : part)).join("");
    };
    const isUnset = (one: Launch["env"][number]): boolean =>
      value === undefined && one.name === name && one.value === `${mark}$(${name})${mark}`;
    argv = argv.map(fill);
    env = env.flatMap((one) => {
      if (!isUnset(one)) return { ...one, value: fill(one.value) };
      return ofImage === undefined ? [] : { name, value: ofImage };
    });
    sandbox &&= {
      ...sandbox,
      mounts: sandbox.mounts.map((mount) => ({ ...mount, subPath: fill(mount.subPath ?? "") })),
    };
  }
  return { ...launch, argv, env, sandbox };
}
