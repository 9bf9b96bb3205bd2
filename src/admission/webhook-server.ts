import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer, type Server } from "node:https";
import { z } from "zod";
import { limitPerCaller } from "../async/rate-limit.ts";
import { readBounded, TooLargeError } from "../async/read-bounded.ts";
import { withDeadline } from "../async/time.ts";
import { messageOf } from "../data/errors.ts";
import { close, listen } from "../host/listen.ts";
import { isDnsLabel } from "../kube/api/names.ts";
import { HttpError } from "../kubelet/server/http-error.ts";
import type { KeyPair } from "../pki/certificates.ts";
import type { Logger } from "../telemetry/log.ts";
import type { Addition } from "./json-patch.ts";

export interface Webhook {
  /** The core resource whose creation it sees, such as `pods`. Also its path. */
  resource: string;
  /** Changes nothing anywhere, so a dry run needs no case of its own. */
  mutate(object: object, namespace: string, signal: AbortSignal): Promise<Addition[]>;
}

/** How long the API server waits for an answer. */
export const timeoutSeconds = 10;
/** The API server takes requests of 3 MiB, and a review adds little to that. */
const mostBodyMiB = 4;
/** For all bodies that are being read. */
const mostHeldBytes = 16 * mostBodyMiB * 2 ** 20;
const mostConnections = 1024;
/** From one address. An API server makes far fewer pods. */
const mostCallsPerSecond = 2000;

const envelope = { apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview" } as const;
const reviewSchema = z.object({
  apiVersion: z.literal(envelope.apiVersion),
  kind: z.literal(envelope.kind),
  request: z.object({
    uid: z.string().max(128),
    operation: z.string(),
    resource: z.object({ resource: z.string() }),
    subResource: z.string().optional(),
    namespace: z.string().refine(isDnsLabel),
    object: z.looseObject({}).nullish(),
  }),
});

type Review = z.output<typeof reviewSchema>["request"];

function parseReview(body: string): Review {
  try {
    return reviewSchema.parse(JSON.parse(body)).request;
  } catch {
    throw new HttpError(400, `the body is no AdmissionReview of ${envelope.apiVersion} in a namespace`);
  }
}

/** Answers AdmissionReviews over TLS. */
export class WebhookServer {
  readonly #server: Server;
  readonly #webhooks: readonly Webhook[];
  readonly #log: Logger;
  readonly #mayCall = limitPerCaller(mostCallsPerSecond);
  #heldBytes = 0;

  constructor(webhooks: readonly Webhook[], certificate: KeyPair, log: Logger) {
    const timeoutMs = timeoutSeconds * 1000;
    const limits = { handshakeTimeout: timeoutMs, headersTimeout: timeoutMs, requestTimeout: timeoutMs };
    this.#webhooks = webhooks;
    this.#log = log;
    // The API server must be the one to close an idle connection, after 90 s: it does not repeat a call that meets a close.
    const options = { ...certificate, ...limits, keepAliveTimeout: 120_000, connectionsCheckingInterval: 2000 };
    this.#server = createServer(options, (request, response) => void this.#serve(request, response));
    this.#server.maxConnections = mostConnections;
    this.#server.on("error", (error) => log.debug({ error: error.message }, "the webhook port failed"));
  }

  /** Gives the port. 0 asks for any. */
  listen(host: string, port: number): Promise<number> {
    return listen(this.#server, host, port);
  }

  useCertificate(certificate: KeyPair): void {
    this.#server.setSecureContext(certificate);
  }

  close(): void {
    void close(this.#server);
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    try {
      if (!this.#mayCall(request.socket.remoteAddress)) throw new HttpError(429, "too many calls from this address");
      const webhook = this.#webhooks.find(({ resource }) => request.url?.split("?")[0] === `/${resource}`);
      if (!webhook) throw new HttpError(404, "there is no such webhook");
      if (request.method !== "POST") throw new HttpError(405, "a webhook takes only POST");
      const review = parseReview(await this.#read(request));
      const patch = await this.#patchFor(webhook, review);
      const change = patch.length > 0 && {
        patchType: "JSONPatch",
        patch: Buffer.from(JSON.stringify(patch)).toString("base64"),
      };
      response.writeHead(200, { "content-type": "application/json" });
      response.end(JSON.stringify({ ...envelope, response: { uid: review.uid, allowed: true, ...change } }));
    } catch (error) {
      // An error rather than a denial, so that the failure policy decides.
      const status = error instanceof HttpError ? error.code : 500;
      this.#log[status === 500 ? "warn" : "debug"]({ error: messageOf(error) }, "a webhook call failed");
      response.writeHead(status, { "content-type": "text/plain", connection: "close" });
      response.end(`${messageOf(error)}\n`);
    }
  }

  async #patchFor(
    webhook: Webhook,
    { operation, resource, subResource, namespace, object }: Review,
  ): Promise<Addition[]> {
    if (operation !== "CREATE" || resource.resource !== webhook.resource || subResource || !object) return [];
    const deadlineMs = (timeoutSeconds - 1) * 1000;
    return withDeadline(deadlineMs, undefined, (signal) => webhook.mutate(object, namespace, signal));
  }

  async #read(request: IncomingMessage): Promise<string> {
    let size = 0;
    const hold = ({ length }: Uint8Array): void => {
      size += length;
      this.#heldBytes += length;
      if (this.#heldBytes > mostHeldBytes) throw new HttpError(503, "too many large calls at once");
    };
    try {
      return (
        await readBounded(request.iterator({ destroyOnReturn: false }), mostBodyMiB, "the body", hold)
      ).toString();
    } catch (error) {
      if (error instanceof TooLargeError) throw new HttpError(413, error.message);
      throw error instanceof HttpError ? error : new HttpError(400, "the body broke off");
    } finally {
      this.#heldBytes -= size;
    }
  }
}
