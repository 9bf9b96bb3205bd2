import fc from "fast-check";
import { expect, test } from "vitest";
import { addressesOf } from "../../../src/images/pull-image.ts";
import { allowsHttp, parseReference } from "../../../src/images/reference.ts";

const digest = `sha256:${"a".repeat(64)}`;

test.for([
  ["busybox", "docker.io/library/busybox:latest"],
  ["user/app:1.2", "docker.io/user/app:1.2"],
  ["docker.io/busybox", "docker.io/library/busybox:latest"],
  ["index.docker.io/busybox:V1", "docker.io/library/busybox:V1"],
  ["docker://busybox", "docker.io/library/busybox:latest"],
  ["oras://r.example/tool:1", "r.example/tool:1"],
  ["localhost/app", "localhost/app:latest"],
  ["localhost:5000", "docker.io/library/localhost:5000"],
  ["host:5000/a/b__c--d.e", "host:5000/a/b__c--d.e:latest"],
  ["[::1]:5000/app:1", "[::1]:5000/app:1"],
  [`r.example/app:1@${digest}`, `r.example/app@${digest}`],
])("%s is %s", ([text, name]) => {
  expect(parseReference(text).name).toBe(name);
});

test.for([
  ...[
    "",
    " app",
    "app\n",
    "app:",
    "app:-1",
    "-app",
    "a//b",
    "a/../b",
    "a/",
    "library://app",
    "oci:/tmp/x",
    "a___b",
  ].map((text) => [text, "invalid reference format"]),
  ["user/App", "must be lowercase"],
  ["app@sha256:12", "the digest is malformed"],
  ["a".repeat(64), "an id, not a name"],
  [`r.example/${"a".repeat(256)}`, "more than 255 characters"],
  ["a".repeat(2000), "longer than 1024"],
])("refuses malformed name %#", ([text, cause]) => {
  expect(() => parseReference(text)).toThrow(cause);
});

test("a reference gives back the parts that it was made of", () => {
  const registry = fc.stringMatching(/^(?:[a-z]{1,5}\.example|localhost|\[::1\])(?::[1-9]\d{0,3})?$/);
  const component = fc.stringMatching(/^[a-z0-9]{1,4}(?:(?:\.|_|__|-{1,3})[a-z0-9]{1,4}){0,2}$/);
  const path = fc.array(component, { minLength: 1, maxLength: 4 }).map((parts) => parts.join("/"));
  const tag = fc.stringMatching(/^(?::\w[\w.-]{0,20})?$/);
  fc.assert(
    fc.property(registry, path, tag, fc.constantFrom("", `@${digest}`), (registry, path, tag, pinned) => {
      const suffix = pinned || tag || ":latest";
      expect(parseReference(`${registry}/${path}${tag}${pinned}`)).toMatchObject({ registry, path, suffix });
    }),
  );
});

test("any text is refused with a cause, or gives a plain name that parses to itself", () => {
  const piece = fc.constantFrom(
    ..."aab0Z./:-_@ \n$é".split(""),
    "localhost",
    "docker.io/",
    "[::1]",
    "..",
    `@${digest}`,
  );
  let accepted = 0;
  fc.assert(
    fc.property(fc.string({ unit: piece, maxLength: 7 }), (text) => {
      let reference;
      try {
        reference = parseReference(text);
      } catch (error) {
        return String(error).includes("invalid reference format");
      }
      accepted++;
      expect(reference.name).toMatch(/^[\w[][\w.:/@[\]-]+$/);
      expect(reference.path.split("/")).not.toContain("..");
      expect(reference.registry).toMatch(/^[\w.:[\]-]+$/);
      expect(parseReference(reference.name)).toEqual(reference);
      return true;
    }),
    { numRuns: 3000 },
  );
  expect(accepted).toBeGreaterThan(50);
});

test("plain HTTP is for loopback and for the registries that are listed", () => {
  const allowed = (registry: string) => allowsHttp(registry, ["Any.example", "one.example:5000"]);
  const plain = ["localhost", "127.9.9.9:1", "[::1]:5000", "any.example", "ANY.example:7", "one.example:5000"];
  const secure = ["127.example", "localhost.example", "[1::1]", "[::11]", "one.example", "sub.any.example"];
  expect([...plain, ...secure].filter(allowed)).toEqual(plain);
});

test("a host that skopeo would take for a user of Docker Hub gets a port", () => {
  expect(addressesOf("localhost", true)).toEqual(["localhost:443", "localhost:80"]);
  expect(addressesOf("Host", false)).toEqual(["Host:443"]);
  expect(addressesOf("r.example", true)).toEqual(["r.example"]);
  expect(() => addressesOf("[::1]:5000", true)).toThrow("name the registry by a host name");
});
