import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { Launcher } from "../../../src/pods/supervisor/launcher/launcher.ts";
import { runCommand } from "../../../src/pods/supervisor/launcher/run-command.ts";

const folder = mkdtempSync(join(tmpdir(), "farlet-"));
afterAll(() => rmSync(folder, { recursive: true }));

async function run(argv: string[], variables: [string, string][] = [], cwd = "/") {
  const command = { argv, env: new Map(variables), cwd, stdin: false, tty: false };
  const child = await runCommand(await Launcher.start(folder), { folder, root: "" }, command);
  const [stdout, , code] = await Promise.all([text(child.stdout), text(child.stderr!), child.exited]);
  return { stdout, code };
}

const word = fc.string({ unit: "binary" }).filter((value) => !/[\0\ufeff]/.test(value));

test("arguments and variables arrive byte for byte, and nothing is added", async () => {
  const variables = fc.uniqueArray(fc.tuple(fc.stringMatching(/^[ -<>-~]+$/), word), { selector: ([name]) => name });
  const property = fc.asyncProperty(fc.array(word), variables, async (words, env) => {
    const { stdout } = await run(["/bin/cat", "--", "/proc/self/environ", "/proc/self/cmdline"], env);
    expect(stdout.split("/bin/cat\0")[0]).toBe(env.map(([name, value]) => `${name}=${value}\0`).join(""));
    expect((await run(["/usr/bin/printf", "%s\\0", "", ...words])).stdout).toBe(["", ...words, ""].join("\0"));
  });
  await fc.assert(property, { numRuns: 25 });
});

test("a command has no descriptors but the three usual ones", async () => {
  expect((await run(["/bin/sh", "-c", "ls /proc/$$/fd; :"])).stdout).toBe("0\n1\n2\n");
});

test.for<[string, Parameters<typeof run>]>([
  ['exec: "nothing": executable file not found in $PATH', [["nothing"], [["PATH", "/bin:/etc/passwd"]]]],
  ['exec: "/etc/passwd": permission denied', [["/etc/passwd"]]],
  ['chdir to cwd "/nowhere": no such file or directory', [["/bin/true"], [], "/nowhere"]],
  ["the value of the variable A holds a NUL byte", [["/bin/true"], [["A", "\0"]]]],
  ["argument list too long", [["/bin/true", "x".repeat(200_000)]]],
  ["the arguments or the environment are too long", [["/bin/true", "x".repeat(17_000_000)]]],
])("what the command is to blame for is a StartError: %s", async ([message, args]) => {
  await expect(run(...args)).rejects.toMatchObject({ name: "StartError", message: expect.stringContaining(message) });
});
