import { existsSync, renameSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { stallingRelay } from "../../support/images.ts";
import { textOf, tiny, useStores } from "./store-fixture.ts";

const stores = useStores();
const downloads = (repository: string) =>
  stores.registry.requests().filter((line) => line.startsWith(`GET /v2/${repository}/blobs/`)).length;
const quick = { initialMs: 200, maxMs: 400 };

describe.concurrent("pulls", () => {
  test("IfNotPresent keeps what a tag was, and Always follows it", async () => {
    const { image, events, reasons } = stores.open();
    const { reference, digest } = await stores.registry.push("moves:1", tiny("old"));
    const first = await image("first", reference);
    expect(first.imageID).toBe(`${stores.registry.host}/moves@${digest}`);
    expect(events("first")).toEqual([
      `Normal Pulling Pulling image "${reference}"`,
      expect.stringMatching(
        /^Normal Pulled Successfully pulled image ".+" in \S+s \(\S+s including waiting\)\. Image size: \d+ bytes\.$/,
      ),
    ]);

    expect(await image("unmoved", reference, { policy: "Always" })).toEqual(first);
    expect(reasons("unmoved")).toEqual(["Pulling", "Pulled"]);
    const moved = await stores.registry.push("moves:1", tiny("new"));
    expect(downloads("moves")).toBe(2);
    expect(await image("cached", reference)).toEqual(first);
    expect(events("cached")).toEqual([`Normal Pulled Container image "${reference}" already present on machine`]);

    const fresh = await image("always", reference, { policy: "Always" });
    expect(fresh.imageID).toBe(`${stores.registry.host}/moves@${moved.digest}`);
    expect([textOf(first), textOf(fresh)]).toEqual(["old", "new"]);
    expect(await image("later", reference)).toEqual(fresh);
    expect(await image("first", reference)).toEqual(first);
  });

  test("Never waits until another pod brings the image", async () => {
    const { image, blocked, events } = stores.open({ backoff: quick });
    const { reference } = await stores.registry.push("never:1", tiny("a"));
    const message = `Container image "${reference}" is not present with pull policy of Never`;
    expect(await blocked("never", reference, { policy: "Never" })).toEqual({ reason: "ErrImageNeverPull", message });
    const pulled = await image("other", reference);
    expect(await image("never", reference, { policy: "Never" }, true)).toEqual(pulled);
    expect(events("never")).toEqual([
      `Warning ErrImageNeverPull ${message}`,
      "Warning Failed Error: ErrImageNeverPull",
      `Normal Pulled Container image "${reference}" already present on machine`,
    ]);
  });

  test("a digest decides, whatever the tag beside it", async () => {
    const { image, blocked, reasons } = stores.open();
    const { reference, digest } = await stores.registry.push("digest:1", tiny("old"));
    await stores.registry.push("digest:1", tiny("new"));
    const pulled = await image("both", `${reference}@${digest}`);
    expect(textOf(pulled)).toBe("old");
    expect(await image("bare", pulled.imageID, { policy: "Never" })).toEqual(pulled);
    expect(reasons("bare")).toEqual(["Pulled"]);
    expect(await blocked("tag", reference, { policy: "Never" })).toMatchObject({ reason: "ErrImageNeverPull" });
    expect(await blocked("unknown", `${reference}@sha256:${"0".repeat(64)}`)).toMatchObject({ reason: "ErrImagePull" });
  });

  test("many pods share one download, and like names stay apart", async () => {
    const { image } = stores.open();
    const a = await stores.registry.push("a/app:1", tiny("a"));
    const b = await stores.registry.push("b/app:1", tiny("b"));
    const many = Array.from({ length: 20 }, (_, n) =>
      image(`a${n}`, a.reference, { policy: n % 2 ? "Always" : undefined }),
    );
    expect(new Set((await Promise.all(many)).map(textOf))).toEqual(new Set(["a"]));
    expect(textOf(await image("b", b.reference))).toBe("b");
    expect(downloads("a/app")).toBe(2);
  });

  test("Always does not settle for a pull that began before the push", async ({ onTestFinished }) => {
    const { image } = stores.open();
    await stores.registry.push("race:1", tiny("old"));
    const relay = await stallingRelay(stores.registry, "race:1");
    onTestFinished(relay.stop);
    const early = image("early", relay.reference, { policy: "Always" });
    await relay.stalled;
    await stores.registry.push("race:1", tiny("new"));
    const late = image("late", relay.reference, { policy: "Always" });
    relay.resume();
    expect([textOf(await early), textOf(await late)]).toEqual(["old", "new"]);
  });

  test("a missing image backs off, and is pulled once it appears", async () => {
    const { image, blocked, events } = stores.open({ backoff: quick });
    const reference = `${stores.registry.host}/late:1`;
    const { reason, message } = await blocked("pod", reference);
    expect(reason).toBe("ErrImagePull");
    expect(message).toMatch(/^failed to pull and unpack image ".+\/late:1": .*manifest unknown/);
    expect(await blocked("pod", reference, {}, "ImagePullBackOff")).toMatchObject({
      message: `Back-off pulling image "${reference}": ErrImagePull: ${message}`,
    });
    expect(events("pod")).toEqual([
      `Normal Pulling Pulling image "${reference}"`,
      `Warning Failed Failed to pull image "${reference}": ${message}`,
      "Warning Failed Error: ErrImagePull",
      `Normal BackOff Back-off pulling image "${reference}"`,
      "Warning Failed Error: ImagePullBackOff",
    ]);
    await stores.registry.push("late:1", tiny("here"));
    expect(textOf(await image("pod", reference, {}, true))).toBe("here");
  });

  test("a malformed name is refused at once", async () => {
    const { ask, events } = stores.open();
    const name = `"${stores.registry.host}/App"`;
    const message = `Failed to apply default image tag ${name}: couldn't parse image name ${name}: invalid reference format: repository name (App) must be lowercase`;
    expect(await ask("pod", JSON.parse(name))).toEqual({ blocked: { reason: "InvalidImageName", message } });
    expect(events("pod")).toEqual([`Warning InspectFailed ${message}`, "Warning Failed Error: InvalidImageName"]);
  });

  test("a registry that falls silent fails the pull", async ({ onTestFinished }) => {
    const { blocked, list } = stores.open({ silenceMs: 500 });
    await stores.registry.push("silent:1", tiny("a"));
    const relay = await stallingRelay(stores.registry, "silent:1");
    onTestFinished(relay.stop);
    expect((await blocked("pod", relay.reference)).message).toContain("the registry sent nothing for 0.5 s");
    await eventually(() => list("work")).toEqual([]);
  });

  test("a registry that stalls holds up no other", async ({ onTestFinished }) => {
    const { store, ask, image } = stores.open({ parallelPulls: 1, silenceMs: 3_600_000 });
    const { reference } = await stores.registry.push("healthy:1", tiny("a"));
    const relay = await stallingRelay(stores.registry, "healthy:1");
    onTestFinished(() => store.release("stalled").then(relay.stop));
    await ask("stalled", relay.reference);
    await relay.stalled;
    expect(textOf(await image("healthy", reference))).toBe("a");
  });

  test("a cache that is away is neither made anew nor forgotten", async () => {
    const { image, blocked, ask, folder } = stores.open();
    const [first, second] = await Promise.all(
      ["a", "b"].map((text) => stores.registry.push(`away:${text}`, tiny(text))),
    );
    const pulled = await image("before", first.reference);
    renameSync(folder, `${folder}.away`);
    expect(await blocked("meanwhile", second.reference)).toMatchObject({ reason: "ErrImagePull" });
    await expect(ask("cached", first.reference)).rejects.toThrow("pins");
    expect(existsSync(folder)).toBe(false);
    renameSync(`${folder}.away`, folder);
    expect(await image("after", first.reference, { policy: "Never" })).toEqual(pulled);
  });

  test("a pull outlives one of its pods, and ends with the last", async ({ onTestFinished }) => {
    const { store, ask, image, list } = stores.open({ parallelPulls: 1 });
    const { reference } = await stores.registry.push("left:1", tiny("a"));
    await stores.registry.push("left:2", tiny("b"));
    const [abandoned, shared] = await Promise.all([1, 2].map((tag) => stallingRelay(stores.registry, `left:${tag}`)));
    onTestFinished(() => [abandoned, shared].forEach(({ stop }) => stop()));
    await ask("alone", abandoned.reference);
    await abandoned.stalled;
    const queued = image("queued", reference);
    await store.release("alone");
    await queued;

    await ask("leaves", shared.reference);
    const stays = image("stays", shared.reference);
    await shared.stalled;
    await store.release("leaves");
    shared.resume();
    expect(textOf(await stays)).toBe("b");
    await eventually(() => list("work")).toEqual([]);
    expect(list("images")).toHaveLength(2);
  });
});
