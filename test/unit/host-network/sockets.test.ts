import { once } from "node:events";
import { connect, createServer, type AddressInfo } from "node:net";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { withoutMarks } from "../../../src/pods/supervisor/host-network/api-way.ts";
import { endOf, listenersOn, parseSocket, peerOf } from "../../../src/pods/supervisor/host-network/tcp-table.ts";

test("an IPv4 address is read the same from either table", () => {
  fc.assert(
    fc.property(fc.ipV4(), fc.nat(65_535), fc.boolean(), (address, port, isMapped) => {
      const word = Buffer.from(address.split(".").map(Number).reverse()).toString("hex");
      const end = `${isMapped ? "0000000000000000FFFF0000" : ""}${word}:${port.toString(16)}`;
      const socket = parseSocket(`  12: ${end} ${end} 0A 00000000:00000000 00:00000000 00000000  1000        0 4711 1`);
      const expected = endOf(isMapped ? address : `::ffff:${address}`, port);
      expect(socket).toEqual({ local: expected, remote: expected, listens: true, uid: 1000, inode: 4711 });
    }),
  );
});

test("a listener and the accepted end of a connection are found", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  const client = connect(port, "127.0.0.1");
  const [[accepted]] = await Promise.all([once(server, "connection"), once(client, "connect")]);
  onTestFinished(() => {
    for (const socket of [client, accepted]) socket.destroy();
    server.close();
  });
  const local = endOf("127.0.0.1", port);
  expect(await listenersOn(port)).toContainEqual(expect.objectContaining({ local }));
  expect(await peerOf(client)).toMatchObject({ local, listens: false, uid: process.geteuid!() });
});

test("an IPv6 address of the API server gets its brackets only before a port", () => {
  const marks = { host: "HOST", port: "111" };
  expect(withoutMarks("HOST 111 tcp://HOST:111", marks, { host: "fd00::1", port: 6443 })).toBe(
    "fd00::1 6443 tcp://[fd00::1]:6443",
  );
});
