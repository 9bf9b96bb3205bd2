import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { request, type RequestOptions } from "node:https";
import { text } from "node:stream/consumers";
import { WebSocket } from "ws";
import { issueCertificate, type KeyPair } from "../../src/pki/certificates.ts";

interface ClusterOf {
  server: string;
  authority: KeyPair;
}

/** Who calls: a client certificate, a token, both or nobody. */
export interface Caller extends Partial<KeyPair> {
  token?: string;
}

export function adminOf({ authority }: Pick<ClusterOf, "authority">) {
  return issueCertificate({
    commonName: "admin",
    organizations: ["system:masters"],
    usage: "client",
    issuer: authority,
  });
}

/** Options for a TLS call to a server of the test's own on loopback, whose certificate is not checked. */
export function callerOptions({ cert, key, token }: Caller, headers: Record<string, string> = {}) {
  return {
    cert,
    key,
    rejectUnauthorized: false,
    headers: { ...headers, ...(token && { Authorization: `Bearer ${token}` }) },
  };
}

export type CallOptions = Pick<RequestOptions, "method" | "agent"> & { headers?: Record<string, string> };

/** Starts a direct call to a kubelet port, and resolves when the headers have come. */
export function openKubelet(port: number, path: string, caller: Caller, options: CallOptions = {}) {
  return new Promise<IncomingMessage>((resolve, reject) => {
    const target = { host: "127.0.0.1", port, path, agent: false, ...options };
    request({ ...target, ...callerOptions(caller, options.headers) }, resolve)
      .on("error", reject)
      .end();
  });
}

/** A direct call. The API server's node proxy refuses nodes on loopback, so /pods and /healthz need it. */
export async function callKubelet(port: number, path: string, caller: Caller, options: CallOptions = {}) {
  const response = await openKubelet(port, path, caller, options);
  return { code: response.statusCode, body: await text(response) };
}

/** A WebSocket of Kubernetes's channels. It rejects with "CODE body" if the upgrade is refused. */
export async function openChannels(url: string, protocol: string | undefined, caller: Caller) {
  const socket = new WebSocket(url, protocol ?? [], callerOptions(caller));
  const base64 = protocol?.includes("base64");
  const messages: { channel: number; data: Buffer }[] = [];
  socket.on("message", (message: Buffer) => {
    const data = message.subarray(1);
    if (base64) messages.push({ channel: message[0]! - 48, data: Buffer.from(data.toString(), "base64") });
    else messages.push({ channel: message[0]!, data });
  });
  socket.on("unexpected-response", (_, response) => {
    void text(response).then((body) => socket.emit("error", new Error(`${response.statusCode} ${body}`)));
  });
  const closed = new Promise<number>((resolve) => socket.on("close", resolve));
  await once(socket, "open");
  socket.on("error", () => {});
  return {
    socket,
    messages,
    closed,
    /** All that has come on a channel so far. */
    read: (channel: number) => Buffer.concat(messages.filter((m) => m.channel === channel).map((m) => m.data)),
    send: (channel: number, data: string | Uint8Array) => {
      const bytes = Buffer.from(data);
      socket.send(base64 ? `${channel}${bytes.toString("base64")}` : Buffer.concat([Buffer.of(channel), bytes]));
    },
  };
}

export interface ExecRequest {
  namespace: string;
  pod: string;
  container?: string;
  command: string[];
  /** The API server passes v4 through to the kubelet port, and translates v5 to SPDY. Default v4. */
  protocol?: "v4.channel.k8s.io" | "v4.base64.channel.k8s.io" | "v5.channel.k8s.io";
  stdin?: boolean;
  tty?: boolean;
}

/** Starts an exec through the API server, as its administrator. */
export async function webSocketExec(cluster: ClusterOf, exec: ExecRequest) {
  const { namespace, pod, container, command, protocol = "v4.channel.k8s.io", stdin = false, tty = false } = exec;
  const url = new URL(`/api/v1/namespaces/${namespace}/pods/${pod}/exec`, cluster.server);
  const query = { stdin, tty, stdout: true, stderr: !tty, ...(container && { container }) };
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, String(value));
  for (const argument of command) url.searchParams.append("command", argument);
  const channels = await openChannels(url.href, protocol, await adminOf(cluster));
  return {
    ...channels,
    write: (data: string | Uint8Array) => channels.send(0, data),
    /** Only v5 can say this. */
    endInput: () => channels.socket.send(Buffer.of(255, 0)),
    resize: (width: number, height: number) => channels.send(4, JSON.stringify({ Width: width, Height: height })),
    /** `code` is -1 for a failure that has no exit code, and for no Status at all. */
    result: channels.closed.then(() => {
      const bytes = channels.read(1);
      const status = channels.read(3).length > 0 ? JSON.parse(channels.read(3).toString()) : undefined;
      const exitCode = status?.reason === "NonZeroExitCode" ? Number(status.details.causes[0].message) : -1;
      const code = status?.status === "Success" ? 0 : exitCode;
      return { code, status, bytes, stdout: bytes.toString(), stderr: channels.read(2).toString() };
    }),
  };
}
