import fc from "fast-check";
import { expect, test } from "vitest";
import { loginsFor } from "../../../src/images/credentials.ts";
import { parseReference } from "../../../src/images/reference.ts";
import { causeOf } from "../../../src/images/registry/skopeo.ts";
import type { Secret } from "../../../src/kube/api/types.ts";

const base64 = (text: string) => Buffer.from(text).toString("base64");
const secretOf = (text: string, kind = "dockerconfigjson") =>
  ({ metadata: { name: "s" }, type: `kubernetes.io/${kind}`, data: { [`.${kind}`]: base64(text) } }) as Secret;
/** Each login is named after its key. */
const keyed = (...keys: string[]) =>
  secretOf(JSON.stringify({ auths: Object.fromEntries(keys.map((key) => [key, { username: key, password: "p" }])) }));
const keyring = (image: string, ...secrets: Secret[]) => loginsFor(parseReference(image), secrets);
const names = (image: string, ...secrets: Secret[]) =>
  keyring(image, ...secrets).logins.map(({ username }) => username);

test.for([
  ["r.example", "r.example/app", true],
  [" HTTPS://R.example/v2/ ", "r.example/app", true],
  ["http://r.example:5000/", "r.example:5000/app", true],
  ["r.example", "r.example:5000/app", false],
  ["r.example:5000", "r.example/app", false],
  ["r.example", "r.example.other/app", false],
  ["*.example", "r.example/app", true],
  ["*.example", "a.r.example/app", false],
  ["r.example/team", "r.example/team/app", true],
  ["r.example/team", "r.example/other/app", false],
  ["[::1]:5000", "[::1]:5000/app", true],
  ["https://index.docker.io/v1/", "busybox", true],
  ["docker.io", "user/app", true],
  ["https://index.docker.io/v1/", "r.example/app", false],
] as const)("the key %j and the image %s match: %s", ([key, image, matches]) => {
  expect(names(image, keyed(key))).toEqual(matches ? [key] : []);
});

test("the most specific key comes first, then the pod's order, and no login twice", () => {
  const [first, second] = [keyed("*.example", "r.example"), keyed("https://r.example", "r.example/team")];
  expect(names("r.example/team/app", first, second, first)).toEqual([
    "r.example/team",
    "r.example",
    "https://r.example",
    "*.example",
  ]);
});

test("a key's pattern matches as a glob within each label", () => {
  const word = (letters: string) =>
    fc.string({ unit: fc.constantFrom(...letters.split("")), minLength: 1, maxLength: 4 });
  const host = (letters: string) => fc.array(word(letters), { minLength: 2, maxLength: 3 }).map((all) => all.join("."));
  fc.assert(
    fc.property(host("ab**"), host("ab"), (key, registry) => {
      const model = new RegExp(`^${key.replaceAll(".", "\\.").replaceAll("*", "[^.]*")}$`);
      expect(names(`${registry}/app`, keyed(key))).toEqual(model.test(registry) ? [key] : []);
    }),
    { numRuns: 500 },
  );
});

test("a login arrives whole, however its file was written", () => {
  const text = fc.string({ unit: "grapheme", minLength: 1 }).filter((given) => !/[\0\r\n]/.test(given));
  const login = fc.record({ username: text.filter((name) => !name.includes(":")), password: text });
  const style = fc.record({ old: fc.boolean(), windows: fc.boolean(), fields: fc.nat(3) });
  fc.assert(
    fc.property(login, style, ({ username, password }, { old, windows, fields }) => {
      const entry = [
        { username, password },
        { Username: username, Password: password, email: null },
        { auth: base64(`${username}:${password}`), username: "overruled" },
        { auth: base64(`${username}:${password}${windows ? "\r\n" : "\n"}`) },
      ][fields];
      const auths = { "r.example": entry };
      const json = JSON.stringify(old ? auths : { auths }, null, 2);
      const file = windows ? `\uFEFF${json.replaceAll("\n", "\r\n")}\r\n` : json;
      expect(keyring("r.example/app", secretOf(file, old ? "dockercfg" : "dockerconfigjson"))).toEqual({
        logins: [{ username, password }],
        unreadable: [],
      });
    }),
  );
});

test("a Secret of any content leaves the others usable", () => {
  const entry = fc.dictionary(fc.constantFrom("auth", "username", "password"), fc.jsonValue({ maxDepth: 1 }));
  const nearly = entry.map((fields) => JSON.stringify({ auths: { "other.example": fields } }));
  fc.assert(
    fc.property(fc.oneof(fc.string(), fc.json(), nearly), (text) => {
      expect(names("r.example/app", secretOf(text), keyed("r.example"))).toEqual(["r.example"]);
    }),
  );
});

test("a damaged Secret is named, and one without logins is passed over", () => {
  expect(keyring("r.example/app", secretOf("[]"))).toEqual({ logins: [], unreadable: ["s"] });
  const empty = [secretOf('{"auths":{"r.example":{}},"credsStore":"x"}'), { ...keyed("r.example"), type: "Opaque" }];
  expect(keyring("r.example/app", ...empty)).toEqual({ logins: [], unreadable: [] });
});

test("a login that a registry repeats is blanked in the cause", () => {
  const stderr = `time="now" level=fatal msg="initializing source docker://r/a: denied:\\n\\topen sesame, ${base64("ann:open sesame")}"\n`;
  expect(causeOf(stderr, { username: "ann", password: "open sesame" })).toBe("denied: ***, ***");
});
