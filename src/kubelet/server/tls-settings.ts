import { isDeepStrictEqual } from "node:util";
import { sleep } from "../../async/time.ts";
import type { KubeletConfig } from "../../config/config.ts";
import { messageOf } from "../../data/errors.ts";
import type { KubeClient } from "../../kube/client/client.ts";
import type { KeyPair } from "../../pki/certificates.ts";
import type { Logger } from "../../telemetry/log.ts";
import { CertificateBootstrap } from "./bootstrap/certificate-bootstrap.ts";
import { followClusterAuthorities, readAuthorities } from "./client-ca.ts";
import { certificateFromFiles, selfSignedCertificate, type CertificateSource } from "./serving-certificate.ts";

export interface TlsSettings {
  serving: KeyPair;
  /** Who may sign client certificates, in PEM. Empty means nobody. */
  authorities: string[];
}

export interface TlsOptions {
  client: KubeClient;
  log: Logger;
  stateDir: string;
  config: KubeletConfig;
  /** What the API server dials. */
  address: string;
  /** With one, the cluster is asked to certify its address instead. */
  relay?: { readonly address: string | undefined };
  signal: AbortSignal;
  /** How often certificate files, and a pending request for a certificate, are read again. */
  reloadIntervalMs?: number;
  now?: () => number;
}

/** Calls `use` with the first settings before it resolves, and after that with each change until the signal aborts. */
export async function followTlsSettings(options: TlsOptions, use: (settings: TlsSettings) => void): Promise<void> {
  const bootstrap = options.config.serverTLSBootstrap ? new CertificateBootstrap(options) : undefined;
  const fallback = certificateSource(options);
  const source: CertificateSource = async () => {
    const pair = bootstrap?.certificate ?? (await fallback());
    // One may have been issued while the other was being made.
    return bootstrap?.certificate ?? pair;
  };
  let settings: TlsSettings = { serving: await source(), authorities: [] };
  use(settings);

  function change(part: Partial<TlsSettings>): void {
    const next = { ...settings, ...part };
    if (isDeepStrictEqual(next, settings)) return;
    use(next);
    settings = next;
  }

  void poll(options, async () => change({ serving: await source() }));
  void bootstrap?.run((serving) => change({ serving }));
  const { clientCAFile } = options.config;
  if (clientCAFile === undefined) return followClusterAuthorities(options, (authorities) => change({ authorities }));
  const reload = async (): Promise<void> => change({ authorities: await readAuthorities(clientCAFile) });
  await reload();
  void poll(options, reload);
}

function certificateSource({
  config: { tlsCertFile, tlsPrivateKeyFile },
  stateDir,
  address,
  now,
}: TlsOptions): CertificateSource {
  if (tlsCertFile !== undefined && tlsPrivateKeyFile !== undefined) {
    return certificateFromFiles(tlsCertFile, tlsPrivateKeyFile);
  }
  if (tlsCertFile === undefined && tlsPrivateKeyFile === undefined)
    return selfSignedCertificate(stateDir, address, now);
  throw new Error("kubelet.tlsCertFile and kubelet.tlsPrivateKeyFile must be given together");
}

/** Polls, because a file watch misses the swap of links by which a mounted Secret changes. */
async function poll(
  { log, signal, reloadIntervalMs = 10_000 }: TlsOptions,
  reload: () => Promise<void>,
): Promise<void> {
  let reported: string | undefined;
  for (;;) {
    await sleep(reloadIntervalMs, signal);
    if (signal.aborted) return;
    try {
      await reload();
      reported = undefined;
    } catch (cause) {
      const error = messageOf(cause);
      if (error !== reported) log.warn({ error }, "kubelet ports keep the certificates that they have");
      reported = error;
    }
  }
}
