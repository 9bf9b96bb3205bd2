/**
 * The supervisor of one pod: `node BUNDLE FOLDER [FD]`, where FD is a connection that farlet has already made.
 * It needs no cluster, and exits once the pod has finished. With one of `allocationFlags` in the place of FD, the
 * folder is that of a shared allocation, and the process supervises the pods that are offered there. With one of
 * `rankFlags` it is a task of an MPI pod.
 */

import { once } from "node:events";
import { rmSync } from "node:fs";
import { createServer, Socket } from "node:net";
import { join } from "node:path";
import { untilAborted } from "../../async/abort.ts";
import { messageOf } from "../../data/errors.ts";
import { actAsHelper } from "../../host/helper-process.ts";
import { tryLock } from "../../host/lock.ts";
import { allocationFlags } from "../protocol/allocation.ts";
import { jobWords, type JobSpec } from "../protocol/job.ts";
import {
  channelSocket,
  podFolder,
  supervisorLock,
  type PodFolder,
  type SupervisorSpec,
} from "../protocol/pod-folder.ts";
import { runAllocation, runSlot } from "./allocation/start.ts";
import { assemble, close } from "./assemble.ts";
import { chooseApiWay } from "./host-network/api-way.ts";
import { claimPorts } from "./host-network/port-claims.ts";
import { attendJob } from "./job/attend-job.ts";
import { Job } from "./job/job.ts";
import { runInJob } from "./job/run-in-job.ts";
import { removeHostFiles } from "./mpi/rank-host.ts";
import { runRank } from "./mpi/rank.ts";
import { rankFlags } from "./mpi/steps.ts";
import { PodState, readSpec } from "./pod-state.ts";
import { followFolder } from "./pod/abandonment.ts";
import { answerAsOwner, asOwnerFlag } from "./volumes/as-owner.ts";
import { walkTask } from "./volumes/find-within.ts";
import { groupTask } from "./volumes/fs-group.ts";

/** The grace period when the supervisor itself is told to go, as by a host that shuts down. */
const suspendGraceSeconds = 5;

async function superviseHere(folder: PodFolder, spec: SupervisorSpec, connection: string | undefined): Promise<void> {
  if ("holder" in tryLock(folder.path, supervisorLock)) return;
  const api = await chooseApiWay(spec);
  const pod = new PodState(folder, api.complete);
  if (pod.status.finished) return;
  const { runner, channels } = assemble({ pod, rootsFolder: join(folder.path, "containers") }, api);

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
  await close(pod, listener, channels);
}

async function superviseAsJob(folder: PodFolder, spec: SupervisorSpec, jobSpec: JobSpec): Promise<void> {
  followFolder(folder.path);
  const releasePorts = await claimPorts(spec, jobSpec);
  const job = new Job(jobSpec);
  const began = (pod: PodState): void => void untilAborted(pod.ending).then(() => job.close());
  await attendJob(job, () => runInJob(job, folder, spec, { releasePorts, began }));
}

async function main(path: string, argument: string | undefined): Promise<void> {
  actAsHelper();
  if (path === asOwnerFlag) return answerAsOwner([walkTask, groupTask]);
  // The socket's whole path may be longer than an address can be.
  process.chdir(path);
  if (argument === allocationFlags.job) return runAllocation(path);
  if (argument === allocationFlags.task) return runSlot(path);
  const folder = podFolder(path);
  if (argument === rankFlags.rank) return runRank(folder);
  const spec = readSpec(folder);
  if (argument === rankFlags.sweep) return removeHostFiles(folder, spec);
  await (spec.job ? superviseAsJob(folder, spec, spec.job) : superviseHere(folder, spec, argument));
}

main(process.argv[2] ?? "", process.argv[3]).then(
  () => process.exit(),
  (error: unknown) => {
    process.stderr.write(`${jobWords.supervisor}: ${messageOf(error)}\n`);
    process.exit(1);
  },
);
