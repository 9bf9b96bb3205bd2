import { backoffMs, sleep } from "../../../async/time.ts";
import { messageOf } from "../../../data/errors.ts";
import * as resources from "../../../kube/api/resources.ts";
import type { Pod, TokenRequest } from "../../../kube/api/types.ts";
import type { KubeClient } from "../../../kube/client/client.ts";
import type { TokenGrant } from "../../../sdk/provider/resolvers.ts";
import type { Logger } from "../../../telemetry/log.ts";

export interface Token {
  text: string;
  grant: TokenGrant;
}

export interface TokenSpec {
  audience?: string;
  expirationSeconds?: number;
  /** What the pod got before farlet was restarted. It serves until its renewal is due. */
  previous?: Token;
}

export interface Clock {
  now(): number;
  sleep(ms: number, signal: AbortSignal): Promise<void>;
}

export interface TokenOptions {
  client: KubeClient;
  log: Logger;
  clock: Clock;
  /** Ends the renewals. */
  signal: AbortSignal;
  /** `value` now gives something else: a newer token, or a failure. */
  changed(): void;
}

export const systemClock: Clock = { now: () => Date.now(), sleep };

const backoff = { initialMs: 500, maxMs: 30_000 };
const dayMs = 86_400_000;
/** Timers stand still while the host is suspended, and a token's life does not. */
const longestSleepMs = 60_000;

/** As with the kubelet: after four fifths of its life, or a day. */
function renewalTime({ requestedAt, expiresAt }: TokenGrant): number {
  return requestedAt + Math.min((expiresAt - requestedAt) * 0.8, dayMs);
}

/** A service-account token that is bound to a pod and renews itself. */
export class BoundToken {
  readonly #options: TokenOptions;
  readonly #request: TokenRequest;
  readonly #pod: string;
  readonly #firstTry: Promise<number>;
  #current: Token | undefined;
  #failure = "it has expired";
  #failures = 0;

  constructor({ metadata, spec }: Pod, wanted: TokenSpec, options: TokenOptions) {
    const { audience = "", expirationSeconds = 3600, previous } = wanted;
    const { namespace, name, uid } = metadata;
    this.#options = options;
    this.#pod = `${namespace}/${name}`;
    this.#request = {
      apiVersion: "authentication.k8s.io/v1",
      kind: "TokenRequest",
      metadata: { namespace, name: spec.serviceAccountName || "default" },
      spec: {
        audiences: audience ? [audience] : [],
        expirationSeconds,
        boundObjectRef: { apiVersion: "v1", kind: "Pod", name, uid },
      },
    };
    const now = options.clock.now();
    // One from the future shows that the clock was set back, and then its age is unknown.
    if (previous?.grant.audience === audience && previous.grant.requestedAt <= now) this.#current = previous;
    const dueAt = this.#current ? renewalTime(this.#current.grant) : now;
    this.#firstTry = now < dueAt ? Promise.resolve(dueAt) : this.#fetch();
    void this.#keepRenewing();
  }

  /** Waits only for the first request. A token that could not be renewed is given for as long as it is valid. */
  async value(): Promise<Token> {
    await this.#firstTry;
    if (this.#current && !this.#hasExpired()) return this.#current;
    throw new Error(`failed to fetch token: ${this.#failure}`);
  }

  #hasExpired(): boolean {
    return this.#current !== undefined && this.#options.clock.now() >= this.#current.grant.expiresAt;
  }

  async #keepRenewing(): Promise<void> {
    const { clock, signal } = this.#options;
    for (let dueAt = await this.#firstTry; !signal.aborted;) {
      const leftMs = dueAt - clock.now();
      if (leftMs > 0) await clock.sleep(Math.min(leftMs, longestSleepMs), signal);
      else {
        dueAt = await this.#fetch();
        const expired = this.#hasExpired();
        if (expired) this.#current = undefined;
        if ((expired || this.#failures === 0) && !signal.aborted) this.#options.changed();
      }
    }
  }

  /** Gives the time of the next request. A life is counted by our own clock, which may differ from the server's. */
  async #fetch(): Promise<number> {
    const { client, clock, log, signal } = this.#options;
    const requestedAt = clock.now();
    try {
      const options = { subresource: "token", signal };
      const { spec, status } = await client.create(resources.serviceAccounts, this.#request, options);
      // The server may grant less than was asked for.
      const lifeMs = (spec.expirationSeconds ?? 0) * 1000;
      if (!status?.token || lifeMs <= 0) throw new Error("the answer holds no token");
      const grant = { audience: this.#request.spec.audiences[0] ?? "", requestedAt, expiresAt: requestedAt + lifeMs };
      this.#current = { text: status.token, grant };
      this.#failures = 0;
      return renewalTime(grant);
    } catch (error) {
      this.#failure = messageOf(error);
      if (++this.#failures === 3) log.warn({ pod: this.#pod, error: this.#failure }, "cannot get a token; retrying");
      return clock.now() + backoffMs(backoff, this.#failures);
    }
  }
}
