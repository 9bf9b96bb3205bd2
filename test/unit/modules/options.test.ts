import { expect, test } from "vitest";
import { modulesOptions } from "../../../src/providers/modules/options.ts";

const passwordFile = "./password";
const complaint = (options: object) => modulesOptions.safeParse(options).error?.issues[0]?.message;

test.for([
  { url: "mqtt://broker.example", passwordFile },
  { url: "mqtt://user:secret@192.0.2.1" },
  { listen: "0.0.0.0:1883", username: "u", passwordFile },
])("the login of %j would cross a network in clear, which takes trustNetwork", (mqtt) => {
  expect(complaint({ mqtt })).toContain("in clear");
  expect(complaint({ mqtt: { ...mqtt, trustNetwork: true } })).toBeUndefined();
});

test.for([
  { url: "mqtts://broker.example", passwordFile },
  { url: "mqtt://broker.example" },
  { url: "mqtt://localhost", passwordFile },
  { url: "mqtt://[::1]:1883", passwordFile },
  { listen: "127.0.0.2:1883", passwordFile },
])("%j sends no password over a network", (mqtt) => {
  expect(complaint({ mqtt })).toBeUndefined();
});

test.for([
  { mqtt: { username: "" } },
  { mqtt: { passwordFile: "" } },
  { mqtt: { url: "" } },
  { http: { tokenFile: "" } },
  { http: { allow: null } },
  { http: { allow: [""] } },
  { http: { allow: ["10.1.0.0/1"] } },
  { ownsBases: "false" },
])("%j is refused", (options) => {
  expect(complaint(options)).toBeDefined();
});

test("an empty list of networks lets nobody in", () => {
  expect(modulesOptions.parse({ http: { allow: [] } }).http?.allow).toEqual([]);
});
