import { X509Certificate } from "node:crypto";
import { withDeadline } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";
import * as resources from "../../kube/api/resources.ts";
import type { KubeClient } from "../../kube/client/client.ts";
import { Informer } from "../../kube/runtime/informer.ts";
import { silentLogger, type Logger } from "../../telemetry/log.ts";
import { readPem } from "./serving-certificate.ts";

export const clientCAConfigMap = { namespace: "kube-system", name: "extension-apiserver-authentication" };
const firstReadMs = 5_000;

/** OpenSSL's note "trusted for clientAuth", in DER. */
const trustedForClients = Buffer.from("300c300a06082b06010505070302", "hex");

/**
 * The certificates of a PEM bundle, each marked as trusted. Unmarked, OpenSSL would end a chain only at a self-signed
 * one, and so refuse every caller in a cluster whose CA is an intermediate.
 */
function parseAuthorities(bundle: string): string[] {
  const blocks = bundle.match(/-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g);
  if (!blocks) throw new Error("it holds no PEM certificate");
  return blocks.map((block) => {
    const der = Buffer.concat([new X509Certificate(block).raw, trustedForClients]);
    const lines = der.toString("base64").replace(/.{1,64}/g, "$&\n");
    return `-----BEGIN TRUSTED CERTIFICATE-----\n${lines}-----END TRUSTED CERTIFICATE-----\n`;
  });
}

export async function readAuthorities(path: string): Promise<string[]> {
  try {
    return parseAuthorities(await readPem(path));
  } catch (error) {
    throw new Error(`cannot use the client CA ${path}: ${messageOf(error)}`, { cause: error });
  }
}

/** Follows the client CA that the API server publishes. Resolves after the first try, whatever came of it. */
export async function followClusterAuthorities(
  { client, log, signal }: { client: KubeClient; log: Logger; signal: AbortSignal },
  onChange: (authorities: string[]) => void,
): Promise<void> {
  let state: "unknown" | "known" | "missing" = "unknown";
  let tried!: () => void;
  const firstTry = new Promise<void>((resolve) => (tried = resolve));

  function missing(error: unknown): void {
    tried();
    if (state === "missing" || signal.aborted) return;
    state = "missing";
    onChange([]);
    log.warn(
      { error: messageOf(error) },
      `cannot read the client CA from the ConfigMap ${clientCAConfigMap.namespace}/${clientCAConfigMap.name}, so kubelet ports take ` +
        "only tokens until it can be: let farlet list and watch it, or set kubelet.clientCAFile",
    );
  }

  function found(bundle: string | undefined): void {
    try {
      if (bundle === undefined) throw new Error("it has no key client-ca-file");
      onChange(parseAuthorities(bundle));
      if (state === "missing") log.info({}, "read the client CA: kubelet ports take client certificates");
      state = "known";
    } catch (error) {
      missing(error);
    }
  }

  // An outage of the API server does not make a CA that was read untrue.
  const unread = (error: unknown): void => (state === "unknown" ? missing(error) : undefined);
  const informer = new Informer(client, resources.configMaps, {
    namespace: clientCAConfigMap.namespace,
    fieldSelector: `metadata.name=${clientCAConfigMap.name}`,
    log: silentLogger,
    onChange: ({ data }) => found(data?.["client-ca-file"]),
    onDelete: () => missing("it was deleted"),
    onError: unread,
  });
  void informer.run(signal);
  void informer.synced.then(() => unread("it does not exist")).then(tried);
  await withDeadline(firstReadMs, signal, () => firstTry).catch(unread);
}
