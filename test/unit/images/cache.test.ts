import { existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { tiny, useStores } from "./store-fixture.ts";

const stores = useStores();
const megabyte = (letter: string) => tiny(letter.repeat(1e6));
const present = (...images: { rootfs: string }[]) => images.map(({ rootfs }) => existsSync(rootfs));

describe.concurrent("the cache", () => {
  test("evicts the image that has been unused for longest", async () => {
    const { store, image } = stores.open({ maxBytes: 2.5e6 });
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
    await eventually(() => ["images", "pins", "work"].flatMap(list)).toEqual([]);
  });

  test("pulls again what was removed by hand, and lives with a file server's own entries", async () => {
    const before = stores.open();
    const { reference } = await stores.registry.push("removed", tiny("a"));
    const { rootfs } = await before.image("first", reference);
    before.stop();
    for (const name of ["images", "pins"]) writeFileSync(join(before.folder, name, ".nfs0001"), "");
    mkdirSync(join(before.folder, "pins/.snapshot"));
    rmSync(rootfs, { recursive: true });
    const { image, reasons } = stores.open({ folder: before.folder });
    expect(present(await image("second", reference))).toEqual([true]);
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

  test("refuses another format version", () => {
    const { folder } = stores.open();
    writeFileSync(join(folder, "references.json"), '{"version":2}');
    expect(() => stores.open({ folder })).toThrow("has format version 2, and this farlet reads version 1");
  });
});
