import { beforeAll, expect, test } from "vitest";
import { cluster } from "../../support/cluster.ts";
import { conformanceCases, runConformance } from "../../support/conformance.ts";
import { useContainerNode } from "../../support/container-fixture.ts";
import { conformanceImages } from "../../support/images.ts";

const fixture = useContainerNode();
const cases = process.env.CASES?.split(",") ?? conformanceCases;
let results: Record<string, string>;

beforeAll(async () => {
  const images = await conformanceImages(fixture.registry);
  results = await runConformance({ cluster, node: fixture.node, images, cases });
}, 900_000);

test.for(cases)("local answers as a kubelet: %s", (name) => {
  expect(results[name]).toBe("ok");
});
