import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { z } from "zod";
import { builtInControllers } from "../../../src/app/built-in.ts";
import { ConfigError, loadConfigFile } from "../../../src/config/file.ts";
import { duration, resources } from "../../../src/sdk/options.ts";

const start = () => ({ ensure() {}, stop() {} });

export const providers = [
  {
    type: "fleet",
    start,
    options: z.strictObject({
      count: z.int().min(1).default(1),
      capacity: resources.optional(),
      delay: duration.optional(),
      region: z.string().optional(),
      spot: z.boolean().optional(),
      queue: z.strictObject({ partition: z.string() }).optional(),
    }),
  },
  { type: "machine", start, options: z.strictObject({ runtime: z.enum(["process", "sandbox"]) }) },
  { type: "bare", start },
];

/** A folder with these files, removed after the test. */
export function folderWith(files: Record<string, string | Buffer>) {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), "farlet-config-")));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), content);
  }
  return dir;
}

export function load(content: string | Buffer, files = {}) {
  return loadConfigFile(join(folderWith({ ...files, "f.yaml": content }), "f.yaml"), {
    providers,
    controllers: builtInControllers,
  });
}

/** The lines of the error, without the file's name and with its folder as DIR. */
export async function refusal(content: string | Buffer, files = {}) {
  const error = await load(content, files).then(
    () => new Error("the configuration was accepted"),
    (thrown) => thrown,
  );
  if (!(error instanceof ConfigError)) throw error;
  const file = error.file!;
  return error.message.replaceAll(`${file}:`, "").replaceAll(dirname(file), "DIR").trim().split("\n");
}
