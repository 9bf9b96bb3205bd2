import { X509Certificate } from "node:crypto";
import { createSecureContext, type SecureContext } from "node:tls";
import { messageOf } from "../../../data/errors.ts";
import { KubeconfigError } from "../../api/errors.ts";
import type { ExecPlugin } from "./exec-plugin.ts";
import { readText } from "./files.ts";
import { systemAuthorities } from "./system-authorities.ts";
import type { Credentials, CredentialSource } from "./types.ts";

export type Material = { file: string } | { text: string } | { read(): Promise<string> };

export interface CredentialSpec {
  /** Begins every error message. */
  source: string;
  rereadMs: number;
  ca?: Material;
  cert?: Material;
  key?: Material;
  token?: Material;
  basic?: { username: string; password: string };
  plugin?: ExecPlugin;
}

type Texts = Partial<Record<"ca" | "cert" | "key" | "token", string>>;

/** Credentials that follow their files and their exec plugin. However many callers ask, one load runs at a time. */
export class RotatingCredentials implements CredentialSource {
  readonly #spec: CredentialSpec;
  /** Stand in for an authority that is not named. */
  readonly #system: string[] | undefined;
  #files: Texts = {};
  #current: { texts: Texts; credentials: Credentials } | undefined;
  #freshUntil = 0;
  #loading: Promise<Credentials> | undefined;

  private constructor(spec: CredentialSpec, system: string[] | undefined) {
    this.#spec = spec;
    this.#system = system;
  }

  /** Throws if a file is unusable now. Later, the last good content stands in for a file that is being replaced. */
  static async load(spec: CredentialSpec): Promise<CredentialSource> {
    const source = new RotatingCredentials(spec, spec.ca ? undefined : await systemAuthorities());
    await source.#readFiles().catch((error: unknown) => source.#fail(error));
    return source;
  }

  get(): Credentials | Promise<Credentials> {
    if (this.#current && performance.now() < this.#freshUntil) return this.#current.credentials;
    return (this.#loading ??= this.#load()
      .catch((error: unknown) => this.#fail(error))
      .finally(() => (this.#loading = undefined)));
  }

  refused(credentials: Credentials): void {
    if (credentials !== this.#current?.credentials) return;
    this.#freshUntil = 0;
    this.#spec.plugin?.refused();
  }

  interrupt(): void {
    this.#spec.plugin?.interrupt();
  }

  #fail(error: unknown): never {
    throw new KubeconfigError(`${this.#spec.source}: ${messageOf(error)}`);
  }

  async #load(): Promise<Credentials> {
    await this.#readFiles().catch(() => undefined);
    const { validForMs = Infinity, ...issued } = (await this.#spec.plugin?.credential(this.#files.ca)) ?? {};
    const credentials = this.#adopt({ ...this.#files, ...issued });
    this.#freshUntil = performance.now() + Math.min(validForMs, this.#spec.rereadMs);
    return credentials;
  }

  async #readFiles(): Promise<void> {
    const [ca, cert, key, token] = await Promise.all([
      read(this.#spec.ca, "certificate authority"),
      read(this.#spec.cert, "client certificate"),
      read(this.#spec.key, "client key"),
      read(this.#spec.token, "token file"),
    ]);
    const texts = { ca, cert, key, token };
    if (!this.#spec.plugin) this.#adopt(texts);
    else if (ca !== this.#files.ca) secureContext(texts);
    this.#files = texts;
  }

  #adopt(texts: Texts): Credentials {
    const last = this.#current;
    const sameTls =
      last && last.texts.ca === texts.ca && last.texts.cert === texts.cert && last.texts.key === texts.key;
    if (sameTls && last.texts.token === texts.token) return last.credentials;
    const tls = sameTls ? last.credentials.tls : secureContext(texts, this.#system);
    const pem = { ca: texts.ca, cert: texts.cert, key: texts.key };
    this.#current = { texts, credentials: { authorization: authorization(texts.token, this.#spec.basic), tls, pem } };
    return this.#current.credentials;
  }
}

async function read(material: Material | undefined, what: string): Promise<string | undefined> {
  if (!material) return undefined;
  if ("text" in material) return material.text.trim();
  if ("read" in material) return (await material.read()).trim();
  const text = (await readText(material.file, what)).trim();
  if (text === "") throw new Error(`the ${what} ${material.file} is empty`);
  return text;
}

function authorization(token: string | undefined, basic: CredentialSpec["basic"]): string | undefined {
  if (basic) return `Basic ${Buffer.from(`${basic.username}:${basic.password}`).toString("base64")}`;
  if (token === undefined) return undefined;
  if (!/^[ -~]+$/.test(token)) throw new Error("the token is not one line of printable ASCII");
  return `Bearer ${token}`;
}

function secureContext({ ca, cert, key }: Texts, system?: string[]): SecureContext {
  try {
    // OpenSSL would take anything here, and trust nobody.
    if (ca !== undefined) new X509Certificate(ca);
  } catch {
    throw new Error("the certificate authority is not a PEM certificate");
  }
  try {
    return createSecureContext({ ca: ca ?? system, cert, key });
  } catch (error) {
    throw new Error(`the client certificate and key are not a matching, unencrypted PEM pair (${messageOf(error)})`);
  }
}
