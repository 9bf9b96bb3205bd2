/**
 * Without subordinate ids a container has one identity, and the kernel refuses it any other owner or user. Stock entry
 * points start as root, chown their data and drop to their own user, so we answer those calls in the kernel's place.
 * A chown succeeds and does nothing. A process that drops to another user moves into a user namespace in which the one
 * identity has the new number: it then is that user, and owns all the files.
 */

import { readFileSync } from "node:fs";
import { constants } from "node:os";
import { ignoringErrors } from "../../../../../data/errors.ts";
import { signalProcess, statusOf } from "../../../../../host/process-identity.ts";
import type { PodEvent } from "../../../../../sdk/provider.ts";
import type { SeccompRule } from "../../../../protocol/seccomp-profile.ts";
import { Launcher } from "../../../launcher/launcher.ts";
import { AT_FDCWD, CLONE_NEWUSER, O_CLOEXEC } from "../../../launcher/linux.ts";
import { hostArchitecture } from "../../../launcher/program.ts";
import { loadFilter, masked } from "../../../launcher/seccomp-filter.ts";
import { abis } from "../../../launcher/system-calls.ts";
import type { Ids } from "../../../launcher/user-namespace.ts";
import { Listener, tieToSupervisor, type Notification } from "./listener.ts";
import { idCalls, outcomeOf, unchanged, type IdCall } from "./requests.ts";
import { capabilitiesIn, switchIds, switchingCalls } from "./switch-ids.ts";
import { Tracee } from "./tracee.ts";

const [CAP_CHOWN, CAP_SETGID, CAP_SETUID] = [0, 6, 7];
/** Where each has the owner among its arguments. The group follows it. */
const chownCalls = { chown: 1, lchown: 1, fchown: 1, fchownat: 2 };
/** Only a process of one thread can change its namespace. One of several gets this long to run a new program, as gosu does. */
const tracingMs = 10_000;
/** A process's first thread is the likeliest to run that program. */
const mostTracers = { first: 256, other: 64 };
const mostLingering = 64;

const explanation =
  "A chown succeeds but changes no owner, further groups have no effect, and a process that drops to " +
  "another user gets that user's number and still owns every file.";

function rulesFor(capabilities: readonly number[]): SeccompRule[] {
  const callsOf = (id: string): string[] =>
    Object.entries(idCalls).flatMap(([name, call]) => (call.id === id ? name : []));
  const chown = Object.entries(chownCalls).flatMap(([name, index]): SeccompRule[] => [
    ...[0, unchanged].flatMap((uid) =>
      [0, unchanged].map((gid): SeccompRule => ({
        names: [name],
        action: "SCMP_ACT_ALLOW",
        args: [masked(index, unchanged, uid), masked(index + 1, unchanged, gid)],
      })),
    ),
    { names: [name], action: "SCMP_ACT_NOTIFY" },
  ]);
  const byCapability: [number, SeccompRule[]][] = [
    [CAP_CHOWN, chown],
    [CAP_SETUID, [{ names: callsOf("uid"), action: "SCMP_ACT_NOTIFY" }]],
    [
      CAP_SETGID,
      [
        { names: callsOf("gid"), action: "SCMP_ACT_NOTIFY" },
        { names: ["setgroups"], action: "SCMP_ACT_ERRNO", errnoRet: 0 },
      ],
    ],
  ];
  return byCapability.flatMap(([capability, rules]) => (capabilities.includes(capability) ? rules : []));
}

/** The account's further groups cannot be dropped, and have no number in a container. */
function hiddenGroups(): SeccompRule[] {
  const hasFurther = process.getgroups?.().some((gid) => gid !== process.getegid?.());
  return hasFurther ? [{ names: ["getgroups"], action: "SCMP_ACT_ERRNO", errnoRet: 0 }] : [];
}

interface Caller {
  process: number;
  isAlone: boolean;
  ids: Ids;
  mayChangeGroup: boolean;
}

function callerOf(thread: number): Caller {
  const read = (name: string): string => readFileSync(`/proc/${thread}/${name}`, "latin1");
  const field = statusOf(thread);
  return {
    process: Number(field("Tgid")),
    isAlone: field("Threads") === "1",
    ids: { uid: Number.parseInt(read("uid_map")), gid: Number.parseInt(read("gid_map")) },
    mayChangeGroup: (capabilitiesIn(field("CapEff")) & (1 << CAP_SETGID)) !== 0,
  };
}

/** Of one pod. */
export class OneIdentity {
  readonly #event: (event: PodEvent) => void;
  /** Those whose command has ended, and has left a process behind. Before Linux 6.11 a zombie counts as one. */
  readonly #lingering = new Set<Listener>();
  /** The ids that traced threads are to get. */
  readonly #traced = new Map<number, { ids: Ids }>();
  /** The last thread that could not move, as in a chroot. On older kernels it makes its call a second time. */
  #stuck: number | undefined;
  #told = false;
  /** Why the pod, or the container that started last, has one. */
  reason = "";

  constructor(event: (event: PodEvent) => void) {
    this.#event = event;
  }

  /** Answers the calls of all that the launcher becomes. Gives the rules that a profile must put first for that to work. */
  async attend(
    launcher: Launcher,
    folder: string,
    { uid }: Ids,
    capabilities: readonly number[],
  ): Promise<SeccompRule[]> {
    const [answered, hidden] = [uid === 0 ? rulesFor(capabilities) : [], hiddenGroups()];
    const defaultAction = "SCMP_ACT_ALLOW";
    if (hidden.length > 0) await loadFilter(launcher, { defaultAction, syscalls: hidden }, false);
    const listener =
      answered.length > 0 && (await Listener.install(launcher, folder, { defaultAction, syscalls: answered }));
    if (!listener) return [];
    // Without a listener the kernel refuses these calls.
    const served = this.#serve(listener, folder).catch(() => {});
    void launcher.exited.then(() => this.#linger(listener, served));
    return switchingCalls;
  }

  async #linger(listener: Listener, served: Promise<void>): Promise<void> {
    // The oldest are the likeliest to serve a daemon, and not the zombies of a probe.
    if (this.#lingering.size >= mostLingering) return listener.end();
    this.#lingering.add(listener);
    await served;
    this.#lingering.delete(listener);
  }

  async #serve(listener: Listener, folder: string): Promise<void> {
    const { numbers } = abis[hostArchitecture()];
    for await (const notification of listener.notifications()) {
      const call = (Object.keys(idCalls) as IdCall[]).find((name) => numbers.get(name) === notification.number);
      if (!call) this.tell();
      await listener.answer(notification, call ? await this.#setIds(call, notification, folder) : 0);
    }
  }

  /** Once for the pod, when it first matters. */
  tell(): void {
    const message = `This pod has one identity on its host: ${this.reason}. ${explanation}`;
    if (!this.#told) this.#event({ type: "Normal", reason: "OneIdentity", message });
    this.#told = true;
  }

  /** Gives the errno of the answer. */
  async #setIds(call: IdCall, { thread, args }: Notification, folder: string): Promise<number> {
    const caller = ignoringErrors(() => callerOf(thread));
    if (!caller) return constants.errno.ESRCH;
    const traced = this.#traced.get(thread);
    const outcome = outcomeOf(call, args, { ...caller, ids: traced?.ids ?? caller.ids });
    if (outcome === "unchanged") return 0;
    if (outcome === "refused") return constants.errno.EPERM;
    this.tell();
    if (outcome === "pretended" || thread === this.#stuck) return 0;
    if (traced) traced.ids = outcome;
    // The threads of a process must all get one answer, or its C library aborts.
    else if (this.#traced.size < mostTracers[thread === caller.process ? "first" : "other"])
      await this.#trace(thread, caller, outcome, folder).catch(() => {});
    return 0;
  }

  /** Resolves once the thread cannot go on unseen. */
  async #trace(thread: number, caller: Caller, ids: Ids, folder: string): Promise<void> {
    const tracer = await Launcher.start(folder);
    const wanted = { ids };
    const timer = setTimeout(() => signalProcess(tracer.pid, "SIGKILL"), tracingMs);
    const forget = (): void => {
      clearTimeout(timer);
      if (this.#traced.get(thread) === wanted) this.#traced.delete(thread);
    };
    const end = (): void => {
      forget();
      tracer.close();
    };
    const move = async (tracee: Tracee): Promise<void> => {
      await tracee.nextCall();
      forget();
      if (!(await switchIds(tracer, tracee, caller.ids, wanted.ids))) this.#stuck = thread;
      await tracee.release();
    };
    try {
      // Only from a namespace's parent may its ids be written.
      await tracer.call(
        "setns",
        await tracer.call("openat", AT_FDCWD, `/proc/${thread}/ns/user`, O_CLOEXEC),
        CLONE_NEWUSER,
      );
      await tieToSupervisor(tracer);
      const tracee = await Tracee.seize(tracer, thread, !caller.isAlone);
      this.#traced.set(thread, wanted);
      move(tracee).then(end, end);
    } catch (error) {
      end();
      throw error;
    }
  }
}
