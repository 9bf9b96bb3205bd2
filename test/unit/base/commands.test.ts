import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { expect, onTestFinished, test, vi } from "vitest";
import { sign } from "../../../src/modules/protocol/signature.ts";
import { eventually } from "../../support/eventually.ts";
import { heartbeatSink, serve, testBase, token } from "./fixture.ts";

test("beats, reports its health and says goodbye", async () => {
  const { base, beats, command, leftovers } = await testBase({ identity: "one", heartbeatMs: 20 });
  await eventually(() => beats.length).toBeGreaterThan(1);
  expect(beats[0]).toMatchObject({
    baseMetadata: { identity: "one", name: "nodejs", version: "1.0.0", clusterName: "default" },
    localIP: "127.0.0.1",
    port: base.commandPort,
    state: "activated",
    runtime: "nodejs",
  });
  expect(await command("health")).toMatchObject({
    baseIdentity: "one",
    data: { healthData: { capacity: { memory: expect.stringMatching(/^\d+Ki$/) } } },
  });
  await base.stop();
  expect(beats.at(-1)?.state).toBe("deactivated");
  expect(leftovers()).toEqual([]);
});

test("takes only a sound, recent and unused signature", async () => {
  const { to, post } = await testBase();
  const command = { ...to, name: "health", body: "{}" };
  const good = sign(token, command);
  expect((await post("health", "{}", good)).status).toBe(200);
  for (const bad of [
    good,
    "",
    sign("another", command),
    sign(token, command, Date.now() - 301_000),
    sign(token, { ...command, identity: "other" }),
    sign(token, { ...command, body: "" }),
  ]) {
    expect((await post("health", "{}", bad)).status).toBe(401);
  }
  expect((await post("logs", '{"bizName":"a"}', "")).status).toBe(401);
});

test("takes no command that was signed for an earlier start, whatever the signer's clock", async () => {
  const first = await testBase({ identity: "one" });
  const recorded = sign(token, { ...first.to, name: "health", body: "{}" }, Date.now() + 60_000);
  expect((await first.post("health", "{}", recorded)).status).toBe(200);
  await first.base.stop();
  const second = await testBase({ identity: "one" });
  expect((await second.post("health", "{}", recorded)).status).toBe(401);
  expect((await second.post("health", "{}")).status).toBe(200);
});

test("names what is wrong with a command", async () => {
  const { post, command } = await testBase();
  expect((await post("health", " ".repeat(2 ** 20 + 1))).status).toBe(413);
  expect(await (await post("installBiz", "{")).json()).toMatchObject({ code: "FAILED" });
  expect((await command("installBiz", { bizName: "a", bizVersion: "1" })).message).toMatch(/^bizUrl: /);
  expect((await command("switchBiz")).code).toBe("CMD_NOT_FOUND");
});

test("answers a conflict, a repeat and an absent module as the Java base does", async () => {
  const { command, install, list } = await testBase();
  let release!: () => void;
  const released = new Promise<void>((resolve) => (release = resolve));
  const bizUrl = await serve((_, response) => void released.then(() => response.end("export {}")));
  const ref = { bizName: "a", bizVersion: "1" };
  const first = install("", { bizUrl });
  await eventually(list).toMatchObject([{ bizState: "RESOLVED" }]);
  const conflict = await command("uninstallBiz", ref);
  expect([conflict.message, conflict.data]).toEqual([expect.stringMatching(/^FAILED:.*conflict/), undefined]);
  release();
  expect((await first).data?.bizInfos).toMatchObject([{ ...ref, bizState: "ACTIVATED" }]);
  expect(await install("")).toMatchObject({ code: "FAILED", data: { code: "REPEAT_BIZ" } });
  expect((await command("uninstallBiz", ref)).code).toBe("SUCCESS");
  expect(await command("uninstallBiz", ref)).toMatchObject({ code: "FAILED", data: { code: "NOT_FOUND_BIZ" } });
});

test("farlet base needs a token, and says goodbye at SIGTERM", async () => {
  const { farlet, beats } = await heartbeatSink();
  const main = new URL("../../../dist/cli/main.js", import.meta.url).pathname;
  const args = [main, "base", "--farlet", farlet, "--port", "0", "--command-port", "0", "--base-version", "7"];
  expect(spawnSync(process.execPath, args, { env: {}, encoding: "utf8" })).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("FARLET_BASE_TOKEN"),
  });
  const child = spawn(process.execPath, args, { env: { FARLET_BASE_TOKEN: token }, stdio: "ignore" });
  onTestFinished(() => void child.kill());
  await eventually(() => beats).toMatchObject([{ baseMetadata: { version: "7" } }]);
  child.kill();
  expect(await once(child, "exit")).toEqual([0, null]);
  expect(beats.at(-1)?.state).toBe("deactivated");
});

test("the modules' port refuses an address that is past its rate", async () => {
  const { base } = await testBase({ requestsPerSecond: 2 });
  const clock = vi.spyOn(performance, "now").mockReturnValue(performance.now());
  const status = async () => (await fetch(base.url)).status;
  try {
    expect([await status(), await status(), await status()]).toEqual([404, 404, 429]);
  } finally {
    clock.mockRestore();
  }
});

test("a token that was read from a file with its line end is the same token", async () => {
  const { command } = await testBase({ token: `${token}\r\n` });
  expect(await command("health")).toMatchObject({ code: "SUCCESS" });
});

test("a port that is taken is named with its option", async () => {
  const taken = (await testBase()).base.commandPort;
  await expect(testBase({ port: taken })).rejects.toThrow("choose another port (--port)");
  await expect(testBase({ commandPort: taken })).rejects.toThrow("choose another commandPort (--command-port)");
});
