// The whole suite takes too long for `npm test`, which runs a few cases.

import { testConformance } from "../support/conformance-test.ts";
import { useContainerNode } from "../support/container-fixture.ts";

testConformance("local", useContainerNode(), process.env.CASES ?? "all");
