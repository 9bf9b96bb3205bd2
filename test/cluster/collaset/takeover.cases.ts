import { expect, test } from "vitest";
import { collaSets, resourceContexts } from "../../../src/controllers/collaset/api/collaset-kind.ts";
import * as resources from "../../../src/kube/api/resources.ts";
import { claimTemplate, isServing, key, uids, withImage, type Space } from "../../support/collaset.ts";
import { firstContainer } from "../../support/pods.ts";

// Objects as Kuperator leaves them: its own hashes, Go's empty fields, and the defaults that its webhook fills in.
const typed = {
  metadata: { creationTimestamp: null, labels: { app: "web" } },
  spec: {
    containers: [
      {
        name: "c",
        image: "app:1",
        imagePullPolicy: "IfNotPresent",
        ports: [{ containerPort: 80, protocol: "TCP" }],
        resources: { limits: { cpu: "1" } },
        terminationMessagePath: "/dev/termination-log",
        terminationMessagePolicy: "File",
      },
    ],
    dnsPolicy: "ClusterFirst",
    restartPolicy: "Always",
    schedulerName: "default-scheduler",
    securityContext: {},
    terminationGracePeriodSeconds: 30,
  },
};
const asWritten = (image: string) =>
  withImage(image, { ports: [{ containerPort: 80 }], resources: { limits: { cpu: "1000m" } } });

export function takeoverCases(fresh: () => Promise<Space>) {
  test("taking over Kuperator's objects restarts no pod and deletes no claim", async () => {
    const space = await fresh();
    const { client, namespace } = space;
    // farlet plans nothing for a set while its context is terminating, which gives time to lay the objects out.
    await client.create(resourceContexts, { metadata: { namespace, name: "web", finalizers: ["test/hold"] } } as never);
    await client.delete(resourceContexts, { namespace, name: "web" });
    // A rollout of another set shows that farlet's watches have come this far.
    const probe = await space.apply("probe");
    await probe.settled();
    const set = await space.apply("web", { replicas: 2 }, asWritten("app:1"), claimTemplate());
    const ownerReferences = [
      {
        apiVersion: collaSets.apiVersion,
        kind: "CollaSet",
        name: "web",
        uid: (await set.get()).metadata.uid,
        controller: true,
      },
    ];
    const { template } = space.specOf("web", { template: typed });
    const [claim] = claimTemplate().volumeClaimTemplates;
    const spec = {
      template: { ...template, $patch: "replace" },
      volumeClaimTemplates: [{ ...claim, metadata: { name: "data", creationTimestamp: null }, status: {} }],
    };
    await client.create(resources.controllerRevisions, {
      metadata: { namespace, name: "web-5f7c9d8b4", ownerReferences },
      revision: 1,
      data: { spec },
    });
    const made = [];
    for (const id of ["0", "3"]) {
      const labels = { app: "web", "kusionstack.io/control": "true", [key.id]: id };
      const { metadata } = await client.create(resources.persistentVolumeClaims, {
        metadata: {
          namespace,
          generateName: "web-data-",
          ownerReferences,
          labels: { ...labels, "collaset.kusionstack.io/pvc-template-hash": "84b6f5c7d" },
        },
        // Admission gave one of them another class than its template names.
        spec: { ...claim.spec, storageClassName: id === "3" ? "rewritten" : "none" },
      });
      const pod = await client.create(resources.pods, {
        metadata: {
          namespace,
          generateName: "web-",
          ownerReferences,
          labels: { ...labels, [key.revision]: "web-5f7c9d8b4" },
          annotations: { "poddecoration.kusionstack.io/revisions": "[]" },
        },
        spec: {
          ...template.spec,
          readinessGates: [{ conditionType: key.gate }],
          volumes: [{ name: "data", persistentVolumeClaim: { claimName: metadata!.name } }],
        },
      } as never);
      made.push(pod);
    }
    const claims = uids(await set.claims());
    await probe.edit(claimTemplate());
    await probe.settled();
    await space.patch(resourceContexts, "web", { metadata: { finalizers: null } });

    const pods = await set.settled({ updatedReplicas: 2, updatedRevision: "web-5f7c9d8b4" });
    expect(pods.map((pod) => [pod.metadata.uid, firstContainer(pod)!.restartCount])).toEqual(
      uids(made).map((uid) => [uid, 0]),
    );
    await set.edit(asWritten("app:2"));
    expect(uids(await set.settled({ updatedReplicas: 2 }))).toEqual(uids(made));
    await client.delete(resources.pods, made[1].metadata);
    const [, again] = await set.until(([, pod]) => pod && isServing(pod) && pod.metadata.uid !== made[1].metadata.uid);
    expect(again.spec.volumes).toEqual(made[1].spec.volumes);
    expect(uids(await set.claims())).toEqual(claims);
  });
}
