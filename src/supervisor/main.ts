/**
 * The supervisor of one pod: `node BUNDLE FOLDER [FD]`, where FD is a connection that farlet has already made.
 * It needs no cluster, and exits once the pod has finished.
 */
import { once } from "node:events";
import { rmSync, statSync } from "node:fs";
import { createServer, Socket } from "node:net";
import { tryLock } from "../host/lock.ts";
import { messageOf } from "../kube/log.ts";
import { sleep } from "../kube/time.ts";
import { ChannelServer } from "./channel/channel-server.ts";
import { PodRunner } from "./pod/pod-runner.ts";
import { PodState } from "./pod/pod-state.ts";
import { channelSocket, podFolder, supervisorLock } from "./protocol/pod-folder.ts";
import { ApptainerRuntime } from "./runtimes/apptainer/runtime.ts";
import { processRuntime } from "./runtimes/process.ts";
import { PodVolumes } from "./volumes/pod-volumes.ts";

const abandonedCheckMs = 5000;
/** How long the last output of an exec may take to be read once the pod has finished. */
const lingerMs = 30_000;
/** The grace period when the supervisor itself is told to go, as by a host that shuts down. */
const suspendGraceSeconds = 5;

async function main(path: string, connection: string | undefined): Promise<void> {
  // The socket's whole path may be longer than an address can be.
  process.chdir(path);
  if ("holder" in tryLock(path, supervisorLock)) return;
  const folder = podFolder(path);
  const pod = new PodState(folder);
  if (pod.status.finished) return;
  const { runtime, hostname, workload } = pod.spec;
  const volumes = new PodVolumes(path, workload.uid);
  const runner = new PodRunner(
    pod,
    runtime.type === "process"
      ? processRuntime(folder, runtime, hostname)
      : new ApptainerRuntime(pod, runtime, volumes),
    volumes,
  );
  const channels = new ChannelServer(pod, runner);

  rmSync(channelSocket, { force: true });
  const listener = createServer((socket) => channels.accept(socket)).listen(channelSocket);
  await once(listener, "listening");
  if (connection) channels.accept(new Socket({ fd: Number(connection) }));

  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) {
    process.on(signal, () => pod.suspend(Math.min(suspendGraceSeconds, pod.spec.terminationGracePeriodSeconds)));
  }
  // Node.js would open its debugger to every user of the host.
  process.on("SIGUSR1", () => {});
  // Without its folder nobody could find this pod again. The guard ends its containers.
  const { ino } = statSync(".");
  setInterval(() => statSync(path, { throwIfNoEntry: false })?.ino === ino || process.exit(1), abandonedCheckMs);

  await runner.run();
  listener.close();
  await Promise.race([channels.close(), sleep(lingerMs)]);
}

main(process.argv[2] ?? "", process.argv[3]).then(
  () => process.exit(0),
  (error: unknown) => {
    process.stderr.write(`${messageOf(error)}\n`);
    process.exit(1);
  },
);
