/** Which Ingresses and Services are opened to the world in the remote cluster, and what they take along. */

import type { Ingress, KubeObject, ObjectMeta, Service } from "../../../exports/kube.ts";
import { prefix } from "../keys.ts";

type Classes = Readonly<Record<string, string>>;

/** On a copy: the keys of the annotations that came from home, and the remote class that it was made with. */
const carriedAnnotation = `${prefix}annotations`;
const classAnnotation = `${prefix}class`;

const legacyClassAnnotation = "kubernetes.io/ingress.class";

const staysAtHome = [
  /(^|\.)cluster\.farlet\.io\//,
  /^kubectl\.kubernetes\.io\//,
  /^kubernetes\.io\/ingress\.class$/,
  // Two clusters would order one certificate, or write one DNS record.
  /(^|\.)cert-manager\.io\/|^kubernetes\.io\/tls-acme$|^external-dns\./,
  // A controller keeps its own state in these, so the one in the remote would write them too.
  /^ingress\.kubernetes\.io\/(backends|(https-)?(forwarding-rule|target-proxy)|(redirect-)?url-map|ssl-cert|static-ip)$/,
  /^service\.kubernetes\.io\/(backend-service|firewall-rule.*|healthcheck|(tcp|udp)-forwarding-rule.*)$/,
  /^cloud\.google\.com\/neg(-status)?$|^metallb\.[\w.]+\/ip-allocated-from-pool$|^field\.cattle\.io\/publicEndpoints$/,
  /^kubernetes\.digitalocean\.com\/load-balancer-id$/,
];

function remoteClass(classes: Classes, name = ""): string | undefined {
  return Object.hasOwn(classes, name) ? classes[name] : undefined;
}

/** The class of its copy, `""` for the remote's default, or undefined if it gets no copy. */
export function ingressClassOf({ metadata, spec }: Ingress, classes: Classes): string | undefined {
  return remoteClass(classes, spec?.ingressClassName ?? metadata?.annotations?.[legacyClassAnnotation]);
}

/** The same for a Service's load balancer. */
export function balancerClassOf({ spec }: Service, classes: Classes): string | undefined {
  return spec?.type === "LoadBalancer" ? remoteClass(classes, spec.loadBalancerClass) : undefined;
}

/** An annotation may be all that keeps strangers out, so each goes along unless it is known to do harm. */
export function carriedAnnotations({ annotations = {} }: ObjectMeta = {}, className: string): Record<string, string> {
  const carried = Object.entries(annotations).filter(([key]) => !staysAtHome.some((pattern) => pattern.test(key)));
  const keys = carried.map(([key]) => key).sort();
  return { ...Object.fromEntries(carried), [carriedAnnotation]: keys.join(","), [classAnnotation]: className };
}

/** A copy's annotations but for those that came from home, so that one which is removed there goes here too. */
export function withoutCarried({ annotations = {} }: ObjectMeta = {}): Record<string, string> {
  const carried = new Set([carriedAnnotation, classAnnotation, ...(annotations[carriedAnnotation]?.split(",") ?? [])]);
  return Object.fromEntries(Object.entries(annotations).filter(([key]) => !carried.has(key)));
}

/** The remote gives out its default class only to a new object. */
export function isOfAnotherClass(wanted: KubeObject, stored: KubeObject): boolean {
  const [now, before] = [wanted, stored].map(({ metadata }) => metadata?.annotations?.[classAnnotation]);
  return now !== undefined && before !== undefined && now !== before;
}
