/**
 * The supervisor of one pod: `node BUNDLE FOLDER [FD]`, where FD is a connection that farlet has already made.
 * It needs no cluster, and exits once the pod has finished.
 */

import { once } from "node:events";
import { rmSync } from "node:fs";
import { createServer, Socket, type Server } from "node:net";
import { join } from "node:path";
import { sleep } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";
import { tryLock } from "../../host/lock.ts";
import { jobWords, type JobSpec } from "../protocol/job.ts";
import {
  channelSocket,
  podFolder,
  supervisorLock,
  type PodFolder,
  type SupervisorSpec,
} from "../protocol/pod-folder.ts";
import { ChannelServer } from "./channel/channel-server.ts";
import { chooseApiWay, type ApiWay } from "./host-network/api-way.ts";
import { keepHostsFile } from "./host-network/hosts-keeper.ts";
import { claimPorts } from "./host-network/port-claims.ts";
import { jobExitCode } from "./job/exit-code.ts";
import { joinAsJob, scratchFolder } from "./job/join.ts";
import { stopBeforeJobEnds } from "./job/notices.ts";
import { SignalShields } from "./job/signal-shields.ts";
import { handleSlurmSignals } from "./job/signals.ts";
import { SlurmClients } from "./job/slurm-clients.ts";
import { logsWritten } from "./logs/log-writer.ts";
import { PodState, readSpec } from "./pod-state.ts";
import { followFolder } from "./pod/abandonment.ts";
import { PodRunner } from "./pod/pod-runner.ts";
import { apptainerRuntime } from "./runtimes/apptainer/runtime.ts";
import { processRuntime } from "./runtimes/process.ts";
import { answerAsOwner, asOwnerFlag } from "./volumes/as-owner.ts";
import { walkTask } from "./volumes/find-within.ts";
import { groupTask } from "./volumes/fs-group.ts";
import { PodVolumes } from "./volumes/pod-volumes.ts";

/** Where the channel cannot connect, or a file shows later than the word of it, a job still follows its folder. */
const reloadMs = 2000;
/** How long the last output of an exec may take to be read, or that of a container to be written, once the pod has finished. */
const lingerMs = 30_000;
/** How long a job waits for its idle step to end, which Slurm would otherwise record as cancelled. */
const stepMs = 2000;
/** The grace period when the supervisor itself is told to go, as by a host that shuts down. */
const suspendGraceSeconds = 5;

function assemble(
  pod: PodState,
  rootsFolder: string,
  { shields, api }: { shields?: SignalShields; api?: ApiWay } = {},
): { runner: PodRunner; channels: ChannelServer } {
  const { folder } = pod;
  const { runtime, workload } = pod.spec;
  const volumes = new PodVolumes(folder.path, workload.uid);
  const runner = new PodRunner(
    pod,
    runtime.type === "process"
      ? processRuntime(pod, runtime)
      : apptainerRuntime({ pod, programs: runtime, volumes, rootsFolder, shields }),
    volumes,
  );
  keepHostsFile(pod, api?.hostsLines);
  return { runner, channels: new ChannelServer(pod, runner, api?.relay) };
}

async function close(listener: Server, channels: ChannelServer): Promise<void> {
  listener.close();
  await Promise.race([Promise.all([channels.close(), logsWritten()]), sleep(lingerMs)]);
}

async function superviseHere(folder: PodFolder, spec: SupervisorSpec, connection: string | undefined): Promise<void> {
  if ("holder" in tryLock(folder.path, supervisorLock)) return;
  const api = await chooseApiWay(spec);
  const pod = new PodState(folder, api.complete);
  if (pod.status.finished) return;
  const { runner, channels } = assemble(pod, join(folder.path, "containers"), { api });

  const listener = createServer((socket) => channels.accept(socket));
  const listen = async (): Promise<void> => {
    listener.close();
    rmSync(channelSocket, { force: true });
    await once(listener.listen(channelSocket), "listening");
  };
  await listen();
  // A socket is reached only through the mount on which it was made.
  followFolder(folder.path, listen);
  if (connection) channels.accept(new Socket({ fd: Number(connection) }));
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) {
    process.on(signal, () => pod.suspend(Math.min(suspendGraceSeconds, pod.spec.terminationGracePeriodSeconds)));
  }
  await runner.run();
  await close(listener, channels);
}

async function superviseAsJob(folder: PodFolder, spec: SupervisorSpec, job: JobSpec): Promise<void> {
  followFolder(folder.path);
  const api = await chooseApiWay(spec);
  const releasePorts = await claimPorts(spec, job);
  const joined = await joinAsJob(job);
  if (!joined) return;
  const pod = new PodState(folder, (text) => api.complete(text).replaceAll(job.podIPMark, joined.address));
  const { site } = joined;
  handleSlurmSignals(pod, site.killWaitSeconds);
  const noticed = stopBeforeJobEnds(pod, new SlurmClients(job.binDir), site);
  const scratch = scratchFolder(job, folder, pod.spec.workload.uid);
  const shields = site.signalsAll === false ? undefined : new SignalShields();
  const { runner, channels } = assemble(pod, scratch.path, { shields, api });
  joined.listener.on("secureConnection", (socket: Socket) => channels.accept(socket));
  setInterval(() => pod.reload(), reloadMs);
  await runner.run(() => {
    releasePorts();
    return scratch.remove();
  });
  process.exitCode = jobExitCode(pod.spec, pod.status);
  await Promise.all([close(joined.listener, channels), Promise.race([noticed, sleep(stepMs)])]);
}

async function main(path: string, connection: string | undefined): Promise<void> {
  // Node.js would open its debugger to every user of the host.
  process.on("SIGUSR1", () => {});
  if (path === asOwnerFlag) return answerAsOwner([walkTask, groupTask]);
  // The socket's whole path may be longer than an address can be.
  process.chdir(path);
  const folder = podFolder(path);
  const spec = readSpec(folder);
  await (spec.job ? superviseAsJob(folder, spec, spec.job) : superviseHere(folder, spec, connection));
}

main(process.argv[2] ?? "", process.argv[3]).then(
  () => process.exit(),
  (error: unknown) => {
    process.stderr.write(`${jobWords.supervisor}: ${messageOf(error)}\n`);
    process.exit(1);
  },
);
