import type { SecureContext } from "node:tls";

export type Environment = Record<string, string | undefined>;

/** How to reach one API server, and as whom. */
export interface Connection {
  /** May have a path, which goes before that of every request. */
  server: URL;
  /** The kubeconfig file or service account folder that names the server. */
  source: string;
  /** The namespace of the context or of the service account. */
  namespace?: string;
  tlsServerName?: string;
  insecureSkipTlsVerify?: boolean;
  proxy?: URL;
  /** Sent with every request: impersonation. */
  headers?: Record<string, string | string[]>;
  credentials: CredentialSource;
}

/** The part of a connection that changes over time. The object, and its `tls`, stay the same until their content changes. */
export interface Credentials {
  authorization: string | undefined;
  /** The authorities to trust and the client certificate. */
  tls: SecureContext;
  /** The same as text, for another program. Without `ca`, the system's authorities count. */
  pem: Partial<Record<"ca" | "cert" | "key", string>>;
}

export interface CredentialSource {
  /** Answers without a promise while what it has is fresh. */
  get(): Credentials | Promise<Credentials>;
  /** The server answered 401 to these: the next `get` looks for newer ones. */
  refused(credentials: Credentials): void;
  /** Ends an exec plugin that is running, which would keep the process alive. */
  interrupt(): void;
}
