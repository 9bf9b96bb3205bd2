/** What a remote pod needs in order to follow its pod at home. */

import { z } from "zod";
import { type Container, controllerOf, gateConditions, type Pod, type PodSpec } from "../../../exports/kube.ts";
import { parseJson, shortHash } from "../../../exports/sdk.ts";
import { prefix } from "../keys.ts";

/**
 * What was last sent. A change is told from this and not from the remote pod itself, which a webhook there may have
 * given other images or resources.
 */
const sentRecord = z.object({
  version: z.literal(1),
  labels: z.array(z.string()),
  annotations: z.array(z.string()),
  hashes: z.object({ main: z.string(), resize: z.string(), images: z.record(z.string(), z.string()) }),
  /** By container: its restarts in the remote pods before this one. */
  restarts: z.record(z.string(), z.int().min(0)),
});
type Sent = z.output<typeof sentRecord>;

const sentAnnotation = `${prefix}sent`;

/** Holds back a pod that may run only once, until its pod at home says that it was sent. */
const recordGate = `${prefix}recorded`;

export interface Patch {
  subresource?: string;
  body: { metadata?: object; spec?: object; status?: object };
}

export function sentRecordOf({ metadata }: Pod): Sent | undefined {
  return sentRecord.safeParse(parseJson(metadata.annotations?.[sentAnnotation])).data;
}

function ofContainers({ initContainers, containers }: PodSpec, key: "image" | "resources"): object {
  const pick = (container: Container): object => ({ name: container.name, [key]: container[key] });
  return { initContainers: initContainers?.map(pick), containers: containers.map(pick) };
}

function recordFor({ metadata: { labels = {}, annotations = {} }, spec }: Pod, restarts: Sent["restarts"]): Sent {
  const hash = (value: unknown): string => shortHash(JSON.stringify(value), 16);
  const containers = [...(spec.initContainers ?? []), ...spec.containers];
  const images = Object.fromEntries(containers.map(({ name, image }) => [name, hash(image ?? "")]));
  const main = hash([labels, annotations, images, spec.activeDeadlineSeconds]);
  const hashes = { main, images, resize: hash(ofContainers(spec, "resources")) };
  return { version: 1, labels: Object.keys(labels), annotations: Object.keys(annotations), hashes, restarts };
}

/** `wanted` as it can be created. */
export function firstVersion(wanted: Pod, restarts: Sent["restarts"], isGated: boolean): Pod {
  const annotations = { ...wanted.metadata.annotations, [sentAnnotation]: JSON.stringify(recordFor(wanted, restarts)) };
  const schedulingGates = isGated ? [{ name: recordGate }] : undefined;
  return {
    metadata: { ...wanted.metadata, annotations },
    spec: { ...wanted.spec, ephemeralContainers: undefined, schedulingGates },
  };
}

function replacing(before: string[] = [], now: Record<string, string> = {}): Record<string, string | null> {
  return { ...Object.fromEntries(before.map((key) => [key, null])), ...now };
}

/** The record says that the resources were sent only if `isResized`. */
export function mainPatch(wanted: Pod, remote: Pod, isResized: boolean): Patch | undefined {
  const sent = sentRecordOf(remote);
  const record = recordFor(wanted, sent?.restarts ?? {});
  if (!isResized) record.hashes.resize = sent?.hashes.resize ?? "";
  const isGated = remote.spec.schedulingGates?.some(({ name }) => name === recordGate);
  const isChanged = record.hashes.main !== sent?.hashes.main;
  const ownerReferences = controllerOf(remote) ? undefined : wanted.metadata.ownerReferences;
  if (!isGated && !isChanged && !ownerReferences && record.hashes.resize === sent?.hashes.resize) return undefined;
  const metadata = {
    ownerReferences,
    labels: replacing(sent?.labels, wanted.metadata.labels),
    annotations: {
      ...replacing(sent?.annotations, wanted.metadata.annotations),
      [sentAnnotation]: JSON.stringify(record),
    },
  };
  const schedulingGates = isGated ? [{ name: recordGate, $patch: "delete" }] : undefined;
  const isNew = ({ name }: Container): boolean => record.hashes.images[name] !== sent?.hashes.images[name];
  const { initContainers, containers, activeDeadlineSeconds } = wanted.spec;
  const images = ofContainers(
    { initContainers: initContainers?.filter(isNew), containers: containers.filter(isNew) },
    "image",
  );
  return { body: { metadata, spec: { ...images, activeDeadlineSeconds, schedulingGates } } };
}

export function resizePatch(wanted: Pod, remote: Pod): Patch | undefined {
  if (recordFor(wanted, {}).hashes.resize === sentRecordOf(remote)?.hashes.resize) return undefined;
  return { subresource: "resize", body: { spec: ofContainers(wanted.spec, "resources") } };
}

/** One that has run in an earlier remote pod is not run again. */
export function debugPatch(wanted: Pod, remote: Pod): Patch | undefined {
  const had = new Set([
    ...(remote.spec.ephemeralContainers ?? []).map(({ name }) => name),
    ...Object.keys(sentRecordOf(remote)?.restarts ?? {}),
  ]);
  const ephemeralContainers = wanted.spec.ephemeralContainers?.filter(({ name }) => !had.has(name)) ?? [];
  return ephemeralContainers.length > 0
    ? { subresource: "ephemeralcontainers", body: { spec: { ephemeralContainers } } }
    : undefined;
}

/** So that a gate also takes the pod out of its Services there. */
export function gatesPatch(home: Pod, remote: Pod): Patch | undefined {
  const there = new Map(gateConditions(remote).map(({ type, status }) => [type, status]));
  const here = new Map(gateConditions(home).map(({ type, status }) => [type, status]));
  const conditions = (home.spec.readinessGates ?? [])
    .map(({ conditionType: type }) => ({ type, status: here.get(type) ?? "False" }))
    .filter(({ type, status }) => status !== (there.get(type) ?? "False"));
  return conditions.length > 0 ? { subresource: "status", body: { status: { conditions } } } : undefined;
}
