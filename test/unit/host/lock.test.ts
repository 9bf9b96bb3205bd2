import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { readVersioned } from "../../../src/host/files.ts";
import { lockHolder, tryLock } from "../../../src/host/lock.ts";

const root = mkdtempSync(join(tmpdir(), "farlet-lock-"));
const newFolder = () => mkdtempSync(join(root, "l"));
afterAll(() => rmSync(root, { recursive: true }));

test("of several processes that find a dead holder, one gets the lock", async () => {
  const folder = newFolder();
  const script = `
    import { tryLock } from ${JSON.stringify(new URL("../../../dist/host/lock.js", import.meta.url).href)};
    process.stdin.on("data", () => console.log("release" in tryLock(process.argv[1], "lock")));
    console.log("up");`;
  const children = Array.from({ length: 4 }, () =>
    spawn(process.execPath, ["--input-type=module", "-e", script, folder]),
  );
  await Promise.all(children.map(({ stdout }) => once(stdout, "data")));
  while (children.length > 0) {
    const answers = children.map(async ({ stdout }) => String(await once(stdout, "data")).trim());
    for (const { stdin } of children) stdin.write("go\n");
    const won = await Promise.all(answers);
    expect(won.filter((answer) => answer === "true")).toHaveLength(1);
    const [winner] = children.splice(won.indexOf("true"), 1);
    expect(lockHolder(folder, "lock")?.pid).toBe(winner!.pid);
    winner!.kill("SIGKILL");
    await once(winner!, "exit");
  }
  expect(readdirSync(folder)).toHaveLength(1);
});

test("a released lock can be taken again", () => {
  const folder = newFolder();
  const first = tryLock(folder, "lock");
  expect(tryLock(folder, "lock")).toHaveProperty("holder.pid", process.pid);
  if ("release" in first) first.release();
  expect(tryLock(folder, "lock")).toHaveProperty("release");
});

test("a holder on another host counts until it stops touching its file", () => {
  const folder = newFolder();
  const file = join(folder, "lock.1");
  writeFileSync(
    file,
    JSON.stringify({ version: 1, pid: 1, startTime: 1, bootId: "other", host: "elsewhere", pidNamespace: "" }),
  );
  expect(tryLock(folder, "lock")).toHaveProperty("holder.host", "elsewhere");
  utimesSync(file, 0, 0);
  expect(tryLock(folder, "lock")).toHaveProperty("release");
});

test.for([
  ["{", "is damaged"],
  ["null", "names no format version"],
  ['{"version":2}', "has format version 2"],
])("a stored file that reads %s is refused", ([content, message]) => {
  const file = join(newFolder(), "state.json");
  writeFileSync(file, content!);
  expect(() => readVersioned(file, 1)).toThrow(message);
});
