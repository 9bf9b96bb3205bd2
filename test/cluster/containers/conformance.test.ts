import { testConformance } from "../../support/conformance-test.ts";
import { useContainerNode } from "../../support/container-fixture.ts";

testConformance("local", useContainerNode(), process.env.CASES ?? "few");
