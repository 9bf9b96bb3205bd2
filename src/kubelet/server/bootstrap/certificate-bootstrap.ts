import { join } from "node:path";
import { backoffMs, sleep } from "../../../async/time.ts";
import { messageOf } from "../../../data/errors.ts";
import { readReplaceable, writeFileAtomic } from "../../../host/files.ts";
import { certificateSigningRequests } from "../../../kube/api/resources.ts";
import type { KubeClient } from "../../../kube/client/client.ts";
import { FailureLog } from "../../../kube/runtime/failure-log.ts";
import type { KeyPair } from "../../../pki/certificates.ts";
import type { Logger } from "../../../telemetry/log.ts";
import { readIssued, type IssuedCertificate } from "./issued-certificate.ts";
import { newSigningRequest, objectOf, signerName, verdictOn, type SigningRequest } from "./signing-request.ts";

interface BootstrapOptions {
  client: KubeClient;
  log: Logger;
  stateDir: string;
  address: string;
  relay?: { readonly address: string | undefined };
  signal: AbortSignal;
  reloadIntervalMs?: number;
  now?: () => number;
}

/** `kubelet-signed-certificate.json`. */
interface BootstrapFile {
  version: 1;
  issued?: KeyPair;
  pending?: SigningRequest;
}

/** Between a request that came to nothing and the next. */
const requestBackoff = { initialMs: 10_000, maxMs: 900_000 };

/** Gets the serving certificate from the cluster's signer, and renews it. Somebody else must approve each request. */
export class CertificateBootstrap {
  readonly #options: BootstrapOptions;
  readonly #path: string;
  readonly #now: () => number;
  #address: string | undefined;
  #issued: IssuedCertificate | undefined;
  #pending: SigningRequest | undefined;
  #fruitless = 0;
  #nextRequestAtMs = 0;
  #lastSaid: string | undefined;
  #saidExpired: IssuedCertificate | undefined;

  constructor(options: BootstrapOptions) {
    const { stateDir, now = Date.now } = options;
    this.#options = options;
    this.#now = now;
    this.#path = join(stateDir, "kubelet-signed-certificate.json");
    this.#followAddress();
  }

  /** Undefined until one is issued. One that has expired stays, so that callers are told the true cause. */
  get certificate(): KeyPair | undefined {
    return this.#issued?.pair;
  }

  /** Never rejects. It polls, which needs only the right to `get`, and only while a request is open. */
  async run(onIssued: (pair: KeyPair) => void): Promise<void> {
    const { client, log, signal, reloadIntervalMs = 2000 } = this.#options;
    const failureLog = new FailureLog(client, log, "request a certificate for the kubelet ports");
    const errorBackoff = { initialMs: 2 * reloadIntervalMs, maxMs: 30 * reloadIntervalMs };
    for (let errors = 0; !signal.aborted;) {
      try {
        this.#warnIfExpired();
        const before = this.#issued;
        await this.#advance();
        if (this.#issued && this.#issued !== before) onIssued(this.#issued.pair);
        errors = 0;
        failureLog.recovered();
      } catch (error) {
        errors++;
        if (!signal.aborted) failureLog.failed(error);
      }
      await sleep(errors > 0 ? backoffMs(errorBackoff, errors) : reloadIntervalMs, signal);
    }
    failureLog.close();
  }

  /** A relay has no address until it has answered, and another when its pod has moved. */
  #followAddress(): string | undefined {
    const { relay, log } = this.#options;
    const { address } = relay ?? this.#options;
    if (address === undefined || address === this.#address) return address;
    this.#address = address;
    const { issued, pending } = readReplaceable<BootstrapFile>(this.#path, 1) ?? {};
    this.#pending = pending?.address === address ? pending : undefined;
    try {
      this.#issued = issued && readIssued(issued, address);
    } catch (error) {
      this.#issued = undefined;
      log.info({ reason: messageOf(error) }, "the kubelet ports need a new certificate");
    }
    return address;
  }

  async #advance(): Promise<void> {
    const { client, log, signal } = this.#options;
    const address = this.#followAddress();
    if (address === undefined) return;
    const isDue = this.#now() >= Math.max(this.#nextRequestAtMs, this.#issued?.renewAtMs ?? 0);
    if (!this.#pending && isDue) this.#store(this.#issued, await newSigningRequest(address));
    const request = this.#pending;
    if (!request) return;

    const { name, sent } = request;
    let found = await client.find(certificateSigningRequests, { name }, { signal });
    if (!sent) {
      found ??= await client.create(certificateSigningRequests, objectOf(request), { signal });
      this.#store(this.#issued, { ...request, sent: true });
    }
    const verdict = verdictOn(request, found);
    if (verdict.kind === "issued") return this.#accept(request, verdict.cert);
    if (verdict.kind === "lost") return this.#giveUp(request, verdict.reason);
    if (this.#lastSaid === `${name} ${verdict.kind}`) return;
    this.#lastSaid = `${name} ${verdict.kind}`;
    if (verdict.kind === "approved") log.info({ name, signerName }, "the kubelet ports' certificate awaits its signer");
    else log.warn({ address }, `the kubelet ports' certificate awaits approval: kubectl certificate approve ${name}`);
  }

  #accept(request: SigningRequest, cert: string): void {
    let issued: IssuedCertificate;
    try {
      issued = readIssued({ cert, key: request.key }, request.address);
      if (issued.expiresAtMs <= this.#now()) throw new Error("it has expired");
    } catch (error) {
      return this.#giveUp(request, `its certificate cannot be served: ${messageOf(error)}`);
    }
    this.#store(issued, undefined);
    // A signer whose own certificate is near its end issues ones that are due at once.
    if (issued.renewAtMs <= this.#now()) this.#backOff();
    else this.#fruitless = 0;
    const times = {
      expires: new Date(issued.expiresAtMs).toISOString(),
      renews: new Date(issued.renewAtMs).toISOString(),
    };
    this.#options.log.info({ name: request.name, ...times }, "the kubelet ports have a certificate from the cluster");
  }

  #giveUp({ name }: SigningRequest, reason: string): void {
    this.#store(this.#issued, undefined);
    const fields = { name, reason, retryInSeconds: Math.round(this.#backOff() / 1000) };
    this.#options.log.warn(fields, "a request for the kubelet ports' certificate came to nothing; another will follow");
  }

  #backOff(): number {
    const waitMs = backoffMs(requestBackoff, ++this.#fruitless);
    this.#nextRequestAtMs = this.#now() + waitMs;
    return waitMs;
  }

  #warnIfExpired(): void {
    const issued = this.#issued;
    if (!issued || issued === this.#saidExpired || issued.expiresAtMs > this.#now()) return;
    this.#saidExpired = issued;
    this.#options.log.warn({}, "the kubelet ports' certificate has expired, so callers that check it will fail");
  }

  #store(issued: IssuedCertificate | undefined, pending: SigningRequest | undefined): void {
    // After a stop, the state folder may be another farlet's.
    this.#options.signal.throwIfAborted();
    const file: BootstrapFile = { version: 1, issued: issued?.pair, pending };
    writeFileAtomic(this.#path, `${JSON.stringify(file)}\n`);
    this.#issued = issued;
    this.#pending = pending;
  }
}
