import { randomBytes } from "node:crypto";
import { rm } from "node:fs/promises";
import { dirname } from "node:path";
import type { Duplex } from "node:stream";
import { childController } from "../../../async/abort.ts";
import { backoffMs, sleep } from "../../../async/time.ts";
import { messageOf } from "../../../data/errors.ts";
import { readVersioned, refreshFolder } from "../../../host/files.ts";
import { removeTree } from "../../../host/remove-tree.ts";
import type { Pod } from "../../../kube/api/types.ts";
import type { LogOptions, PodEvent } from "../../../sdk/provider.ts";
import type { Announcement, JobSpec } from "../../protocol/job.ts";
import { podFolder, type SupervisorStatus } from "../../protocol/pod-folder.ts";
import { withoutSecrets } from "../../protocol/secret-spec.ts";
import { containerLogs, logInstance } from "../supervised-streams.ts";
import { SupervisorClient } from "../supervisor-client.ts";
import { connectToJob } from "./connect.ts";
import { openStream } from "./remote-streams.ts";

export interface RemoteOptions extends Omit<JobSpec, "key" | "podIPMark"> {
  folder: string;
  signal: AbortSignal;
  /** The announcement or the status is new. */
  changed(this: void, before: SupervisorStatus | undefined): void;
  event(this: void, event: PodEvent): void;
}

/** farlet's side of a supervisor that a scheduler starts on some host. Its files are the truth, but may show late. */
export class RemoteSupervisor {
  readonly client: SupervisorClient;
  readonly job: JobSpec;
  announcement: Announcement | undefined;
  status: SupervisorStatus | undefined;
  readonly #options: RemoteOptions;
  readonly #following: AbortController;

  constructor(options: RemoteOptions) {
    const { announcement, site, networkInterface, scratchDir, binDir } = options;
    this.#options = options;
    this.#following = childController(options.signal);
    this.client = new SupervisorClient(podFolder(options.folder));
    const { key = randomBytes(32).toString("hex"), podIPMark = `pod-ip-${randomBytes(12).toString("hex")}` } =
      this.client.spec?.job ?? {};
    this.job = { key, podIPMark, announcement, site, networkInterface, scratchDir, binDir };
  }

  /** Reads what the files say now, and from the announcement on follows the supervisor over its channel. */
  look(): void {
    if (!this.announcement) {
      refreshFolder(dirname(this.job.announcement));
      this.announcement = readVersioned<Announcement>(this.job.announcement, 1);
      if (!this.announcement) return;
      this.#options.changed(this.status);
      void this.#follow();
    }
    if (this.status?.finished) return;
    refreshFolder(this.client.folder.path);
    const status = readVersioned<SupervisorStatus>(this.client.folder.status, 1);
    if (status) this.#take(status);
  }

  /** Its job has ended, so its port may be anyone's. */
  leave(): void {
    this.#following.abort();
  }

  async connect(signal: AbortSignal): Promise<Duplex> {
    const { announcement } = this;
    if (!announcement || this.#following.signal.aborted) throw new Error("the pod's job is not running");
    return connectToJob(announcement, this.job.key, signal).catch((error: unknown) => {
      throw new Error(`cannot reach the pod's job on ${announcement.host}: ${messageOf(error)}`, { cause: error });
    });
  }

  async portForward(port: number, signal: AbortSignal): Promise<Duplex> {
    return openStream(await this.connect(signal), { type: "portForward", port }, signal);
  }

  /** From the job while it runs, since its host may not yet have written out what it has. */
  async *logs(pod: Pod, container: string, options: LogOptions): AsyncGenerator<Buffer, void> {
    const { follow, timestamps, tailLines, since, signal } = options;
    const instance = logInstance(pod, container, options);
    const request = {
      type: "logs",
      container,
      instance,
      follow,
      timestamps,
      tailLines,
      sinceMs: since?.getTime(),
    } as const;
    const socket = this.client.isWatching ? await this.connect(signal).catch(() => undefined) : undefined;
    const stream = socket && (await openStream(socket, request, signal).catch(() => undefined));
    if (stream) return yield* stream as AsyncIterable<Buffer, void>;
    try {
      refreshFolder(this.client.folder.path);
    } catch {
      // The reader says why the folder cannot be read.
    }
    // A job that was killed has not marked the end of its logs.
    yield* containerLogs(this.client.folder, pod, container, options, this.#following.signal);
  }

  /** For a pod that will not run again. What cannot be rewritten now goes with its folder. */
  async dropSecrets(): Promise<void> {
    const { spec } = this.client;
    if (spec) await this.client.apply(withoutSecrets(spec)).catch(() => {});
  }

  async remove(): Promise<void> {
    this.leave();
    await removeTree(this.client.folder.path);
    await rm(this.job.announcement, { force: true });
  }

  #take(status: SupervisorStatus): void {
    const before = this.status;
    if (before && (status.revision ?? 0) <= (before.revision ?? 0)) return;
    this.status = status;
    this.#options.changed(before);
  }

  async #follow(): Promise<void> {
    const { signal } = this.#following;
    const { event } = this.#options;
    // The status is read first, which saves a connection to a job that is long over.
    await Promise.resolve();
    for (let failures = 1; !signal.aborted && !this.status?.finished; failures++) {
      try {
        await this.client.watch(await this.connect(signal), { status: (status) => this.#take(status), event }, signal);
        failures = 1;
      } catch (error) {
        const message = `${messageOf(error)}. Status and logs come through the work folder; exec and port-forward fail.`;
        if (failures === 8 && !signal.aborted) event({ type: "Warning", reason: "JobUnreachable", message });
      }
      try {
        if (!signal.aborted) this.look();
      } catch {
        // The poll reads them too, and tells.
      }
      if (!this.status?.finished) await sleep(backoffMs({ initialMs: 100, maxMs: 30_000 }, failures), signal);
    }
  }
}
