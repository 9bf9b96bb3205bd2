import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { pullSecret, stallingRelay } from "../../support/images.ts";
import { processesNaming } from "../../support/processes.ts";
import { tiny, useStores } from "./store-fixture.ts";

const password = `s3cret-${process.pid} $(id) "a,b=c" 'é':\\`;
const stores = useStores({ users: { ann: password, bob: "other-password" } });
const login = (name: string, word: string, host = stores.registry.host) => pullSecret(name, host, name, word);

describe.concurrent("a private image", () => {
  test("comes with the first login that works", async () => {
    const { image, blocked, events } = stores.open();
    const { reference } = await stores.registry.push("turns:1", tiny("a"));
    const wrong = login("ann", "wrong-password");
    const { reason, message } = await blocked("wrong", reference, { secrets: [wrong] });
    expect(reason).toBe("ErrImagePull");
    expect(message).toContain("authentication required");
    expect(message).not.toContain("wrong-password");

    const damaged = { ...wrong, metadata: { name: "damaged" }, data: { ".dockerconfigjson": btoa("{") } };
    await image("several", reference, { secrets: [damaged, wrong, login("ann", password)] });
    expect(events("several")[0]).toMatch(/^Warning FailedToRetrieveImagePullSecret .*\(damaged\)/);
  });

  test("is given from the cache only to logins that the registry has accepted, after a restart too", async () => {
    const before = stores.open();
    const { reference } = await stores.registry.push("kept:1", tiny("a"));
    const secrets = [login("ann", password)];
    const pulled = await before.image("owner", reference, { secrets });
    before.stop();

    const { image, blocked, reasons } = stores.open({ folder: before.folder });
    const refusals = await Promise.all([
      blocked("none", reference),
      blocked("digest", pulled.imageID),
      blocked("wrong", reference, { secrets: [login("ann", "guess")] }),
      blocked("never", reference, { policy: "Never" }),
    ]);
    expect(refusals.map(({ reason }) => reason)).toEqual([...Array(3).fill("ErrImagePull"), "ErrImageNeverPull"]);

    expect(await image("same", reference, { secrets })).toEqual(pulled);
    expect(await image("same-never", reference, { secrets, policy: "Never" })).toEqual(pulled);
    expect(await image("other", reference, { secrets: [login("bob", "other-password")] })).toEqual(pulled);
    expect(["same", "same-never", "other"].map(reasons)).toEqual([["Pulled"], ["Pulled"], ["Pulling", "Pulled"]]);
  });

  test("lends its layers to no image of another login", async () => {
    const { image } = stores.open();
    const blobsOf = (name: string) =>
      stores.registry.requests().filter((line) => line.startsWith(`GET /v2/${name}/blobs/`));
    for (const [name, secret] of Object.entries({
      lender: login("ann", password),
      borrower: login("ann", password),
      stranger: login("bob", "other-password"),
    })) {
      await image(name, (await stores.registry.push(name, tiny("shared", { config: { Cmd: [name] } }))).reference, {
        secrets: [secret],
      });
    }
    await eventually(() => ["lender", "borrower", "stranger"].map((name) => blobsOf(name).length)).toEqual([2, 1, 2]);
  });

  test("is not shared while it is pulled, and its login is on no command line and in no file", async ({
    onTestFinished,
  }) => {
    const { image, blocked, folder } = stores.open();
    await stores.registry.push("watched:1", tiny("a"));
    const relay = await stallingRelay(stores.registry, "watched:1");
    onTestFinished(relay.stop);
    const host = relay.reference.split("/")[0];
    const pulled = image("owner", relay.reference, { secrets: [login("ann", password, host)] });
    await relay.stalled;
    expect(await blocked("none", relay.reference)).toMatchObject({ reason: "ErrImagePull" });

    expect(processesNaming(`${host}/watched`)).not.toEqual([]);
    const traces = [`s3cret-${process.pid}`, Buffer.from(`ann:${password}`).toString("base64")];
    expect(traces.flatMap(processesNaming)).toEqual([]);
    relay.resume();
    const record = readFileSync(join((await pulled).content.mask ?? "", "../image.json"), "utf8");
    const pins = readdirSync(join(folder, "pins")).map((name) => readFileSync(join(folder, "pins", name), "utf8"));
    for (const trace of traces) expect([record, ...pins].join()).not.toContain(trace);
  });
});
