import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ImageCache } from "../../../src/images/image-cache.ts";
import { ImageFolder } from "../../../src/images/image-folder.ts";
import { silentLogger as log } from "../../../src/telemetry/log.ts";

const id = "example.test/a@sha256:1";

function cached() {
  const folder = mkdtempSync(join(tmpdir(), "images-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  const [name, file] = ["a".repeat(64), join(folder, "pulled")];
  function add() {
    writeFileSync(file, "layer");
    const layers = [{ name, file, blob: "", bytes: 5, unpackedBytes: 1 }];
    new ImageCache(folder, log).add(id, { config: {}, mask: [], layers }, 1);
  }
  add();
  return { folder, layer: join(folder, "layers", name), add };
}

function pin(folder: string, uid: string, text: string) {
  mkdirSync(join(folder, "pins"));
  writeFileSync(join(folder, "pins", `${uid}.json`), text);
  return new ImageFolder({ folder, maxBytes: 1 }, { log, signal: new AbortController().signal });
}

test("no image is evicted while a pod's pins are unknown", async () => {
  const { folder, layer } = cached();
  const images = pin(folder, "torn", '{"vers');
  await images.retain(["torn"]);
  await images.release("another");
  expect(existsSync(layer)).toBe(true);
  await images.release("torn");
  expect(existsSync(layer)).toBe(false);
});

test("an image whose record is damaged keeps the layers of its pods, and the next pull mends the record", async () => {
  const { folder, layer, add } = cached();
  writeFileSync(join(folder, "images", readdirSync(join(folder, "images"))[0], "image.json"), '{"vers');
  expect(new ImageCache(folder, log).get(id)).toBeUndefined();
  const pins = [{ container: "c", name: id, id }];
  await pin(folder, "user", JSON.stringify({ version: 1, uid: "user", pins })).removeUnused();
  expect(existsSync(layer)).toBe(true);
  add();
  expect(new ImageCache(folder, log).get(id)).toMatchObject({ id });
});
