import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readIfExists } from "../../src/host/files.ts";
import { temporaryDir } from "./cluster.ts";

/** Files through which a test and a host process wait for each other. */
export function mailbox() {
  const dir = temporaryDir();
  const path = (name: string) => join(dir, name);
  return {
    path,
    /** A shell command that waits until the test has called `open`. */
    wait: (name: string) => `until [ -e ${path(name)} ]; do sleep 0.1; done`,
    open: (name: string) => writeFileSync(path(name), ""),
    lines: (name: string) => (readIfExists(path(name)) ?? "").split("\n").filter(Boolean),
    pid: (name: string) => Number(readFileSync(path(name), "utf8")),
  };
}

/**
 * A last step for a command with much output. When it translates WebSockets, the API server closes kubectl's connection
 * as soon as the command ends, and kubectl's next ping then resets it, which loses what a busy kubectl has not read.
 */
export function untilRead(bytes: number) {
  const box = mailbox();
  return { wait: box.wait("read"), onOutput: (total: number) => total >= bytes && box.open("read") };
}
