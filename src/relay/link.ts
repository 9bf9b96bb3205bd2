import { performServerHandshake, type IncomingHttpHeaders, type ServerHttp2Stream } from "node:http2";
import { connect, type Socket } from "node:net";
import { childController, onAbort } from "../async/abort.ts";
import { backoffMs, DeadlineError, sleep, withDeadline } from "../async/time.ts";
import { messageOf } from "../data/errors.ts";
import { hostAndPort } from "../host/dial.ts";
import { ApiError } from "../kube/api/errors.ts";
import { services } from "../kube/api/resources.ts";
import type { KubeClient } from "../kube/client/client.ts";
import type { Logger } from "../telemetry/log.ts";
import {
  defaultHeartbeat,
  keepSession,
  messageHeader,
  parseMessage,
  relayedPorts,
  relayName,
  relayPort,
  relayProtocol,
  sessionLabel,
  sessionOptions,
  splice,
  type Endpoint,
  type Heartbeat,
  type Owner,
} from "./protocol.ts";

/** How calls come to one port of this host. */
export interface Passage {
  /** For the object that owns the port. The relay gives a port once it sees them there. */
  labels: Record<string, string>;
  /** The relay's latest. */
  address: string | undefined;
  /** Set while calls come. */
  endpoint: Endpoint | undefined;
  status: "True" | "False" | "Unknown";
  reason: string;
  message: string;
}

interface Session {
  id: string;
  address: string;
  ports: Map<string, number | "full">;
}

export interface LinkOptions {
  client: Pick<KubeClient, "connect">;
  namespace: string;
  log: Logger;
  heartbeat?: Heartbeat;
}

const helloWithinMs = 10_000;
const backoff = { initialMs: 200, maxMs: 5000 };
/** A session that lasts this long has worked. */
const provenAfterMs = 10_000;

function whyNoSession(error: unknown, namespace: string): string {
  const said = messageOf(error);
  const firewall = `let the API server reach the ports ${relayPort}-${relayedPorts.last} of the real nodes`;
  if (error instanceof DeadlineError) return `the relay gave ${said}: ${firewall}`;
  if (!(error instanceof ApiError)) return `cannot call the relay: ${said}`;
  if (error.code === 404) return `the namespace ${namespace} has no relay: apply "farlet manifests --gateway"`;
  if (error.code === 403) return `farlet may not call the relay: apply "farlet manifests -c FILE"`;
  if (said.includes("no endpoints")) return `the pod of the Deployment ${namespace}/${relayName} is not ready`;
  return `the API server cannot call the relay (${said})${error.code >= 500 ? `: ${firewall}` : ""}`;
}

/** farlet's connection to the relay, by which calls come to ports of this host that nobody can dial. */
export class RelayLink {
  /** Resolves once the first attempt has succeeded or failed. */
  readonly tried: Promise<void>;
  /** It outlasts a session. */
  address: string | undefined;
  /** Why the latest attempt failed. */
  trouble: string | undefined;
  readonly #options: LinkOptions;
  readonly #published = new Map<string, { local: Endpoint; onChange: () => void }>();
  #session: Session | undefined;
  #onTried!: () => void;

  constructor(options: LinkOptions) {
    this.#options = options;
    this.tried = new Promise((resolve) => (this.#onTried = resolve));
  }

  /** Never rejects. */
  async run(signal: AbortSignal): Promise<void> {
    const { log, namespace } = this.#options;
    for (let failures = 1; !signal.aborted; failures++) {
      const [attempt, beganAt] = [childController(signal), performance.now()];
      try {
        const { ended } = await withDeadline(helloWithinMs, signal, () => this.#connect(attempt.signal));
        log.info({ address: this.address }, "connected to the relay");
        const cause = await ended;
        if (!signal.aborted) log.warn({ error: cause }, "lost the connection to the relay");
        if (performance.now() - beganAt > provenAfterMs) failures = 1;
        this.#change(undefined, undefined);
      } catch (error) {
        const trouble = whyNoSession(error, namespace);
        if (!signal.aborted && trouble !== this.trouble) log.warn({ error: trouble }, "logs and exec cannot come");
        this.#change(undefined, trouble);
      }
      attempt.abort();
      await sleep(backoffMs(backoff, failures), signal);
    }
    this.#onTried();
  }

  /** Passes the owner's calls on to `local` until the signal aborts. */
  publish(owner: Owner, local: Endpoint, signal: AbortSignal, onChange: () => void): void {
    if (signal.aborted) return;
    const publication = { local, onChange };
    this.#published.set(owner, publication);
    onAbort(signal, () => this.#published.get(owner) === publication && this.#published.delete(owner));
  }

  passage(owner: Owner): Passage {
    const session = this.#session;
    const port = session?.ports.get(owner);
    const known = { labels: { [sessionLabel]: session?.id ?? "none" }, address: this.address, endpoint: undefined };
    if (session && typeof port === "number") {
      const message = `calls come through the relay at ${hostAndPort(session.address, port)}`;
      return { ...known, endpoint: { address: session.address, port }, status: "True", reason: "Connected", message };
    }
    if (port) {
      const message = `the relay has given away all of its ports, ${relayedPorts.first}-${relayedPorts.last}`;
      return { ...known, status: "False", reason: "NoPortLeft", message };
    }
    if (this.trouble) return { ...known, status: "False", reason: "NotConnected", message: this.trouble };
    return { ...known, status: "Unknown", reason: "Connecting", message: "farlet is asking the relay for a port" };
  }

  #change(session: Session | undefined, trouble: string | undefined): void {
    if (session === this.#session && trouble === this.trouble) return;
    this.#session = session;
    this.address = session?.address ?? this.address;
    this.trouble = trouble;
    this.#onTried();
    for (const { onChange } of this.#published.values()) onChange();
  }

  /** Resolves once the relay has greeted. The signal ends the connection. */
  async #connect(signal: AbortSignal): Promise<{ ended: Promise<string> }> {
    const { client, namespace, heartbeat = defaultHeartbeat } = this.#options;
    const options = { subresource: "proxy", parameters: {}, protocol: relayProtocol, signal };
    const socket = (await client.connect(services, { namespace, name: relayName }, options)) as Socket;
    const server = performServerHandshake(socket, sessionOptions);
    const ended = keepSession(server, socket, heartbeat);
    let session: Session | undefined;
    return new Promise((resolve, reject) => {
      void ended.then((cause) => reject(new Error(cause)));
      server.on("stream", (stream: ServerHttp2Stream, headers: IncomingHttpHeaders) => {
        stream.on("error", () => {});
        if (signal.aborted || stream.closed) return;
        const message = parseMessage(headers[messageHeader]);
        const published = message && "owner" in message ? this.#published.get(message.owner) : undefined;
        if (message?.type === "call" && published) {
          const { address: host, port } = published.local;
          stream.respond({ ":status": 200 });
          return splice(stream, connect({ host, port, noDelay: true }));
        }
        stream.resume().respond({ ":status": 204 }, { endStream: true });
        if (!message || message.type === "call") return;
        if (message.type === "hello") {
          session ??= { id: message.session, address: message.address, ports: new Map() };
          this.#change(session, undefined);
          return resolve({ ended });
        }
        if (message.type === "withdrawn") session?.ports.delete(message.owner);
        else session?.ports.set(message.owner, message.type === "port" ? message.port : "full");
        published?.onChange();
      });
    });
  }
}
