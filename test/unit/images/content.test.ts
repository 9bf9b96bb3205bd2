import { lstatSync, mkdtempSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { removeTree } from "../../../src/host/remove-tree.ts";
import { eventually } from "../../support/eventually.ts";
import { textOf, tiny, useStores } from "./store-fixture.ts";

const stores = useStores();
const tree = (folder: string) => readdirSync(folder, { recursive: true, encoding: "utf8" }).sort();
const flat = { flat: true };
const [ours, foreign] = process.arch === "x64" ? ["amd64", "arm64"] : ["arm64", "amd64"];

describe.concurrent("an image as one tree", () => {
  test.for([false, true])("is its layers and nothing else (Docker's format: %s)", async (docker) => {
    const config = { Entrypoint: ["/a"], Cmd: ["b"], Env: ["a.b=$(id)"], WorkingDir: "/w", User: "7", StopSignal: "3" };
    const { reference } = await stores.registry.push(`layers:${docker}`, {
      busybox: false,
      docker,
      config,
      files: { "/kept": "1", "/gone": "1", "/changed": "1", "/emptied/old": "1", "/was-folder/in": "1" },
      layers: [
        { "/.wh.gone": "", "/changed": "2", "/emptied/.wh..wh..opq": "", "/emptied/new": "2" },
        { "/was-folder": "3", "/link": { link: "/nowhere" } },
      ],
    });
    const pulled = await stores.open().image("pod", reference, flat);
    const { rootfs = "" } = pulled.content;
    expect(tree(rootfs)).toEqual(["changed", "emptied", "emptied/new", "kept", "link", "was-folder"]);
    expect(readFileSync(join(rootfs, "changed"), "utf8")).toBe("2");
    expect(readlinkSync(join(rootfs, "link"))).toBe("/nowhere");
    expect(pulled.config).toEqual(config);
  });

  test("can be read and evicted by its owner, whatever its modes", async () => {
    const { store, image, list } = stores.open({ maxBytes: 1 });
    const { reference } = await stores.registry.push("modes", {
      busybox: false,
      files: {
        "./": { mode: 0o555 },
        "/closed/": { mode: 0 },
        "/closed/shadow": { content: "a", mode: 0 },
        "/closed/gone": "a",
        "/su": { mode: 0o6755 },
        "/tmp/": { mode: 0o1777 },
      },
      layers: [{ "/closed/": { mode: 0 }, "/closed/.wh.gone": "", "/closed/key": { mode: 0o400 } }],
    });
    const { rootfs = "" } = (await image("pod", reference, flat)).content;
    const modes = [".", ...tree(rootfs)].map(
      (path) => `${path} ${(lstatSync(join(rootfs, path)).mode & 0o7777).toString(8)}`,
    );
    expect(modes).toEqual([". 755", "closed 700", "closed/key 400", "closed/shadow 400", "su 755", "tmp 1777"]);
    await store.release("pod");
    await eventually(() => ["images", "work"].flatMap(list)).toEqual([]);
  });

  test("changes nothing outside itself through its symlinks", async ({ onTestFinished }) => {
    const outside = mkdtempSync(join(tmpdir(), "outside-"));
    onTestFinished(() => removeTree(outside));
    const file = join(outside, "file");
    writeFileSync(file, "mine");
    const { reference } = await stores.registry.push("links", {
      busybox: false,
      files: {
        "/etc/hosts": { link: file },
        "/etc/resolv.conf": { link: file },
        "/.singularity.d": { link: outside },
        "/var": { link: outside },
      },
    });
    const { store, image } = stores.open({ maxBytes: 1 });
    await image("pod", reference, flat);
    await store.release("pod");
    expect([tree(outside), readFileSync(file, "utf8")]).toEqual([["file"], "mine"]);
  });

  test("is the baseline one for this host, under the digest of the whole tag", async () => {
    const { image, blocked } = stores.open();
    const both = await stores.registry.pushPlatforms("multi:1", {
      [foreign]: tiny("foreign"),
      [`${ours}/v9`]: tiny("newer"),
      [ours]: tiny("ours"),
    });
    const pulled = await image("pod", both.reference);
    expect([textOf(pulled), pulled.imageID.split("@")[1]]).toEqual(["ours", both.digest]);
    const lacking = await stores.registry.pushPlatforms("multi:2", { [foreign]: tiny("foreign") });
    expect((await blocked("lacking", lacking.reference)).message).toContain(`linux/${ours}`);
  });
});
