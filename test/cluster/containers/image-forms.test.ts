import { join } from "node:path";
import { temporaryDir } from "../../support/cluster.ts";
import { useContainerNode } from "../../support/container-fixture.ts";
import { testImageForms } from "../../support/image-forms.ts";

const site = temporaryDir();
const node = useContainerNode({ imagePaths: [site] });

testImageForms(node, site, () => join(node.farlet.stateDir, "providers", node.node, "images"));
