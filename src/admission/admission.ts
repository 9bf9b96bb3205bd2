import { rmSync } from "node:fs";
import { backoffMs, sleep, withDeadline } from "../async/time.ts";
import { type AdmissionConfig, type Config, type ProviderConfig, siteStorageOf } from "../config/config.ts";
import { errorCode, messageOf } from "../data/errors.ts";
import { hostAndPort, hostOf } from "../host/dial.ts";
import { sameJson } from "../kube/api/equality.ts";
import { isForbidden } from "../kube/api/errors.ts";
import { asLabelValue } from "../kube/api/names.ts";
import { mutatingWebhookConfigurations } from "../kube/api/resources.ts";
import type { MutatingWebhookConfiguration } from "../kube/api/types.ts";
import type { KubeClient } from "../kube/client/client.ts";
import { FailureLog } from "../kube/runtime/failure-log.ts";
import { ObjectReconciler } from "../kube/runtime/object-reconciler.ts";
import type { RelayLink } from "../relay/link.ts";
import type { Logger } from "../telemetry/log.ts";
import { readState, renewed, statePath, writeState, type AdmissionState } from "./admission-state.ts";
import { ControllerWebhooks } from "./controller-webhooks.ts";
import { DestinationWatch } from "./destination-watch.ts";
import type { Destination } from "./destination.ts";
import type { Addition } from "./json-patch.ts";
import { mutateClaim, type ServedClass } from "./mutate-claim.ts";
import { mutatePod } from "./mutate-pod.ts";
import { type Hook, keepRegistration, placementHook, registrationName, removeRegistration } from "./registration.ts";
import { mutatingWebhook, WebhookServer, type Webhook } from "./webhook-server.ts";

interface Services {
  client: KubeClient;
  log: Logger;
  stateDir: string;
  signal: AbortSignal;
}

interface AdmissionServices extends Services {
  config: Pick<Config, "kubelet" | "providers" | "controllers">;
  hostIP: string;
  relay?: RelayLink;
  storage: ServedClass | undefined;
}

const renewalCheckMs = 3_600_000;
const relayWaitMs = 10_000;

/** farlet's webhooks: their server, its certificate, and their registration with the API server. */
export class Admission {
  readonly #config: AdmissionConfig;
  readonly #services: AdmissionServices;
  readonly #name: string;
  readonly #destinations: DestinationWatch;
  readonly #ofControllers: ControllerWebhooks;
  readonly #server: WebhookServer;
  /** Set while the registration is ours to keep. */
  #registration: ObjectReconciler<MutatingWebhookConfiguration> | undefined;
  #providers: readonly ProviderConfig[];
  #state: AdmissionState;
  #onRegistered: (() => void) | undefined;

  private constructor(config: AdmissionConfig, services: AdmissionServices, state: AdmissionState) {
    const { client, log } = services;
    const { providers, controllers } = services.config;
    this.#config = config;
    this.#services = services;
    this.#providers = providers;
    this.#state = state;
    this.#name = registrationName(providers);
    this.#destinations = new DestinationWatch(client, log, providers, () => this.#registration?.refresh());
    this.#ofControllers = new ControllerWebhooks(
      controllers.flatMap(({ controller, options }) => controller.webhooks?.(options) ?? []),
      { client, log },
      state.authority.key,
      () => this.#registration?.refresh(),
    );
    const webhooks = [
      ...this.#ofControllers.served,
      this.#webhook("pods", mutatePod),
      this.#webhook("persistentvolumeclaims", (claim, to) => mutateClaim(claim, to, this.#classFor(to))),
    ];
    this.#server = new WebhookServer(webhooks, state.serving, log);
  }

  /** Opens the port, which `run` closes. */
  static async open(config: AdmissionConfig, services: AdmissionServices): Promise<Admission> {
    const kept = readState(services.stateDir);
    const certificates = await renewed(kept, dialledHost(config, services), Date.now());
    const state: AdmissionState = { version: 1, port: 0, registrations: [], ...kept, ...certificates };
    const admission = new Admission(config, services, state);
    await admission.#listen();
    return admission;
  }

  /** For entries that come and go while farlet runs. The registration keeps its name. */
  setProviders(providers: readonly ProviderConfig[]): void {
    this.#providers = providers;
    this.#destinations.setProviders(providers);
    this.#registration?.refresh();
  }

  async run(): Promise<void> {
    const { signal } = this.#services;
    await Promise.all([this.#destinations.run(signal), this.#ofControllers.run(signal), this.#keepRenewing()]);
    this.#server.close();
  }

  /** Points the API server at this process until the signal aborts, and leaves the registration then. */
  async register(signal: AbortSignal, onRegistered: () => void): Promise<void> {
    const { client, log } = this.#services;
    this.#registration = new ObjectReconciler(client, mutatingWebhookConfigurations, {
      name: this.#name,
      log,
      reconcile: (stored, call) => this.#keepRegistration(stored, call),
    });
    this.#onRegistered = onRegistered;
    const local = { address: this.#listenAddress, port: this.#state.port };
    this.#relay?.publish(`webhooks/${this.#name}`, local, signal, () => this.#registration?.refresh());
    // A relay that stays silent must not keep farlet from starting.
    void this.#registration.reconciled
      .then(() => sleep(relayWaitMs, signal))
      .then(() => signal.aborted || onRegistered());
    await this.#registration.run(signal);
  }

  get #relay(): RelayLink | undefined {
    return (this.#config.url ?? this.#config.address) ? undefined : this.#services.relay;
  }

  get #listenAddress(): string {
    const { listenAddress, address } = this.#config;
    return listenAddress ?? address ?? this.#services.config.kubelet.listenAddress ?? this.#services.hostIP;
  }

  /** Claims only where there is a class to give: while farlet is down, the webhook holds up every new one. */
  get #placedResources(): string[] {
    if (this.#providers.length === 0) return [];
    const hasClass =
      this.#services.storage ??
      this.#providers.some((entry) => entry.provider.type === "cluster" || siteStorageOf(entry));
    return hasClass ? ["pods", "persistentvolumeclaims"] : ["pods"];
  }

  #classFor({ entry: name }: Destination): ServedClass | undefined {
    const entry = this.#providers.find(({ node }) => asLabelValue(node) === name);
    const own = entry && siteStorageOf(entry);
    return own ? { className: own.className, nodeLabels: {}, isOnly: true } : this.#services.storage;
  }

  #webhook(resource: string, mutate: (object: object, destination: Destination) => Addition[]): Webhook {
    return mutatingWebhook(resource, async (object, namespace, signal) => {
      const destination = await this.#destinations.of(namespace, signal);
      return destination ? mutate(object, destination) : [];
    });
  }

  #save(change: Partial<AdmissionState>): void {
    const state = { ...this.#state, ...change };
    // An ordinary start writes nothing, and so works on a full disk.
    if (!sameJson(state, readState(this.#services.stateDir))) writeState(this.#services.stateDir, state);
    this.#state = state;
  }

  async #listen(): Promise<void> {
    const [host, fixed] = [this.#listenAddress, this.#config.port];
    try {
      const port = await this.#server.listen(host, fixed ?? this.#state.port).catch((error: unknown) => {
        if (fixed !== undefined || errorCode(error) !== "EADDRINUSE") throw error;
        return this.#server.listen(host, 0);
      });
      this.#save({ port, registrations: [...new Set([...this.#state.registrations, this.#name])] });
    } catch (error) {
      this.#server.close();
      const advice = errorCode(error) === "EADDRNOTAVAIL" ? ". Set admission.listenAddress to one of this host" : "";
      throw new Error(`cannot open the webhooks' port on ${host}: ${messageOf(error)}${advice}`, { cause: error });
    }
  }

  async #hooks(): Promise<Hook[]> {
    const ofControllers = await this.#ofControllers.hooks();
    const destinations = await this.#destinations.names();
    const { failurePolicy } = this.#config;
    return [
      ...this.#placedResources.map((resource) => placementHook(resource, destinations, failurePolicy)),
      ...ofControllers,
    ];
  }

  async #keepRegistration(stored: MutatingWebhookConfiguration | undefined, signal: AbortSignal): Promise<void> {
    const { client, hostIP, log } = this.#services;
    const { url, address = hostIP } = this.#config;
    const passage = this.#relay?.passage(`webhooks/${this.#name}`);
    if (passage) await this.#renew();
    const { port, authority, registrations } = this.#state;
    const dialled = passage?.endpoint ?? { address, port };
    // While it waits for the relay, the URL stays, so that the relay keeps its port.
    const kept = passage && !passage.endpoint ? stored?.webhooks?.[0]?.clientConfig.url : undefined;
    const registration = {
      name: this.#name,
      origin: new URL(url ?? kept ?? `https://${hostAndPort(dialled.address, dialled.port)}`).origin,
      labels: passage?.labels,
      authority: authority.cert,
      hooks: await withDeadline(Infinity, signal, () => this.#hooks()),
    };
    await keepRegistration(client, stored, registration, signal);
    const former = registrations.filter((name) => name !== this.#name);
    for (const name of former) {
      await removeRegistration(client, { ...registration, name }, signal).catch((error: unknown) => {
        if (!isForbidden(error)) throw error;
        log.warn({}, mayNotRemove([name]));
      });
    }
    if (former.length > 0) this.#save({ registrations: [this.#name] });
    if (passage?.status !== "Unknown") this.#onRegistered?.();
  }

  async #renew(): Promise<void> {
    const certificates = await renewed(this.#state, dialledHost(this.#config, this.#services), Date.now());
    if (certificates.serving === this.#state.serving) return;
    this.#save(certificates);
    this.#server.useCertificate(certificates.serving);
    this.#registration?.refresh();
  }

  async #keepRenewing(): Promise<void> {
    const { log, signal } = this.#services;
    for (;;) {
      await sleep(renewalCheckMs, signal);
      if (signal.aborted) return;
      try {
        await this.#renew();
      } catch (error) {
        log.warn({ error: messageOf(error) }, "cannot renew the webhooks' certificate; retrying");
      }
    }
  }
}

function dialledHost({ url, address }: AdmissionConfig, { hostIP, relay }: AdmissionServices): string {
  return url ? hostOf(new URL(url)) : (address ?? relay?.address ?? hostIP);
}

function mayNotRemove(names: readonly string[]): string {
  return `farlet may not remove its former webhooks: run "kubectl delete mutatingwebhookconfiguration ${names.join(" ")}"`;
}

/** Removes what an earlier run with `admission` registered, which would otherwise block its namespaces for good. */
export async function withdrawAdmission({ client, log, stateDir, signal }: Services): Promise<void> {
  const state = readState(stateDir);
  if (!state) return;
  const failures = new FailureLog(client, log, "remove the webhooks' registration");
  for (let attempt = 1; !signal.aborted; attempt++) {
    try {
      for (const name of state.registrations) {
        await removeRegistration(client, { name, authority: state.authority.cert }, signal);
      }
      rmSync(statePath(stateDir));
      return failures.recovered();
    } catch (error) {
      if (isForbidden(error)) {
        return log.warn({}, `${mayNotRemove(state.registrations)}, and delete ${statePath(stateDir)}`);
      }
      if (!signal.aborted) failures.failed(error);
      await sleep(backoffMs({ initialMs: 500, maxMs: 60_000 }, attempt), signal);
    }
  }
}
