import { createSecureServer } from "node:http2";
import { Agent, request } from "node:https";
import { connect, createServer, type Socket } from "node:net";
import { pipeline } from "node:stream";
import { issueCertificate } from "../../src/pki/certificates.ts";
import type { Cluster } from "../support/cluster.ts";
import { listenOnAnyPort } from "../support/ports.ts";

/** What becomes of a request: the code that it gets in place of the API server's, before or after it took effect. */
export type Verdict = { code: number; takesEffect: boolean } | undefined;

/** The way from farlet to the real API server, with the faults that the server cannot be made to show. */
export async function startGateway({ server, authority }: Cluster) {
  const agent = new Agent({ keepAlive: true, ca: authority.cert });
  const links = new Set<Socket>();
  const gateway = {
    url: "",
    judge: (): Verdict => undefined,
    /** Refusals of credentials, as the real server gave them. */
    seen: { 401: 0 },
    isSilent: false,
    /** Connections that exist now never carry a byte again, and are not closed. */
    silence() {
      gateway.isSilent = true;
      for (const socket of links) socket.unpipe().resume();
    },
    cut: () => links.forEach((socket) => socket.destroy()),
    close() {
      gateway.cut();
      agent.destroy();
      for (const listener of [http, link]) listener.close();
    },
  };

  const certificate = await issueCertificate({
    commonName: "gateway",
    hosts: ["127.0.0.1"],
    usage: "server",
    issuer: authority,
  });
  const http = createSecureServer({ ...certificate, allowHTTP1: true }, (incoming, response) => {
    const verdict = gateway.judge();
    const refuse = () =>
      response.writeHead(verdict!.code, verdict!.code === 429 ? { "retry-after": "1" } : {}).end("a fault");
    if (verdict && !verdict.takesEffect) return refuse();
    const headers = Object.fromEntries(
      Object.entries(incoming.headers).filter(([name]) => /^(content-|accept$|authorization$)/.test(name)),
    );
    const sent = request(server + incoming.url, { agent, method: incoming.method, headers }, (answer) => {
      if (verdict) return (answer.destroy(), refuse());
      const { "transfer-encoding": _, connection: __, ...rest } = answer.headers;
      if (answer.statusCode === 401) gateway.seen[401]++;
      response.writeHead(answer.statusCode!, rest).flushHeaders();
      pipeline(answer, response, () => {});
    });
    response.on("close", () => response.writableEnded || sent.destroy());
    incoming.pipe(sent.on("error", () => response.destroy()));
  });
  const httpPort = await listenOnAnyPort(http);

  const link = createServer({ noDelay: true }, (near) => {
    const far = connect({ host: "127.0.0.1", port: httpPort, noDelay: true });
    for (const socket of [near, far]) links.add(socket.on("error", () => {}).on("close", () => links.delete(socket)));
    near.on("close", () => far.destroy());
    if (gateway.isSilent) near.resume();
    else near.pipe(far).pipe(near);
  });
  gateway.url = `https://127.0.0.1:${await listenOnAnyPort(link)}`;
  return gateway;
}
