import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ImageCache } from "../../../src/images/image-cache.ts";
import { ImageFolder } from "../../../src/images/image-folder.ts";
import { silentLogger as log } from "../../../src/telemetry/log.ts";

const record = { id: "example.test/a@sha256:1", config: {}, bytes: 5000, downloadBytes: 1, pulledBy: [] };

function cached() {
  const folder = mkdtempSync(join(tmpdir(), "images-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  const add = () => new ImageCache(folder, log).add(record, mkdtempSync(join(folder, "unpacked")));
  const { rootfs } = add();
  writeFileSync(join(rootfs, "in-use"), "");
  return { folder, rootfs, add };
}

test("no image is evicted while a pod's pins are unknown", async () => {
  const { folder, rootfs } = cached();
  mkdirSync(join(folder, "pins"));
  writeFileSync(join(folder, "pins/torn.json"), '{"vers');
  const { signal } = new AbortController();
  const images = new ImageFolder({ folder, apptainer: "", maxBytes: 1 }, { log, signal });
  await images.retain(["torn"]);
  await images.release("another");
  expect(existsSync(rootfs)).toBe(true);
  await images.release("torn");
  expect(existsSync(rootfs)).toBe(false);
});

test("an image whose record is damaged keeps its files, and the next pull mends the record", () => {
  const { folder, rootfs, add } = cached();
  writeFileSync(join(rootfs, "../image.json"), '{"vers');
  expect(new ImageCache(folder, log).get(record.id)).toBeUndefined();
  add();
  expect(new ImageCache(folder, log).get(record.id)).toMatchObject({ rootfs });
  expect(existsSync(join(rootfs, "in-use"))).toBe(true);
});
