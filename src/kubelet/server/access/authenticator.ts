import { createHash } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { TLSSocket } from "node:tls";
import { messageOf } from "../../../data/errors.ts";
import * as resources from "../../../kube/api/resources.ts";
import { HttpError } from "../http-error.ts";
import { ReviewCache, type Reviewer } from "./review-cache.ts";

export interface User {
  name: string;
  groups: readonly string[];
  uid?: string;
  extra?: Record<string, readonly string[]>;
}

/** Tells who calls, by a client certificate or else by a bearer token. */
export class Authenticator {
  readonly #ask: Reviewer;
  readonly #tokens = new ReviewCache<User | undefined>({
    size: 1024,
    pending: 32,
    lifetimeMs: (user) => (user ? 120_000 : 10_000),
  });

  constructor(ask: Reviewer) {
    this.#ask = ask;
  }

  async authenticate(request: IncomingMessage): Promise<User> {
    const user = certifiedUser(request) ?? (await this.#tokenUser(request));
    if (!user) throw new HttpError(401, "Unauthorized");
    return user;
  }

  async #tokenUser({ headers }: IncomingMessage): Promise<User | undefined> {
    const token = /^bearer +(\S+)$/i.exec(headers.authorization ?? "")?.[1];
    if (token === undefined) return undefined;
    return this.#tokens.get(createHash("sha256").update(token).digest("base64"), () => this.#review(token));
  }

  async #review(token: string): Promise<User | undefined> {
    const { status } = await this.#ask(resources.tokenReviews, { spec: { token } }).catch((error: unknown) => {
      throw new HttpError(500, `Authentication error: the TokenReview failed: ${messageOf(error)}`);
    });
    if (status?.authenticated !== true || !status.user?.username) return undefined;
    const { username, groups = [], uid, extra } = status.user;
    return { name: username, groups, uid, extra };
  }
}

function certifiedUser({ socket }: IncomingMessage): User | undefined {
  if (!(socket instanceof TLSSocket) || !socket.authorized) return undefined;
  // A repeated attribute comes as a list, and a missing certificate as null or an empty object.
  const certificate: { subject?: Partial<Record<"CN" | "O", string | string[]>>; valid_to?: string } | null =
    socket.getPeerCertificate();
  // The connection may outlast the certificate.
  if (!(Date.now() <= Date.parse(certificate?.valid_to ?? ""))) return undefined;
  const { CN = [], O = [] } = certificate?.subject ?? {};
  const name = [CN].flat().at(-1);
  return name ? { name, groups: [...[O].flat(), "system:authenticated"] } : undefined;
}
