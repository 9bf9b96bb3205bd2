import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { sha256 } from "../../../src/images/image-record.ts";
import type { PulledImage } from "../../../src/images/image-store.ts";
import { eventually } from "../../support/eventually.ts";
import { textOf, tiny, useStores } from "./store-fixture.ts";

const stores = useStores();
const megabyte = (letter: string) => tiny(letter.repeat(1e6));
const present = (...images: PulledImage[]) =>
  images.map(({ content }) => content.layers?.every(({ file }) => existsSync(file)));

describe.concurrent("the cache", () => {
  test("evicts the image that has been unused for longest", async () => {
    const { store, image } = stores.open({ maxBytes: 2.5e6, keepsTrees: true });
    const pull = async (name: string) =>
      image(name, (await stores.registry.push(`lru:${name}`, megabyte(name))).reference);
    const [a, b] = [await pull("a"), await pull("b")];
    await store.release("b");
    await store.release("a");
    expect(present(a, b)).toEqual([true, true]);
    const c = await pull("c");
    await eventually(() => present(a, b, c)).toEqual([true, false, true]);
  });

  test("keeps what pods use beyond its size, across a restart and a change of image", async () => {
    const before = stores.open({ maxBytes: 1 });
    const [x, y, z] = await Promise.all(
      ["x", "y", "z"].map((name) => stores.registry.push(`used:${name}`, tiny(name))),
    );
    const old = await before.image("stays", x.reference, { policy: "Always" });
    const current = await before.image("stays", y.reference, { policy: "Always" });
    const orphan = await before.image("gone", z.reference);
    before.stop();
    await stores.registry.push("used:y", tiny("moved"));

    const { store, images, ask, events, list } = stores.open({ maxBytes: 1, folder: before.folder });
    await store.release("unknown");
    expect(present(old, current, orphan)).toEqual([true, true, true]);
    await images.retain(["stays"]);
    expect(present(old, current, orphan)).toEqual([true, true, false]);
    expect(await ask("stays", y.reference, { policy: "Always" })).toEqual(current);
    expect(events("stays")).toEqual([]);
    await store.release("stays");
    await eventually(() => ["images", "layers", "pins", "work"].flatMap(list)).toEqual([]);
  });

  test("stores a layer once, and keeps it for the last image that has it", async () => {
    const { store, image, list } = stores.open({ maxBytes: 1 });
    for (const name of ["a", "b"]) {
      const pushed = await stores.registry.push(`common:${name}`, tiny("base", { layers: [{ "/own": name }] }));
      await image(name, pushed.reference);
    }
    expect(list("layers")).toHaveLength(3);
    await store.release("a");
    expect(list("layers")).toHaveLength(2);
    await store.release("b");
    expect(list("layers")).toEqual([]);
  });

  test.for(["layers", "images", "work", "pins"])("goes on after a purge has taken its %s", async (name) => {
    const { image, folder, list } = stores.open();
    const { reference } = await stores.registry.push(`purged:${name}`, tiny("a"));
    await image("first", reference);
    await eventually(() => list("work")).toEqual([]);
    rmSync(join(folder, name), { recursive: true });
    const again = await image("second", reference, { policy: name === "work" ? "Always" : undefined });
    expect([textOf(again), existsSync(again.content.mask ?? "")]).toEqual(["a", true]);
  });

  test("mends an image's tree where its pods have it", async () => {
    const { image } = stores.open();
    const { reference } = await stores.registry.push("tree:1", tiny("a"));
    const { rootfs = "" } = (await image("first", reference, { flat: true })).content;
    const { ino } = statSync(rootfs);
    rmSync(join(rootfs, "text"));
    await image("second", reference, { flat: true });
    expect([existsSync(join(rootfs, "text")), statSync(rootfs).ino]).toEqual([true, ino]);
  });

  test("pulls again what was cut short, and lives with a file server's own entries", async () => {
    const before = stores.open();
    const { reference } = await stores.registry.push("removed", tiny("a"));
    const { content } = await before.image("first", reference);
    before.stop();
    for (const name of ["images", "pins"]) writeFileSync(join(before.folder, name, ".nfs0001"), "");
    mkdirSync(join(before.folder, "pins/.snapshot"));
    truncateSync(content.layers?.[0].file ?? "", 100);
    const { image, reasons } = stores.open({ folder: before.folder });
    expect(textOf(await image("second", reference))).toBe("a");
    expect(reasons("second")).toEqual(["Pulling", "Pulled"]);
  });

  test("holds no path, so it works wherever it is mounted", async () => {
    const before = stores.open();
    const { reference } = await stores.registry.push("mounted", tiny("a"));
    await before.image("first", reference);
    await eventually(() => before.list("work")).toEqual([]);
    before.stop();
    const folder = `${before.folder}-moved`;
    renameSync(before.folder, folder);
    expect(present(await stores.open({ folder }).image("second", reference, { policy: "Never" }))).toEqual([true]);
  });

  test("of 0.1.0 serves its pods and whoever cannot pull, and is refilled for the rest", async () => {
    const { reference, digest } = await stores.registry.push("released:1", tiny("pulled"));
    const id = `${stores.registry.host}/released@${digest}`;
    const folder = mkdtempSync(join(stores.root, "released-"));
    const rootfs = join(folder, "images", sha256(id).slice(0, 32), "rootfs");
    const untagged = reference.replace(/1$/, "gone");
    for (const path of [rootfs, join(folder, "pins")]) mkdirSync(path, { recursive: true });
    const write = (path: string, content: object) => writeFileSync(path, JSON.stringify({ version: 1, ...content }));
    write(join(rootfs, "../image.json"), { id, config: {}, bytes: 9, downloadBytes: 9, pulledBy: ["anyone"] });
    write(join(folder, "references.json"), { references: { [reference]: id, [untagged]: id } });
    write(join(folder, "pins/old.json"), { uid: "old", pins: [{ container: "c", name: reference, id }] });

    const { store, image, reasons } = stores.open({ folder });
    expect((await image("old", reference, { flat: true })).content).toEqual({ rootfs });
    expect(reasons("old")).toEqual([]);
    expect((await image("never", reference, { policy: "Never" })).content).toEqual({ rootfs });
    expect((await image("failed", untagged)).content).toEqual({ rootfs });
    expect(textOf(await image("new", reference))).toBe("pulled");
    for (const uid of ["never", "failed"]) await store.release(uid);
    expect(existsSync(rootfs)).toBe(true);
    await store.release("old");
    expect(existsSync(rootfs)).toBe(false);
  });

  test("refuses another format version", () => {
    const { folder } = stores.open();
    writeFileSync(join(folder, "references.json"), '{"version":2}');
    expect(() => stores.open({ folder })).toThrow("has format version 2, and this farlet reads version 1");
  });
});
