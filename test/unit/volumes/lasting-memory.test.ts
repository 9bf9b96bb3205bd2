import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { isWipedAtLogout } from "../../../src/pods/protocol/lasting-memory.ts";
import { useFolders } from "./fixtures.ts";

const newFolder = useFolders();
const logind = { "run/systemd/system/unit": "", "run/systemd/seats/seat0": "" };
const main = "etc/systemd/logind.conf";

test.for<[string, number, Record<string, string>, boolean]>([
  ["without systemd", 1000, {}, false],
  ["where systemd is only installed", 1000, { "run/systemd/seats/seat0": "" }, false],
  ["by default", 1000, { ...logind, [main]: "[Login]\n#RemoveIPC=yes\n" }, true],
  ["for a system user", 998, logind, false],
  ["for a user who lingers", 1000, { ...logind, "var/lib/systemd/linger/ann": "" }, false],
  ["where the distribution's default is no", 1000, { ...logind, [main]: "#RemoveIPC=no\n" }, false],
  ["where it is turned off", 1000, { ...logind, [main]: "#RemoveIPC=yes\nRemoveIPC = off\n" }, false],
  [
    "where a drop-in turns it on again",
    1000,
    { ...logind, [main]: "RemoveIPC=no", "usr/lib/systemd/logind.conf.d/9.conf": "RemoveIPC=yes" },
    true,
  ],
])("whether a logout empties /dev/shm is known %s", ([, uid, files, expected]) => {
  const root = newFolder();
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  expect(isWipedAtLogout({ uid, username: "ann" }, root)).toBe(expected);
});
