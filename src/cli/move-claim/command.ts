import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { childController } from "../../async/abort.ts";
import { withDeadline } from "../../async/time.ts";
import type { Config } from "../../config/config.ts";
import { messageOf } from "../../data/errors.ts";
import * as resources from "../../kube/api/resources.ts";
import { KubeClient } from "../../kube/client/client.ts";
import { loadConnection } from "../../kube/client/connection/load.ts";
import { missingRights, right, someOf } from "../../kube/client/rights.ts";
import { LeaseHolder } from "../../kube/runtime/lease.ts";
import { escapeControls } from "../../telemetry/log-text.ts";
import { silentLogger } from "../../telemetry/log.ts";
import { version } from "../../version.ts";
import { configOf } from "../config-options.ts";
import { amendRecord, findVolume } from "./binding.ts";
import type { MoveClaimOptions } from "./grammar.ts";
import { copyAndProve, settle } from "./move.ts";
import { describePlan, placesOf, planMove } from "./plan.ts";
import { findMove, type Move, moveLabelOf } from "./record.ts";
import type { Session } from "./session.ts";

const leaseMs = 30_000;
/** Less than farlet gives any command to stop. */
const afterSignalMs = 45_000;

async function requireRights({ client, ref: { namespace }, signal }: Session): Promise<void> {
  const rights = [
    right(resources.persistentVolumes, "get list patch"),
    right(resources.storageClasses, "list"),
    right(resources.nodes, "list"),
    right(resources.namespaces, "get"),
    right(resources.persistentVolumeClaims, "get create patch delete", { namespace }),
    right(resources.pods, "get list create delete", { namespace }),
    right(resources.pods, "create", { subresource: "exec", namespace }),
    right(resources.leases, "get create update delete", { namespace }),
  ];
  const missing = await missingRights(client, rights, signal);
  if (missing.length > 0) throw new Error(`this user may not ${someOf(missing)}: give --kubeconfig an administrator's`);
}

/** One command at a time works on a claim. `work` must stop with its signal, which aborts before another may begin. */
async function alone(session: Session, work: (held: AbortSignal) => Promise<void>): Promise<void> {
  const { client, ref, signal, say } = session;
  const lock = { namespace: ref.namespace, name: `farlet-move-${moveLabelOf(ref)}` };
  const warn = ({ holder, error }: Record<string, unknown>): void =>
    say(
      holder
        ? "Waiting for another move of this claim to end, or to prove dead."
        : `The move's Lease fails: ${messageOf(error)}`,
    );
  const identity = `${hostname()}_${randomUUID()}`;
  const lease = new LeaseHolder(client, {
    ...lock,
    identity,
    durationMs: leaseMs,
    fenced: true,
    log: { ...silentLogger, warn },
  });
  await lease.acquire(signal);
  const held = new AbortController();
  const keeping = lease.keep(held.signal).catch((error: unknown) => held.abort(error));
  try {
    await work(held.signal);
  } finally {
    held.abort();
    await keeping;
    const { metadata, spec } = (await client.find(resources.leases, lock, { timeoutMs: 2000 }).catch(() => {})) ?? {};
    if (spec?.holderIdentity === identity)
      await client
        .delete(resources.leases, lock, { resourceVersion: metadata?.resourceVersion, timeoutMs: 2000 })
        .catch(() => {});
  }
}

/**
 * The old volume stays if the user now wants the claim elsewhere, and if the claim has owners: one may have gone since,
 * and would take the new claim with it.
 */
async function resume(session: Session, config: Config, options: MoveClaimOptions, earlier: Move): Promise<void> {
  const places = await placesOf(session, config);
  const [wanted, copy] = [places.named(options.to), earlier.target && (await findVolume(session, earlier.target))];
  const isDoubtful =
    copy && (places.of(copy).remote !== wanted.remote || earlier.claim.metadata?.ownerReferences?.length);
  session.say("An earlier move of this claim was cut short.");
  const keepsSource = Boolean(earlier.keepsSource || options.keepSource || isDoubtful);
  await settle(session, await amendRecord(session, earlier, { keepsSource }));
}

/** Calls `begun` with the id of its own attempt. */
async function move(
  session: Session,
  config: Config,
  options: MoveClaimOptions,
  begun: (id: string) => void,
): Promise<void> {
  const earlier = await findMove(session);
  if (earlier) await resume(session, config, options, earlier);
  const plan = await planMove(session, config, options);
  if (!plan) return;
  begun(plan.id);
  await copyAndProve(session, plan);
  const proven = await findMove(session);
  if (!proven || (await settle(session, proven)) === "undone") throw new Error("the new volume has been deleted");
}

/** A move that fails or is interrupted does not leave the claim locked, unless the cluster keeps it from going on. */
async function moveOrSettle(
  session: Session,
  held: AbortSignal,
  config: Config,
  options: MoveClaimOptions,
): Promise<void> {
  const work = childController(held);
  const stop = (): void => work.abort(new Error("interrupted"));
  if (session.signal.aborted) stop();
  session.signal.addEventListener("abort", stop);
  let id: string | undefined;
  try {
    await move({ ...session, signal: work.signal }, config, options, (begun) => (id = begun));
  } catch (error) {
    work.abort();
    const outcome = await withDeadline(afterSignalMs, held, async (signal) => {
      const own = { ...session, signal };
      const left = await findMove(own);
      // An earlier move is for `resume` alone to settle.
      return left && (left.id === id ? settle(own, left) : "stuck");
    }).catch(() => "stuck");
    if (outcome === "finished") return;
    const advice = outcome === "stuck" ? ". Nothing is lost, but the claim may be locked: run this command again" : "";
    throw new Error(messageOf(error) + advice, { cause: error });
  }
}

async function preview(session: Session, config: Config, options: MoveClaimOptions): Promise<void> {
  const earlier = await findMove(session);
  if (earlier)
    return session.say(
      `A move of this claim is under way or was cut short. It would first be ${earlier.target ? "finished" : "undone"}.`,
    );
  const plan = await planMove(session, config, options);
  if (!plan) return;
  describePlan(plan).forEach((step, index) => session.say(`${index + 1}. ${step}`));
  session.say("This was a dry run, and nothing has changed.");
}

export async function runMoveClaim(name: string, options: MoveClaimOptions, signal: AbortSignal): Promise<void> {
  const config = await configOf(options, signal);
  const connection = await loadConnection(config);
  const client = new KubeClient(connection, { log: silentLogger, userAgent: `farlet/${version}` });
  const ref = { namespace: options.namespace ?? (connection.namespace || "default"), name };
  const say = (line: string): void => void process.stdout.write(`${escapeControls(line)}\n`);
  const session = { client, ref, timeoutMs: options.timeout, signal, say };
  try {
    await requireRights(session);
    if (!(await client.find(resources.namespaces, { name: ref.namespace }, { signal })))
      throw new Error(`there is no namespace ${ref.namespace}`);
    if (options.dryRun) await preview(session, config, options);
    else await alone(session, (held) => moveOrSettle(session, held, config, options));
  } catch (error) {
    // Otherwise the exit code would say that the claim has moved.
    throw error === signal.reason ? new Error("interrupted") : error;
  } finally {
    client.close();
  }
}
