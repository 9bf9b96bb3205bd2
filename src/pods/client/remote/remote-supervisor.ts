import { randomBytes } from "node:crypto";
import type { Duplex } from "node:stream";
import { childController } from "../../../async/abort.ts";
import { backoffMs, sleep } from "../../../async/time.ts";
import { messageOf } from "../../../data/errors.ts";
import type { Pod } from "../../../kube/api/types.ts";
import type { LogOptions, PodEvent } from "../../../sdk/provider.ts";
import { SupervisorClient } from "../../../site/pods/supervisor-client.ts";
import { type Site, SiteError } from "../../../site/site.ts";
import type { Announcement, JobSpec } from "../../protocol/job.ts";
import type { PodFolder, SupervisorSpec, SupervisorStatus } from "../../protocol/pod-folder.ts";
import { withoutSecrets } from "../../protocol/secret-spec.ts";
import { apiCallFailed, carryApiCall } from "../host-network/api-route.ts";
import type { RuntimePlanner } from "../runtimes/planner.ts";
import { logInstance } from "../supervised-streams.ts";
import { connectToJob } from "./connect.ts";
import { openStream } from "./remote-streams.ts";

export interface RemoteOptions {
  site: Site;
  folder: PodFolder;
  /** What the folder has. */
  spec: SupervisorSpec | undefined;
  job: Omit<JobSpec, "key" | "podIPMark">;
  apiServer: RuntimePlanner["apiServer"];
  signal: AbortSignal;
  /** The announcement or the status is new. */
  changed(this: void, before: SupervisorStatus | undefined): void;
  event(this: void, event: PodEvent): void;
}

/** farlet's side of a supervisor that a scheduler starts on some host. Its files are the truth, but may show late. */
export class RemoteSupervisor {
  readonly client: SupervisorClient;
  readonly job: JobSpec;
  /** What the supervisor was last told. */
  spec: SupervisorSpec | undefined;
  announcement: Announcement | undefined;
  status: SupervisorStatus | undefined;
  readonly #options: RemoteOptions;
  readonly #following: AbortController;
  #isFollowed = false;

  constructor(options: RemoteOptions) {
    this.#options = options;
    this.#following = childController(options.signal);
    this.client = new SupervisorClient(options.site, options.folder, JSON.stringify(options.spec) ?? "");
    this.spec = options.spec;
    const { key = randomBytes(32).toString("hex"), podIPMark = `pod-ip-${randomBytes(12).toString("hex")}` } =
      options.spec?.job ?? {};
    this.job = { key, podIPMark, ...options.job };
  }

  async apply(spec: SupervisorSpec): Promise<void> {
    await this.client.apply(spec);
    this.spec = spec;
  }

  /** Reads what the files say now, and from the announcement on follows the supervisor over its channel. */
  async readFiles(): Promise<void> {
    const { site, folder } = this.#options;
    const announcing = this.announcement ? undefined : site.readRecord(this.job.announcement, 1);
    // Asked for at once, which saves a round trip.
    const reading = this.status?.finished ? undefined : site.readRecord(folder.status, 1);
    reading?.catch(() => {});
    if (announcing) {
      const announcement = (await announcing) as Announcement | undefined;
      this.announcement ??= announcement;
      if (!this.announcement) return;
    }
    try {
      const status = (await reading) as SupervisorStatus | undefined;
      if (status) this.#take(status);
    } finally {
      // The status is read first, which saves a connection to a job that is long over.
      if (!this.#isFollowed) void this.#follow();
    }
  }

  /** Its job has ended, so its port may be anyone's. */
  leave(): void {
    this.#following.abort();
  }

  async connect(signal: AbortSignal): Promise<Duplex> {
    const { announcement } = this;
    if (!announcement || this.#following.signal.aborted) throw new Error("the pod's job is not running");
    return connectToJob(announcement, this.job.key, signal, this.#options.site.dial).catch((error: unknown) => {
      if (error instanceof SiteError) throw error;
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
    const { site, folder } = this.#options;
    await site.refreshFolder(folder.path).catch((error: unknown) => {
      // For any other failure, the reader says why the folder cannot be read.
      if (error instanceof SiteError) throw error;
    });
    // A job that was killed has not marked the end of its logs.
    yield* site.readLog(folder.logs(container), instance, { ...options, over: this.#following.signal });
  }

  /** For a pod that will not run again. What cannot be rewritten now goes with its folder. */
  async dropSecrets(): Promise<void> {
    if (this.spec) await this.apply(withoutSecrets(this.spec)).catch(() => {});
  }

  async remove(): Promise<void> {
    this.leave();
    await this.#options.site.removeTree(this.client.folder.path);
    await this.#options.site.removeFile(this.job.announcement);
  }

  /** A file that was read slowly, or shows late, may be older than what the channel has told. */
  #take(status: SupervisorStatus): void {
    const before = this.status;
    if (before && (status.revision ?? 0) <= (before.revision ?? 0)) return;
    this.status = status;
    this.#options.changed(before);
  }

  async #carryApiCall(): Promise<void> {
    const { signal } = this.#following;
    const { apiServer: server } = this.#options;
    try {
      if (server) await carryApiCall(await this.connect(signal), server, signal);
    } catch (error) {
      if (!signal.aborted) this.#options.event(apiCallFailed(messageOf(error)));
    }
  }

  async #follow(): Promise<void> {
    const { signal } = this.#following;
    const { changed, event } = this.#options;
    const observer = {
      status: (status: SupervisorStatus) => this.#take(status),
      event,
      apiCallWaits: () => void this.#carryApiCall(),
    };
    this.#isFollowed = true;
    if (!this.status) changed(undefined);
    for (let failures = 1; !signal.aborted && !this.status?.finished; failures++) {
      try {
        await this.client.watch(await this.connect(signal), observer, signal);
        failures = 1;
      } catch (error) {
        // The node tells of a link that is down, and the job is tried again soon after it is back.
        if (error instanceof SiteError) failures = Math.min(failures, 5);
        const message = `${messageOf(error)}. Status and logs come through the work folder; exec and port-forward fail.`;
        if (failures === 8 && !signal.aborted) event({ type: "Warning", reason: "JobUnreachable", message });
      }
      // The poll reads them too, and tells of a failure.
      if (!signal.aborted) await this.readFiles().catch(() => {});
      if (!this.status?.finished) await sleep(backoffMs({ initialMs: 100, maxMs: 30_000 }, failures), signal);
    }
  }
}
