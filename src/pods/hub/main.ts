/**
 * The hub of one entry's pod network: `node BUNDLE FOLDER OWNER`, where FOLDER is its own, on this host, and OWNER is the
 * folder in farlet's state that it belongs to. It carries no packets itself, and its helpers outlive it.
 */

import { once } from "node:events";
import { rmSync, statSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { untilAborted } from "../../async/abort.ts";
import { sleep } from "../../async/time.ts";
import { ignoringErrors, messageOf } from "../../data/errors.ts";
import { actAsHelper } from "../../host/helper-process.ts";
import { tryLock } from "../../host/lock.ts";
import { hubLock, hubSocket, readLines, sendLine, type AttachRequest, type HubConfig } from "../protocol/hub.ts";
import { wasRemoved } from "../supervisor/pod/abandonment.ts";
import { Hub } from "./hub.ts";
import { hasEnded } from "./remaining-pods.ts";

const checkEveryMs = 1000;
/** How long a new hub waits for the farlet that started it. */
const unaskedMs = 60_000;
/** How long a supervisor that farlet started last may take to get its lock. */
const lockingMs = 60_000;

async function main(bundle: string, folder: string, owner: string): Promise<void> {
  actAsHelper();
  process.chdir(folder);
  if ("holder" in tryLock(folder, hubLock)) return;
  const hub = new Hub(folder, owner);
  const farlets = new Set<Socket>();
  const [began, device] = [performance.now(), statSync(owner).dev];
  const ending = new AbortController();
  const end = (): void => ending.abort();

  function endIfUnused(): void {
    const isUnused = hub.config
      ? hub.config.pods.length === 0
      : !hub.hasAdopted && performance.now() - began > unaskedMs;
    if (farlets.size === 0 && isUnused) end();
  }

  /** Its entry may have left the configuration, and no farlet would then come back to it. */
  async function endAfterPods(): Promise<void> {
    const [{ config }, leftAt] = [hub, performance.now()];
    if (!config?.podFolders) return;
    const { paths, areJobs } = config.podFolders;
    const isAlone = (): boolean => farlets.size === 0 && hub.config === config;
    const needsSupervisor = (): boolean => !areJobs && performance.now() - leftAt > lockingMs;
    // One look at a time, so a work folder that hangs takes only one thread.
    for (const path of paths)
      while (isAlone() && !(await hasEnded(path, { needsSupervisor: needsSupervisor() }))) await sleep(checkEveryMs);
    if (isAlone()) end();
  }

  async function follow(socket: Socket): Promise<void> {
    farlets.add(socket);
    for (
      let told = "";
      !socket.closed;
      await hub.changes.until(() => socket.closed || JSON.stringify(hub.status) !== told)
    ) {
      told = JSON.stringify(hub.status);
      sendLine(socket, { ...hub.status, bundle });
    }
    farlets.delete(socket);
    endIfUnused();
    await endAfterPods();
  }

  function accept(socket: Socket): void {
    const closed: Promise<void> = readLines<HubConfig | AttachRequest>(socket, (message) => {
      if (message.type === "attach") void hub.attach(message, closed).then((answer) => sendLine(socket, answer));
      if (message.type !== "configure") return;
      hub.configure(message);
      if (farlets.has(socket)) return;
      for (const relay of hub.relays) relay.dropWaiting();
      void follow(socket);
    }).then(() => hub.changes.notify());
  }

  rmSync(hubSocket, { force: true });
  const listener = createServer(accept);
  await once(listener.listen(hubSocket), "listening");
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, end);
  setInterval(() => {
    // Nobody could find this hub again.
    if (wasRemoved(owner, device, undefined) || ignoringErrors(() => statSync("."))?.nlink === 0) end();
    endIfUnused();
  }, checkEveryMs);

  await untilAborted(ending.signal);
  listener.close();
  await hub.stop();
  rmSync(folder, { recursive: true, force: true });
}

const [, bundle = "", folder = "", owner = ""] = process.argv;
main(bundle, folder, owner).then(
  () => process.exit(),
  (error: unknown) => {
    process.stderr.write(`${messageOf(error)}\n`);
    process.exit(1);
  },
);
